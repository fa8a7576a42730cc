// Package rootfile reads and changes the files that only root can, through the real sudo.
//
// sudo runs the binary as a helper. Its arguments name one operation and one real path, so sudo's log shows them, and
// the helper touches nothing outside that path. It follows no link, reads no config, and hears only from ambit, through
// a pipe. It judges nothing: the caller has each use pass the gate first, as an effect with Root set.
//
// The helper also works on what its user has saved for undo. There it touches the names that the caller has approved.
package rootfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

// helperFlag is the first argument of a helper. The operation and the path follow.
// sudo's log shows all three.
const helperFlag = "--root-file"

// The operations.
const (
	opRead  = "read" // the file, or all that is beneath the folder
	opWrite = "write"
	opUndo  = "undo" // a job on saved state, whose task stands in the place of the path
)

// maxBlock is the most that one request reads.
const maxBlock = 1 << 20

// A step is what one request of a read asks for.
type step uint8

const (
	stepStat step = iota + 1
	stepList
	stepOpen
	stepRead
	stepClose
)

type request struct {
	Step   step
	Name   string
	File   int // as stepOpen numbered it
	Offset int64
	Size   int

	From safefile.Content // what a write expects to find
	Data []byte
	// Location is where a write saves the old state.
	Location saved.Location
	Anyway   bool // as in saved.Edit

	Job restore.Job
	// Refusal answers a reply's Begin, if the part could not be put in its index.
	Refusal string
}

type reply struct {
	Failure *failure
	Entries []entry
	File    int
	Size    int64
	Data    []byte
	Outcome restore.Outcome
	Lost    saved.Reason // as in saved.Edit
	// Begin makes this no answer yet: the helper waits until ambit has put that part in its index.
	Begin *saved.Ref
}

// An entry is a name with its kind. It implements fs.DirEntry.
type entry struct {
	Base string
	Kind fs.FileMode
}

func (e entry) Name() string               { return e.Base }
func (e entry) IsDir() bool                { return e.Kind.IsDir() }
func (e entry) Type() fs.FileMode          { return e.Kind }
func (e entry) Info() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

// A failure is an error in a form that can be sent. It keeps what callers branch on.
type failure struct {
	Text              string
	Errno             syscall.Errno
	Kind              safefile.KindError
	Changed, ReadOnly bool
	Unsaved           saved.Reason
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() error {
	switch {
	case f.Unsaved != "":
		return &saved.UnsavedError{Reason: f.Unsaved}
	case f.Changed:
		return safefile.ErrChanged
	case f.ReadOnly:
		return safefile.ErrReadOnly
	case f.Kind != "":
		return f.Kind
	case f.Errno != 0:
		return f.Errno
	}
	return nil
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	f := &failure{Text: err.Error()}
	f.Changed, f.ReadOnly = errors.Is(err, safefile.ErrChanged), errors.Is(err, safefile.ErrReadOnly)
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	f.Kind, _ = errors.AsType[safefile.KindError](err)
	return f
}

// IsHelper reports whether this run of the binary is to be a helper.
func IsHelper(args []string) bool { return len(args) == 4 && args[1] == helperFlag }

// Serve is the helper's main. It answers requests until its input ends, as it does when ambit goes.
func Serve(args []string) error {
	h := helper{operation: args[2], path: args[3], files: map[int]*safefile.File{}}
	requests, replies := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	h.begin = func(part saved.Ref) error {
		var q request
		if err := cmp.Or(replies.Encode(reply{Begin: &part}), requests.Decode(&q)); err != nil {
			return errors.Join(saved.ErrUnconfirmed, err)
		} else if q.Refusal == "" {
			return nil
		}
		return errors.New(q.Refusal)
	}
	for {
		var q request
		if err := requests.Decode(&q); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		r, err := h.do(q)
		r.Failure = failureOf(err)
		if err := replies.Encode(r); err != nil {
			return err
		}
	}
}

type helper struct {
	operation, path string
	files           map[int]*safefile.File
	opened          int
	begin           func(saved.Ref) error
}

func (h *helper) do(q request) (reply, error) {
	if h.operation == opUndo && h.path == string(q.Job.Task) {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		outcome, err := q.Job.Do(ctx, restore.Hooks{Begin: h.begin})
		return reply{Outcome: outcome}, err
	}
	name := cmp.Or(q.Name, h.path)
	if !filepath.IsAbs(name) || filepath.Clean(name) != name || !fspath.Within(name, h.path) || offLimits(name) {
		return reply{}, syscall.EACCES
	}
	if h.operation == opRead {
		r, err := h.read(name, q)
		return r, explainLink(name, err)
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // A change that has begun is finished.
	if h.operation != opWrite {
		return reply{}, errors.ErrUnsupported
	}
	edit := saved.Edit{Location: q.Location, Begin: h.begin, Anyway: q.Anyway}
	defer edit.Finish()
	err := safefile.Write(h.path, q.From, q.Data, SaveFirst(&edit, h.path, q.From, q.Data))
	return reply{Lost: edit.Lost()}, explainLink(h.path, err)
}

// SaveFirst returns what a write calls once it is ready, to save the file's old state.
// Its error holds a *saved.UnsavedError if the write could go ahead with consent.
func SaveFirst(edit *saved.Edit, name string, from safefile.Content, data []byte) func() error {
	return func() error {
		if from.Exists && bytes.Equal(from.Data, data) {
			return nil
		}
		err := edit.Save(name)
		if err == nil {
			return nil
		}
		f := &failure{Text: "it is unchanged, as its content could not be saved for undo: " + err.Error()}
		if unsaved, ok := errors.AsType[*saved.UnsavedError](err); ok && !errors.Is(err, saved.ErrUnconfirmed) {
			f.Unsaved = unsaved.Reason
		}
		return f
	}
}

func (h *helper) read(name string, q request) (r reply, err error) {
	switch f := h.files[q.File]; {
	case q.Step == stepStat:
		kind, err := safefile.Kind(name)
		if err == nil && kind&fs.ModeSymlink != 0 {
			err = syscall.ELOOP
		}
		return reply{Entries: []entry{{Kind: kind}}}, err
	case q.Step == stepList:
		err = fspath.List(name, func(e fs.DirEntry) bool {
			r.Entries = append(r.Entries, entry{e.Name(), e.Type()})
			return true
		})
	case q.Step == stepOpen:
		if f, err = safefile.Open(name); err == nil {
			h.opened++
			h.files[h.opened], r.File, r.Size = f, h.opened, f.Size()
		}
	case q.Step == stepRead && f != nil:
		r.Data = make([]byte, min(max(q.Size, 0), maxBlock))
		var n int
		if n, err = f.ReadAt(r.Data, q.Offset); errors.Is(err, io.EOF) || errors.Is(err, syscall.EAGAIN) {
			err = nil
		}
		r.Data = r.Data[:n]
	case q.Step == stepClose && f != nil:
		delete(h.files, q.File)
		err = f.Close()
	default:
		err = errors.ErrUnsupported
	}
	return r, err
}

// explainLink names the file that a link leads to. ambit cannot see a link in a folder that is closed to it, so the
// rules have judged only the link's own name.
func explainLink(name string, err error) error {
	if kind, _ := errors.AsType[safefile.KindError](err); kind != "link" &&
		!errors.Is(err, syscall.ELOOP) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	if target := fspath.Real(name); target != name {
		return fmt.Errorf("it leads through a link, which is not followed as root. Name the file itself: %q", target)
	}
	return err
}
