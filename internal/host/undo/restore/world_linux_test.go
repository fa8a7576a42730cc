package restore_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func folderIn(t failer, parent string) string {
	dir, err := os.MkdirTemp(parent, "ambit-test")
	must(t, err)
	return dir
}

// A world is a tree of files and a store, kept as package restore tells its callers to.
type world struct {
	t        failer
	root     string
	options  saved.Options
	all      []saved.Ref
	onlyMode bool // of the change that is being made
}

// A turn is the list of parts that lead to the present state.
type turn struct{ parts []saved.Ref }

func newWorld(t failer, root, store string) *world {
	options := saved.Options{Store: saved.Store{Dir: store + "/undo"}, Session: "s", NoSync: true}
	return &world{t: t, root: root, options: options}
}

func (w *world) path(name string) string { return filepath.Join(w.root, name) }

func (w *world) write(name, text string) {
	must(w.t, os.MkdirAll(filepath.Dir(w.path(name)), 0o755))
	must(w.t, os.WriteFile(w.path(name), []byte(text), 0o644))
}

func (w *world) read(name string) string {
	if info, err := os.Lstat(w.path(name)); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := os.ReadFile(w.path(name))
	return string(data)
}

func (w *world) writer(in *turn) *saved.Writer {
	o := w.options
	o.Begin = func(ref saved.Ref) error {
		in.parts, w.all = append(in.parts, ref), append(w.all, ref)
		return nil
	}
	return saved.NewWriter(o)
}

// do makes a change as the broker would. It returns the error of the change itself.
func (w *world) do(r restore.Recorder, op saved.Op, name, to string, change func(name, to string) error) error {
	var first, second saved.Finder
	defer first.Close()
	defer second.Close()
	c := saved.Change{Op: op, Anyway: true}
	var err error
	if c.File, err = first.Find(w.path(name)); err == nil && to != "" {
		c.To, err = second.Find(w.path(to))
	}
	writes := op == saved.Write || op == saved.Append
	switch exists := c.File.Stat != nil; {
	case err != nil:
		return err
	case op == saved.Create && exists, op == saved.Link && c.To.Stat != nil:
		return fs.ErrExist
	case op != saved.Create && !writes && !exists, op == saved.Exchange && c.To.Stat == nil,
		writes && exists && !saved.StatOf(c.File.Stat).IsRegular():
		return fs.ErrNotExist
	}
	c.OnlyMode = w.onlyMode
	pending, err := r.Before(c)
	must(w.t, err)
	err = change(c.File.Path, c.To.Path)
	pending.Done(err)
	return err
}

func remove(name, _ string) error { return os.Remove(name) }

func put(text string, flags int, at int64) func(name, _ string) error {
	return func(name, _ string) error {
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|flags, 0o644)
		if err != nil {
			return err
		}
		defer f.Close()
		_, _ = f.Seek(at, 0)
		_, err = f.WriteString(text)
		return err
	}
}

// command runs changes as one part of a new turn.
func (w *world) command(changes func(*saved.Writer)) (*turn, saved.Summary) {
	in := &turn{}
	writer := w.writer(in)
	changes(writer)
	summary, err := writer.Close()
	must(w.t, err)
	return in, summary
}

// A mortal dies at one of its steps: before a record is written, or between the record and its change.
type mortal struct {
	*saved.Writer
	steps int
}

type killed struct{}

func (m *mortal) step() {
	if m.steps--; m.steps == 0 {
		panic(killed{})
	}
}

func (m *mortal) Before(c saved.Change) (saved.Pending, error) {
	m.step()
	defer m.step()
	return m.Writer.Before(c)
}

func (m *mortal) Flush() error {
	m.step()
	defer m.step()
	return m.Writer.Flush()
}

// live runs work with a writer that dies after so many steps, or never if that is zero.
func (w *world) live(in *turn, steps int, work func(*mortal)) (survived bool) {
	m := &mortal{w.writer(in), steps}
	defer func() {
		if cause := recover(); cause == (killed{}) {
			m.Abandon()
		} else if cause != nil {
			panic(cause)
		}
	}()
	work(m)
	m.step()
	_, err := m.Close()
	must(w.t, err)
	return true
}

// reverse undoes or redoes a turn, after one attempt for each kill.
func (w *world) reverse(in *turn, o restore.Options, kills ...int) (plan restore.Plan, err error) {
	earlier := len(in.parts)
	for _, steps := range append(kills, 0) {
		h, loadErr := saved.Load(in.parts, w.all)
		must(w.t, loadErr)
		survived := w.live(in, steps, func(m *mortal) { plan, err = restore.Apply(context.Background(), h, m, o) })
		if h.Close(); survived {
			break
		}
	}
	if err == nil {
		in.parts = slices.Clone(in.parts[earlier:])
	}
	return plan, err
}

func (w *world) mustReverse(in *turn, want map[string]string, kills ...int) {
	w.t.Helper()
	if plan, err := w.reverse(in, restore.Options{}, kills...); err != nil {
		w.t.Fatalf("%v: %+v", err, plan.Blocked())
	}
	if diff := cmp.Diff(want, w.manifest()); diff != "" {
		w.t.Fatalf("the tree is not as it was (-want +got):\n%s", diff)
	}
}

// manifest describes all that a restore promises.
func (w *world) manifest() map[string]string {
	files, firstName := map[string]string{}, map[uint64]string{}
	must(w.t, filepath.WalkDir(w.root, func(name string, _ fs.DirEntry, err error) error {
		must(w.t, err)
		var s unix.Stat_t
		must(w.t, unix.Lstat(name, &s))
		short := strings.TrimPrefix(name, w.root)
		if firstName[s.Ino] == "" {
			firstName[s.Ino] = short
		}
		target, _ := os.Readlink(name)
		attr := make([]byte, 16)
		n, _ := unix.Lgetxattr(name, "user.a", attr)
		files[short] = fmt.Sprintf("%o %d:%d %d =%s >%s %q", s.Mode, s.Uid, s.Gid, s.Mtim.Nano(), firstName[s.Ino],
			target, attr[:max(n, 0)])
		if s.Mode&unix.S_IFMT == unix.S_IFREG {
			data, err := os.ReadFile(name)
			must(w.t, err)
			files[short] += fmt.Sprintf(" %d %.4x sparse=%t", len(data), sha256.Sum256(data),
				s.Size > 4096 && s.Blocks*512 < s.Size/2)
		}
		return nil
	}))
	return files
}
