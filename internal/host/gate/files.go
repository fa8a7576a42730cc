package gate

import (
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// A FileSystem is what a judgement knows of files: this host's disk, or only the text of their names.
type FileSystem interface {
	// Resolve says where name leads from the absolute folder dir.
	Resolve(dir, name string) (fspath.Path, error)
	// Names reports whether a word of c that holds no slash, and leads to path, is a file's name.
	Names(c shell.Command, word string, path fspath.Path) bool
	// Decide makes the request for a path, and puts it to decide.
	Decide(
		permission effect.Permission, path fspath.Path, trust policy.TrustLevel,
		decide func(policy.Request) policy.Verdicts,
	) policy.Verdicts
}

type disk struct{}

func (disk) Resolve(dir, name string) (fspath.Path, error) { return fspath.Resolve(dir, name) }

func (disk) Names(_ shell.Command, _ string, path fspath.Path) bool {
	_, err := fspath.Lstat(path.Real)
	return err == nil || fspath.IsUnresponsive(err)
}

func (disk) Decide(
	permission effect.Permission, path fspath.Path, trust policy.TrustLevel,
	decide func(policy.Request) policy.Verdicts,
) policy.Verdicts {
	r := FileRequest(permission, path)
	r.TrustLevel = trust
	own := func(r policy.Request) bool { return ownProcess(r.Resource) }
	if trust == policy.NoCommand && (own(r) || slices.ContainsFunc(r.Mounted, own)) {
		return policy.Verdicts{policy.Closed(r, "ambit's own process is never open to the agent")}
	}
	return decide(r)
}
