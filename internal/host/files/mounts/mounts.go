// Package mounts solves two problems that mounts cause.
//
// A bind mount shows one folder in two places, and a rule that names one of them must hold in both. OtherNames finds
// the other paths to a file.
//
// A system call on a network or FUSE mount hangs if the server has gone. A Remote stands for such a mount, and Call
// runs a function on it with a time limit. The program must call EnableTimeouts at its start. A function that times
// out may still be running, so it must change nothing that its caller can see.
package mounts

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// A folder is a place in a file system, counted from that file system's own root.
type folder struct{ device, path string }

// A mount shows a folder at a point. It lies on the mount whose id is parent.
type mount struct {
	id, parent int
	shows      folder
	point      string
}

type site struct {
	parent int
	point  string
}

// A table is the mounts at one moment.
type table struct {
	at      map[site]*mount
	showing map[folder][]*mount
	mounted map[string]int // how many times each device is
}

// noParent stands for the mount beneath the root, which is never listed.
const noParent = -1

// newTable returns nil if no file is shown twice.
func newTable(all []mount) *table {
	t := &table{at: map[site]*mount{}, showing: map[folder][]*mount{}, mounted: map[string]int{}}
	listed := map[int]bool{}
	for _, m := range all {
		listed[m.id] = true
		t.mounted[m.shows.device]++
	}
	for _, m := range all {
		if !listed[m.parent] || m.parent == m.id {
			m.parent = noParent
		}
		t.at[site{m.parent, m.point}] = &m
		t.showing[m.shows] = append(t.showing[m.shows], &m)
	}
	for _, m := range all {
		for name := range t.names(m.shows) {
			if name != m.point {
				return t
			}
		}
	}
	return nil
}

// prefixes yields "/", each folder above name, and name itself.
func prefixes(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 1; i <= len(name); i++ {
			if (i == 1 || i == len(name) || name[i] == '/') && !yield(name[:i]) {
				return
			}
		}
	}
}

// holder returns the mount in which name lies, or nil. A mount that a later one hides does not count.
func (t *table) holder(name string) *mount {
	var found *mount
	id := noParent
	for point := range prefixes(name) {
		for m := t.at[site{id, point}]; m != nil; m = t.at[site{id, point}] {
			found, id = m, m.id
		}
	}
	return found
}

// names yields each name of a file, with the mount that gives it.
func (t *table) names(file folder) iter.Seq2[string, *mount] {
	return func(yield func(string, *mount) bool) {
		for above := range prefixes(file.path) {
			for _, m := range t.showing[folder{file.device, above}] {
				if !yield(path.Join(m.point, strings.TrimPrefix(file.path, above)), m) {
					return
				}
			}
		}
	}
}

// involves reports whether dir, or anything in it, may have another name.
func (t *table) involves(dir string) bool {
	own := (*mount)(nil)
	if t != nil {
		own = t.holder(dir)
	}
	if own == nil {
		return false
	}
	inside := path.Join(own.shows.path, strings.TrimPrefix(dir, own.point)) + "/"
	for _, m := range t.at {
		showsInside := m.shows.device == own.shows.device && strings.HasPrefix(m.shows.path, inside)
		if strings.HasPrefix(m.point, dir+"/") || showsInside {
			return true
		}
	}
	return len(t.otherNames(dir)) > 0
}

func (t *table) otherNames(name string) []string {
	// Containers hide a file by mounting /dev/null on it. That must not make /dev/null count as the hidden file.
	if t == nil || path.Dir(name) == "/dev" {
		return nil
	}
	own := t.holder(name)
	if own == nil || t.mounted[own.shows.device] == 1 {
		return nil
	}
	file := folder{own.shows.device, path.Join(own.shows.path, strings.TrimPrefix(name, own.point))}
	var others []string
	for other, m := range t.names(file) {
		if m != own && other != name && t.holder(other) == m && !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	return others
}
