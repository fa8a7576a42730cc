package broker

import (
	"cmp"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/gitconfig"
	"ambit/internal/policy/effect"
)

func (c *call) link(from, to place, flags int) reply {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return failed(unix.EINVAL)
	}
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	old, err := c.named(from, lookup)()
	if err != nil {
		return failed(err)
	}
	old.operation = effect.Link
	fresh, err := c.unused(to, false)
	if err == nil {
		fresh.shared = c.shared.has(old) && inSharedMemory(fresh) // as sem_open names a semaphore
		err = c.needFile(effect.Edit, fresh, fresh.canEnter)
	}
	if err == nil {
		err = c.needToMove(old, func() error {
			if old.is(unix.S_IFDIR) {
				return cmp.Or[error](fresh.canEnter(), unix.EPERM)
			}
			return fresh.canEnter()
		})
	}
	if err != nil {
		return failed(err)
	}
	return c.commit(func() error {
		return unix.Linkat(unix.AT_FDCWD, ownFDPath(old.fd), fresh.dir, fresh.name, unix.AT_SYMLINK_FOLLOW)
	}, c.linking(old, fresh), fresh)
}

// needToMove asks whether t may be read and changed under its old name, because a new name would allow both.
func (c *call) needToMove(t *target, precheck func() error) error {
	if t.is(unix.S_IFSOCK) && c.sockets.atFile(t) == nil && !c.scratch(t) {
		connect := effect.Access{Permission: effect.Network, Address: "unix:" + t.path.Real}
		if err := c.need(connect, precheck); err != nil {
			return err
		}
	}
	t.changing = true
	if err := c.needFile(effect.Read, t, precheck); err != nil {
		return err
	}
	itself := *t
	itself.path.Folder = false
	return c.needFile(effect.Edit, &itself, precheck)
}

func (c *call) rename(from, to place, flags uint) reply {
	if flags != unix.RENAME_EXCHANGE && flags&^(unix.RENAME_NOREPLACE|unix.RENAME_WHITEOUT) != 0 {
		return failed(unix.EINVAL)
	}
	old, fresh, err := c.resolveBoth(from, to)
	if err != nil {
		return failed(err)
	}
	old.operation, fresh.operation = effect.Remove, effect.Replace
	var folder unix.Stat_t
	switch {
	case old.dots(), fresh.dots() && flags&unix.RENAME_NOREPLACE == 0:
		return failed(unix.EBUSY)
	case fresh.dots():
		return failed(unix.EEXIST)
	case !old.exists():
		return failed(old.missing)
	case flags&unix.RENAME_WHITEOUT != 0:
		return failed(unix.EPERM)
	case flags&unix.RENAME_NOREPLACE != 0 && fresh.exists():
		return failed(unix.EEXIST)
	case flags&unix.RENAME_EXCHANGE != 0 && !fresh.exists():
		return failed(fresh.missing)
	case flags == 0 && old.is(unix.S_IFREG) && fresh.is(unix.S_IFREG) && isGitConfig(fresh.path.Real) &&
		old.path.Real == fresh.path.Real+".lock":
		if r, done := c.replaceGitConfig(old, fresh); done {
			return r
		}
	}
	precheck := func() error {
		if unix.Fstat(fresh.dir, &folder) == nil && folder.Dev != old.stat.Dev && unix.Major(folder.Dev) != 0 {
			return unix.EXDEV
		}
		if old.path.Folder && strings.HasPrefix(fresh.path.Real, old.path.Real+"/") {
			return unix.EINVAL
		}
		if err := old.canEnter(); err != nil {
			return err
		}
		return fresh.canEnter()
	}
	err = c.needRename(old, fresh, precheck)
	if err == nil && flags&unix.RENAME_EXCHANGE != 0 {
		err = c.needRename(fresh, old, precheck)
	}
	if err != nil {
		return failed(err)
	}
	c.keepMoved(old, fresh, flags)
	exchange := flags&unix.RENAME_EXCHANGE != 0
	r := c.commit(func() error {
		return unix.Renameat2(old.dir, old.name, fresh.dir, fresh.name, flags)
	}, c.moving(old, fresh, exchange), old, fresh)
	if r.err == nil {
		if !exchange {
			c.lostName(fresh)
		}
		c.own.appends.moved(old, fresh, exchange)
	}
	return r
}

// resolveBoth finds the two entries of a rename.
func (c *call) resolveBoth(from, to place) (old, fresh *target, err error) {
	oldName, err := c.string(from.path)
	if err != nil {
		return nil, nil, err
	}
	newName, newErr := c.string(to.path)
	oldDir, _ := path.Split(oldName)
	// Any other new name could be at fault itself, and the kernel would say that first.
	if dir, name := path.Split(newName); dir == oldDir && strings.Trim(name, ".") != "" && c.isAbsent(oldName) {
		return nil, nil, unix.ENOENT
	}
	if old, err = c.walk(from.dir, oldName, entryLast); err != nil || newErr != nil {
		return nil, nil, cmp.Or(err, newErr)
	}
	fresh, err = c.walk(to.dir, newName, entryLast)
	return old, fresh, err
}

// needRename judges both names, and both names of everything beneath a folder.
func (c *call) needRename(old, fresh *target, precheck func() error) error {
	departure, arrival := *old, *fresh
	departure.operation = effect.Remove
	arrival.operation, arrival.path.Folder = effect.Replace, old.path.Folder
	if err := c.needToMove(&departure, precheck); err != nil {
		return err
	}
	if err := c.needFile(effect.Edit, &arrival, precheck); err != nil || !old.path.Folder {
		return err
	}
	plain := false
	c.look(func() { plain = c.Gate.MovesPlainly(old.path, fresh.path) })
	if plain && !c.scratch(old) && !c.scratch(fresh) {
		return nil
	}
	var err error
	place := effect.Access{Path: fresh.path, Scratch: c.scratch(fresh)}
	c.asBroker(func() { err = c.needTree(old.fd, old.path, place, precheck) })
	return err
}

// needTree judges the move of everything in a folder. The access fresh gives the new path and the facts about that
// place.
// A folder that cannot be listed cannot be judged, so its move is refused.
func (c *call) needTree(dir int, old fspath.Path, fresh effect.Access, precheck func() error) error {
	var entries []os.DirEntry
	var err error
	c.withStallWatch(func() { entries, err = os.ReadDir(ownFDPath(dir)) })
	if err != nil {
		return unix.EACCES
	}
	// Nothing is guarded in the temporary folder, so a repository's hooks and config are judged as they leave it.
	if fresh.Repository == "" && fspath.Within(old.Real, c.Scratch) && c.isOlderRepository(dir) {
		fresh.Repository = fresh.Path.Real
	}
	fresh.Permission, fresh.Operation = effect.Edit, effect.Create
	for _, entry := range entries {
		inner := target{dir: dir, name: entry.Name(), fd: dir, operation: effect.Remove}
		inner.path = beneath(old, entry.Name(), entry.IsDir())
		arrival := fresh
		arrival.Path = beneath(fresh.Path, entry.Name(), entry.IsDir())
		c.withStallWatch(func() { err = unix.Fstatat(dir, entry.Name(), &inner.stat, unix.AT_SYMLINK_NOFOLLOW) })
		if err == nil {
			err = c.needToMove(&inner, precheck)
		}
		if err == nil {
			err = c.need(arrival, precheck)
		}
		if err == nil && entry.IsDir() {
			var sub int
			if sub, err = unix.Openat(dir, entry.Name(), pinned|unix.O_NOFOLLOW, 0); err == nil {
				err = c.needTree(sub, inner.path, arrival, precheck)
				closeFD(sub)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isOlderRepository reports whether dir is a git folder that the command did not make.
func (c *call) isOlderRepository(dir int) bool {
	_, _, hasHead := identify(dir, "HEAD")
	objects, born, hasObjects := identify(dir, "objects")
	when, made := c.made[objects]
	return hasHead && hasObjects && (!made || when != born)
}

func beneath(dir fspath.Path, name string, folder bool) fspath.Path {
	return fspath.Path{Typed: path.Join(dir.Typed, name), Real: path.Join(dir.Real, name), Folder: folder}
}

func isGitConfig(name string) bool {
	return path.Base(name) == "config" || path.Base(name) == "config.worktree"
}

// replaceGitConfig lets git rewrite its config if no key that runs a program changes. It installs a copy of the
// content that it compared, because the command may still hold the lock file open and write to it.
func (c *call) replaceGitConfig(lock, config *target) (r reply, done bool) {
	const limit = 1 << 20
	if lock.stat.Size > limit || config.stat.Size > limit {
		return reply{}, false
	}
	before, err := os.ReadFile(ownFDPath(config.fd))
	if err != nil {
		return reply{}, false
	}
	after, err := os.ReadFile(ownFDPath(lock.fd))
	if err != nil || !gitconfig.Inert(before, after) {
		return reply{}, false
	}
	if err := c.needToMove(lock, nil); err != nil {
		return failed(err), true
	}
	a := effect.Access{Permission: effect.Edit, Path: config.path, Scratch: c.scratch(config), Inert: true}
	a.Operation, a.Made = effect.Replace, c.made.has(config)
	if err := c.need(a, nil); err != nil {
		return failed(err), true
	}
	r = c.commit(func() error {
		if err := unix.Unlinkat(lock.dir, lock.name, 0); err != nil {
			return err
		}
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
		fd, err := c.keep(unix.Openat(lock.dir, lock.name, flags, 0o600))
		if err != nil {
			return err
		}
		if n, err := unix.Write(fd, after); err != nil || n < len(after) {
			return unix.ENOSPC
		}
		if err := unix.Fchmod(fd, lock.stat.Mode&0o777); err != nil {
			return err
		}
		return unix.Renameat(lock.dir, lock.name, config.dir, config.name)
	}, c.replacement(lock, config), config)
	if a.Made && r.err == nil {
		c.made.add(config.dir, config.name)
	}
	return r, true
}
