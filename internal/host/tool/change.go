package tool

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

const (
	maxEditable  = 16 << 20
	maxShownDiff = 256 << 10
)

// A revision is the new content that write or edit has worked out.
type revision struct {
	data   []byte
	diff   string
	report string // for the model
	whole  bool   // the model wrote all of it, so has in effect read it
	own    bool   // the model wrote all of it, and no secret was put back into it
}

// A change is a call of write or edit on its way from preview to disk.
type change struct {
	w      *View
	verb   string
	path   fspath.Path
	revise func(old safefile.Content) (*revision, error)

	root, unreadable bool   // it takes root to change the file, and to read it
	blindDiff        string // shows an edit without the file's content; "" for a write
	blind            bool   // the file is read only after the answer, so the question shows blindDiff
	secret           bool   // it is blind, and the file's own lines are to be shown to nobody
	presumedNew      bool   // its folder is closed to this user, so only root can tell

	old     safefile.Content
	next    *revision
	failure error // of the preview, if it was held back

	anyway bool         // the gate has been told that the old state cannot be saved
	lost   saved.Reason // why it was not
}

func (c *change) plan(check string, permissions ...effect.Permission) (*Plan, error) {
	plan := &Plan{Title: c.w.short(c.path.Typed), Preview: c.preview, Unsaved: c.foreseeLoss, Run: c.run}
	if c.root = c.w.Runner != nil && rootfile.NeededToChange(c.path.Real); c.root {
		c.unreadable, plan.Prepare = rootfile.NeededToRead(c.path), c.prepareAsRoot
	}
	for _, permission := range permissions {
		root := c.unreadable || c.root && permission == effect.Edit
		plan.Effects = append(plan.Effects, effect.Effect{Permission: permission, Path: c.path, Root: root})
	}
	plan, err := c.w.checked(plan, check, "")
	if err != nil {
		return nil, err
	}
	work := plan.Run
	plan.Run = func(ctx context.Context, pass Pass) (Result, error) {
		result, err := work(ctx, pass)
		if errors.As(err, new(*CheckError)) && c.old.Exists && !c.secret {
			// The file is about to be as it was, and the model may try again without reading it.
			c.w.noteChange(c.path.Real, sha256.Sum256(c.old.Data), &revision{})
		}
		return result, err
	}
	return plan, nil
}

func (c *change) preview() (string, error) {
	c.w.writing.Lock()
	defer c.w.writing.Unlock()
	if err := rootfile.CheckChangeable(c.path.Real); err != nil {
		return "", c.w.fileError(c.verb, c.path, err)
	}
	if c.blind {
		return c.blindDiff, nil
	}
	err := c.prepare()
	if err == nil {
		return c.next.diff, nil
	}
	// The reason why an edit does not fit reveals the file's content. So the model is told only once it may read the
	// file.
	if _, read := c.w.seenFile(c.path.Real); !read && c.verb == "edit" && c.old.Exists && c.w.secrecy(c.path) == Asked {
		c.failure = err
		return "This edit does not fit the file, and changes nothing. If it is allowed, the model is told why.\n", nil
	}
	return "", c.w.fileError(c.verb, c.path, err)
}

// prepare works out the revision, once.
func (c *change) prepare() (err error) {
	if c.next != nil || c.failure != nil {
		return c.failure
	}
	if !c.unreadable {
		if c.old, err = safefile.Load(c.path.Real, maxEditable); err != nil {
			return err
		}
	}
	if seen, ok := c.w.seenFile(c.path.Real); ok && c.old.Exists && seen.version != sha256.Sum256(c.old.Data) {
		return fmt.Errorf("%w, since you last read it", safefile.ErrChanged)
	}
	next, err := c.revise(c.old)
	if err != nil {
		return err
	}
	if len(next.data) > maxEditable {
		return errResultTooLarge()
	}
	c.next = next
	return nil
}

func errResultTooLarge() error {
	return fmt.Errorf("%w after this change (the limit is %s)", safefile.ErrTooLarge, byteSize(maxEditable))
}

func (c *change) run(ctx context.Context, pass Pass) (Result, error) {
	c.w.writing.Lock()
	defer c.w.writing.Unlock()
	if err := c.apply(ctx, pass); err != nil {
		return Result{}, c.w.fileError(c.verb, c.path, err)
	}
	diff := c.next.diff
	_, hunks, _ := strings.Cut(diff, "\n@@")
	summary := fmt.Sprintf("+%d -%d", strings.Count(hunks, "\n+"), strings.Count(hunks, "\n-"))
	if c.root {
		summary += asRoot
	}
	if c.secret {
		diff = c.blindDiff
	}
	if len(diff) > maxShownDiff {
		diff = headOf(diff, len(diff), maxShownDiff) + "[the rest of the diff is cut]\n"
	}
	result := Result{Output: c.next.report, Display: transcript.Display{Summary: summary, Diff: diff}}
	name := c.path.Real
	file := saved.Group{Count: 1, Where: saved.Path(filepath.Dir(name)), Names: []saved.Path{saved.Path(name)}}
	if c.old.Exists {
		result.Edited.Changed = file
	} else {
		result.Edited.Created = file
	}
	if c.lost != "" {
		lost := saved.Summary{Unsaved: []saved.Unsaved{{Path: saved.Path(name), Reason: c.lost}}, UnsavedCount: 1}
		result.Edited.Merge(lost)
		result.Display.Changes = describeChanges(lost, c.w.short)
		result.Output = withChanges(result.Output, result.Display.Changes)
	}
	return result, nil
}

func (c *change) apply(ctx context.Context, pass Pass) (err error) {
	if c.blind && c.unreadable {
		if c.old, err = c.w.Sudo(pass).Load(ctx, c.path.Real, maxEditable); err != nil {
			return err
		}
	}
	if err := c.prepare(); err != nil {
		return err
	}
	hash := sha256.Sum256(c.next.data)
	err = c.saveAndWrite(ctx, pass)
	if unsaved, ok := errors.AsType[*saved.UnsavedError](err); ok && !c.anyway {
		if err := pass.Request(ctx, c.loss(unsaved.Reason)); err != nil {
			return err
		}
		c.anyway = true
		err = c.saveAndWrite(ctx, pass)
	}
	if err == nil && !c.secret { // The model has still not read a secret.
		c.w.noteChange(c.path.Real, hash, c.next)
	}
	return err
}

// foreseeLoss is the plan's Unsaved.
func (c *change) foreseeLoss(saver Saver) effect.Effect {
	if c.failure != nil || c.next != nil && bytes.Equal(c.old.Data, c.next.data) {
		return effect.Effect{}
	}
	why := c.location(saver).CheckEdit(c.path.Real)
	c.anyway = why != ""
	return c.loss(why)
}

func (c *change) loss(why saved.Reason) effect.Effect {
	return effect.Effect{Permission: effect.Edit, Path: c.path, Root: c.root, Unsaved: string(why)}
}

func (c *change) location(saver Saver) saved.Location {
	if c.root {
		return rootfile.Location(saver.Place(), 0)
	}
	return rootfile.Location(saver.Place(), os.Geteuid())
}

func (c *change) saveAndWrite(ctx context.Context, pass Pass) error {
	saver := pass.Saver()
	if saver == nil {
		return errors.New("this call cannot change files")
	}
	// A new file destroys nothing, so it needs no consent.
	edit := &saved.Edit{Location: c.location(saver), Begin: saver.Begin, Anyway: c.anyway || !c.old.Exists}
	if c.root {
		return c.writeAsRoot(ctx, pass, edit)
	}
	return c.write(ctx, edit)
}

// finishTime bounds the wait for a remote mount, to note how an edit has left its file.
const finishTime = 10 * time.Second

func (c *change) write(ctx context.Context, edit *saved.Edit) error {
	name := c.path.Real
	save := rootfile.SaveFirst(edit, name, c.old, c.next.data)
	err := c.w.Rescue.WriteUntil(ctx, name, c.old, c.next.data, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return save()
	})
	if err == nil {
		c.lost = edit.Lost()
	}
	finish := func() error {
		edit.Finish()
		return nil
	}
	if fspath.IsUnresponsive(err) || ctx.Err() != nil {
		go edit.Finish()
	} else {
		_ = mounts.RunJob(context.WithoutCancel(ctx), mounts.Of(name), finishTime, finish)
	}
	return err
}
