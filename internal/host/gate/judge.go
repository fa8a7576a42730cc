package gate

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/text/hint"
)

// Judge turns effects into requests, and returns the policy's verdicts. It asks
// nobody and records nothing, so `policy explain` runs it too.
func Judge(p *policy.Policy, effects ...effect.Effect) (policy.Verdicts, error) {
	return JudgeOn(disk{}, p, effects...)
}

// JudgeOn is Judge with all that it knows of files taken from files.
func JudgeOn(files FileSystem, p *policy.Policy, effects ...effect.Effect) (policy.Verdicts, error) {
	var all policy.Verdicts
	for _, e := range effects {
		decideFile := p.Decide
		if e.Root {
			decideFile = p.DecideAsRoot
		}
		switch e.Permission {
		case effect.Read, effect.Edit, effect.External:
			all = append(all, files.Decide(e.Permission, e.Path, policy.NoCommand, decideFile)...)
		case effect.Glob, effect.Grep:
			all = append(all, p.Decide(policy.Request{Permission: e.Permission, Resource: e.Resource})...)
			if e.Path.Real != "" {
				all = append(all, files.Decide(effect.Read, e.Path, policy.NoCommand, decideFile)...)
			}
		case effect.Bash, effect.Unconfined:
			verdicts, err := judgeLine(files, p, e)
			if err != nil {
				return nil, err
			}
			all = append(all, verdicts...)
		default:
			all = append(all, p.Decide(policy.Request{Permission: e.Permission, Resource: e.Resource})...)
		}
	}
	return all, nil
}

// A lineJudge gathers the verdicts on one command line.
type lineJudge struct {
	files      FileSystem
	policy     *policy.Policy
	site       policy.Site
	unconfined bool
	trust      policy.TrustLevel
	verdicts   policy.Verdicts
	judged     map[use]bool
}

// A use is a name in a line, as seen from one folder. A line may repeat it thousands of times.
type use struct {
	permission effect.Permission
	dir, name  string
	kind       useKind
}

type useKind uint8

const (
	redirected useKind = iota
	redirectedUnseen
	asArgument
)

// first reports whether u is new to the line.
func (j *lineJudge) first(u use) bool {
	known := j.judged[u]
	if j.judged == nil {
		j.judged = map[use]bool{}
	}
	j.judged[u] = true
	return !known
}

func judgeLine(files FileSystem, p *policy.Policy, e effect.Effect) (policy.Verdicts, error) {
	j := lineJudge{files: files, policy: p, site: p.Spec().Site, unconfined: e.Permission == effect.Unconfined}
	j.judged = map[use]bool{}
	line, err := shell.Parse(e.Resource, e.Path.Real, j.site.Home)
	if _, tooBig := errors.AsType[*shell.LimitError](err); tooBig {
		return nil, hint.With(err, "Split the command, or write the long part to a file first.")
	}
	if err != nil {
		line.Commands = append(line.Commands, shell.Command{Words: []string{shell.Unknown}, Source: e.Resource})
	} else if len(line.Commands) == 0 {
		line.Commands = []shell.Command{{Source: e.Resource}}
	}
	for rest := line.Commands; len(rest) > 0; rest = rest[1:] {
		if j.sudoLook(rest) {
			rest = rest[1:]
			continue
		}
		j.verdicts = append(j.verdicts, p.DecideCommand(rest[0], j.unconfined)...)
	}
	// A plain cd needs no rule. Any other line must get a verdict, so that it cannot pass unjudged.
	if len(j.verdicts) == 0 && (j.unconfined || !onlyChangesFolder(line, e.Resource)) {
		j.verdicts = p.DecideCommand(shell.Command{Source: e.Resource}, j.unconfined)
	}
	j.trust = j.verdicts.TrustLevel()

	if !fspath.Within(e.Path.Real, j.site.Root) {
		j.verdicts = append(j.verdicts, files.Decide(effect.External, e.Path, policy.NoCommand, p.Decide)...)
	}
	for _, r := range line.Redirects {
		if err := j.redirect(r); err != nil {
			return nil, err
		}
	}
	for _, c := range line.Commands {
		if j.unconfined || c.Elevated || !j.site.Kernel.Files {
			j.arguments(c)
		}
	}
	return j.verdicts, nil
}

// onlyChangesFolder reports a line of cd commands that has no redirection, expansion or other syntax.
func onlyChangesFolder(line shell.Line, text string) bool {
	return len(line.Redirects) == 0 && !strings.ContainsAny(text, "$`([")
}

func (j *lineJudge) redirect(r shell.Redirect) error {
	if address, ok := socketRedirect(r.Target); ok {
		if j.unconfined || r.Elevated || !j.site.Kernel.Network {
			connect := policy.Request{Permission: effect.Network, Resource: address, TrustLevel: j.trust}
			j.verdicts = append(j.verdicts, j.policy.Decide(connect)...)
		}
		return nil
	}
	if ownStream(r.Target) {
		return nil
	}
	if throughOwnProcess(r.Target) {
		r.Target = "/" + shell.Unknown + r.Target
	}
	unseen := j.unconfined || r.Elevated || !j.site.Kernel.Files
	kind := redirected
	if unseen {
		kind = redirectedUnseen
	}
	dirs := r.Dirs
	if filepath.IsAbs(r.Target) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		for _, permission := range accesses(r) {
			if !j.first(use{permission, dir, r.Target, kind}) {
				continue
			}
			if strings.Contains(dir+r.Target, shell.Unknown) {
				if unseen {
					j.verdicts = append(j.verdicts, j.policy.DecideUnknownFile(permission, r.Target))
				}
				continue
			}
			path, err := j.files.Resolve(dir, r.Target)
			if fspath.IsUnresponsive(err) {
				err = hint.With(err, tool.UnresponsiveMountAdvice)
			}
			if err != nil {
				return fmt.Errorf("cannot tell where the redirection to %s leads: %w", r.Target, err)
			}
			j.verdicts = append(j.verdicts, j.files.Decide(permission, path, j.trust, j.policy.Decide)...)
		}
	}
	return nil
}

func accesses(r shell.Redirect) []effect.Permission {
	var permissions []effect.Permission
	if r.Read {
		permissions = append(permissions, effect.Read)
	}
	if r.Write {
		permissions = append(permissions, effect.Edit)
	}
	return permissions
}

// ownStream reports names for the command's own descriptors, which would resolve to ambit's from here.
func ownStream(target string) bool {
	for _, prefix := range []string{"/dev/fd/", "/proc/self/fd/"} {
		if n, ok := strings.CutPrefix(target, prefix); ok && strings.Trim(n, "0123456789") == "" {
			return true
		}
	}
	return slices.Contains([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, target)
}

// throughOwnProcess reports a path that starts from the command's own folder or descriptor, which only it knows.
func throughOwnProcess(target string) bool {
	links := []string{"/dev/fd", "/proc/self/fd", "/proc/self/cwd", "/proc/thread-self/fd", "/proc/thread-self/cwd"}
	return slices.ContainsFunc(links, func(link string) bool {
		return fspath.Within(target, link) || fspath.Within(filepath.Clean(target), link)
	})
}

// socketRedirect reads bash's /dev/tcp/HOST/PORT.
func socketRedirect(target string) (address string, ok bool) {
	for _, prefix := range []string{"/dev/tcp/", "/dev/udp/"} {
		if rest, found := strings.CutPrefix(target, prefix); found {
			host, port, _ := strings.Cut(rest, "/")
			return strings.ToLower(host) + ":" + port, true
		}
	}
	return "", false
}
