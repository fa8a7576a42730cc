package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/textfile"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
	"ambit/internal/record/store"
)

const maxDiff = 256 << 10

// Changes are a session's net change to files.
type Changes struct {
	// Diff takes each text file from how the session found it to how it is now.
	Diff  string
	Other []FileChange // what a diff cannot show, or may not
}

// Diff returns the session's net change. It shows no content that a rule or a file's mode keeps from this user.
func (h History) Diff(ctx context.Context) (Changes, error) {
	x, err := h.index(ctx)
	if err != nil {
		return Changes{}, err
	}
	j := h.Journal
	var parts []saved.Ref
	var old []saved.OldEdit
	for _, t := range x.turns {
		if t.state != store.Applied {
			continue
		}
		if t.old == nil {
			parts = append(parts, t.parts...)
			continue
		}
		edits, err := oldEdits(ctx, j.storage.Store, j.session, t)
		if err != nil {
			return Changes{}, err
		}
		old = append(old, edits...)
	}
	place := j.storage.UndoPlace(j.session)
	shares := append(oldShare(old, place), divide(parts, x.all, place)...)
	o, err := h.read(ctx, shares, restore.ToDiff, restore.Hooks{MayRead: h.MayShow})
	if err != nil {
		return Changes{}, fmt.Errorf("cannot compare: %w", err)
	}
	all := h.changes(o.Differences)
	if o.Gone {
		all.Other = append(all.Other, FileChange{"some earlier changes", saved.ErrGone.Error()})
	}
	return all, nil
}

func (h History) changes(differences []restore.Difference) (all Changes) {
	var b strings.Builder
	closed := map[string]bool{} // folders that this user could not enter, before or now
	for _, d := range differences {
		for _, v := range []restore.Version{d.Old, d.New} {
			if v.Stat.IsDir() && !permits(v.Stat, unix.X_OK) {
				closed[string(v.Path)] = true
			}
		}
	}
	for _, d := range differences {
		facts, omitted := h.facts(d), cmp.Or(d.Old.Omitted, d.New.Omitted)
		diff := ""
		switch {
		case len(d.Old.Data)+len(d.New.Data) == 0 && omitted == "":
		case b.Len() > maxDiff:
			omitted = "the diff is too long already"
		case !h.visible(d.Old, closed) || !h.visible(d.New, closed):
			omitted = "a rule or its mode hides the content"
		case omitted == "":
			diff, omitted = h.diff(d)
		}
		b.WriteString(diff)
		if omitted != "" {
			facts = append(facts, "not shown: "+omitted)
		}
		if diff == "" || d.Old.Path != "" && d.New.Path != "" && (d.Old.Path != d.New.Path ||
			!d.Old.Stat.SameAccess(d.New.Stat)) {
			all.Other = append(all.Other, FileChange{h.nameOf(d.Step), strings.Join(facts, "; ")})
		}
	}
	return Changes{Diff: b.String(), Other: Few(all.Other)}
}

// facts says what became of a file, apart from its content.
func (h History) facts(d restore.Difference) (facts []string) {
	was, is := d.Old.Stat, d.New.Stat
	switch {
	case d.Old.Path == "":
		return []string{"created"}
	case d.New.Path == "":
		return []string{"deleted"}
	case d.Old.Path != d.New.Path:
		facts = append(facts, "moved to "+h.Short(string(d.New.Path)))
	}
	if was.Mode != is.Mode {
		facts = append(facts, fmt.Sprintf("mode %04o, was %04o", is.Mode&0o7777, was.Mode&0o7777))
	}
	if was.UID != is.UID || was.GID != is.GID {
		facts = append(facts, fmt.Sprintf("owner %d:%d, was %d:%d", is.UID, is.GID, was.UID, was.GID))
	}
	if len(facts) == 0 && d.Step.Action == restore.Reset {
		return []string{"another time or other attributes"}
	} else if len(facts) == 0 {
		return []string{"changed"}
	}
	return facts
}

// visible reports whether this user could have read that version of the file without sudo.
func (h History) visible(v restore.Version, closed map[string]bool) bool {
	name := string(v.Path)
	if name == "" {
		return true
	}
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if closed[dir] {
			return false
		}
	}
	return permits(v.Stat, unix.R_OK) && !errors.Is(unix.Access(name, unix.R_OK), unix.EACCES) && h.MayShow(name)
}

func permits(s saved.Stat, access uint32) bool {
	groups, _ := os.Getgroups()
	switch {
	case os.Geteuid() == 0:
		return true
	case int(s.UID) == os.Geteuid():
		access <<= 6
	case int(s.GID) == os.Getegid() || slices.Contains(groups, int(s.GID)):
		access <<= 3
	}
	return s.Mode&access != 0
}

// diff redacts each side as a whole, because a hunk may lack the lines that mark a secret.
func (h History) diff(d restore.Difference) (diff, omitted string) {
	var sides [2]string
	for i, v := range []restore.Version{d.Old, d.New} {
		file, err := textfile.Parse(v.Data)
		if err != nil {
			return "", fmt.Sprintf("it is binary, with %d bytes before and %d now", len(d.Old.Data), len(d.New.Data))
		}
		if sides[i] = file.Text; v.Stat.Kind() == unix.S_IFLNK {
			sides[i] = "a link to " + file.Text + "\n"
		}
		h.Secrets.Learn(sides[i])
	}
	before, _ := h.Secrets.Text(sides[0])
	after, _ := h.Secrets.Text(sides[1])
	file, err := textfile.Parse([]byte(before))
	if err == nil {
		name := strings.ReplaceAll(h.Short(string(d.Step.Path)), "\n", `\n`)
		_, diff, err = file.Apply(name, []textfile.Edit{{End: len(file.Text), New: after}})
	}
	if err != nil {
		return "", err.Error()
	}
	if len(diff) > maxDiff {
		diff = diff[:strings.LastIndexByte(diff[:maxDiff], '\n')+1] + "[the rest of this file's diff is cut]\n"
	}
	return diff, ""
}
