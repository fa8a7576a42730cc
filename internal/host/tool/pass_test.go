package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy/effect"
)

// A desk is a workspace in a scratch folder, and a Pass that refuses whatever has "secret" in its name.
type desk struct {
	tool.Pass // the rest is for commands

	*tool.View
	t       *testing.T
	mu      sync.Mutex
	undo    []saved.Ref
	store   string
	undoErr error
	asked   []string
}

type fields map[string]any

func newDesk(t *testing.T, files map[string]string) *desk {
	dir := fspath.Real(t.TempDir())
	w := &tool.Workspace{Dir: dir, Root: dir, Home: dir + "/home", OutputDir: t.TempDir() + "/out"}
	d := &desk{t: t, View: w.View(""), store: t.TempDir() + "/undo"}
	for name, content := range files {
		d.put(name, content)
	}
	return d
}

func (d *desk) Allows(e effect.Effect) bool {
	return !strings.Contains(e.Path.Real+e.Resource, "secret")
}

func (d *desk) Request(_ context.Context, e effect.Effect) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.asked = append(d.asked, e.Resource); !d.Allows(e) {
		return errors.New("denied")
	}
	return nil
}

func (d *desk) Progress(string) {}

func (d *desk) Saver() tool.Saver { return d }

func (d *desk) Place() sandbox.UndoPlace {
	return sandbox.UndoPlace{Stores: []string{d.store}, Session: "s", InMemory: true}
}

// restore takes back all the edits so far.
func (d *desk) restore() {
	d.t.Helper()
	h, err := saved.Load(d.undo, nil)
	d.must(err)
	defer h.Close()
	w := saved.NewWriter(saved.Options{Store: saved.Store{Dir: d.store}, Session: "s", NoSync: true})
	defer w.Close()
	_, err = restore.Apply(d.t.Context(), h, w, restore.Options{})
	d.must(err)
}

func (d *desk) Begin(c saved.Ref) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.undo = append(d.undo, c)
	return d.undoErr
}

func (d *desk) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) path(name string) string { return filepath.Join(d.Dir, name) }

func (d *desk) put(name, content string) {
	d.t.Helper()
	d.must(os.MkdirAll(filepath.Dir(d.path(name)), 0o755))
	d.must(os.WriteFile(d.path(name), []byte(content), 0o644))
}

func (d *desk) holds(name, want string) {
	d.t.Helper()
	if got, err := os.ReadFile(d.path(name)); err != nil || string(got) != want {
		d.t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func (d *desk) plan(with tool.Tool, args fields) *tool.Plan {
	d.t.Helper()
	data, err := json.Marshal(args)
	d.must(err)
	plan, err := with.Plan(data)
	d.must(err)
	return plan
}

// call returns what the model is told, with "error: " before a failure.
func (d *desk) call(with tool.Tool, args fields) string {
	d.t.Helper()
	data, err := json.Marshal(args)
	d.must(err)
	plan, err := with.Plan(data)
	if err != nil {
		return "error: " + err.Error()
	}
	return d.finish(plan)
}

func (d *desk) finish(plan *tool.Plan) string {
	result, err := plan.Run(d.t.Context(), d)
	d.StepStarted()
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Output
}

func (d *desk) is(got, want string) {
	d.t.Helper()
	if got != want {
		d.t.Errorf("got %.900q, want %.900q", got, want)
	}
}

func (d *desk) says(got string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			d.t.Errorf("got %.900q, want %q in it", got, part)
		}
	}
}
