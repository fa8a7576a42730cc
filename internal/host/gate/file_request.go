package gate

import (
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// FileRequest is the request for a file that a tool or a command line names.
func FileRequest(permission effect.Permission, path fspath.Path) policy.Request {
	a := effect.Access{Permission: permission, Path: path}
	if permission == effect.Edit {
		if _, err := fspath.Lstat(path.Real); err != nil && !fspath.IsUnresponsive(err) {
			a.Operation = effect.Create
		}
	}
	// With a start time in the future, every repository counts as older than the call.
	return accessRequest(a, time.Now().Add(time.Hour), nil)
}

// accessRequest is the request for a file that a command uses, which has been running since began.
func accessRequest(a effect.Access, began time.Time, known *repositories) policy.Request {
	if a.ForChange && a.Path.Folder {
		known.forget()
	}
	request := func(a effect.Access) policy.Request {
		r := pathRequest(a.Permission, a.Path)
		r.Operation, r.Made, r.Planting = a.Operation, a.Made, plants(a, began, known)
		r.Disk, r.WorldReadable = diskModes{began}, a.WorldReadable
		return r
	}
	r := request(a)
	for _, name := range mounts.OtherNames(a.Path.Real) {
		a.Path.Typed, a.Path.Real = name, name
		r.Mounted = append(r.Mounted, request(a))
	}
	return r
}
