package restore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"ambit/internal/host/undo/restore"
	"ambit/internal/host/undo/saved"
)

func TestManyDeletedFilesComeBackThroughKills(t *testing.T) {
	w := plainWorld(t)
	var names []string
	for k := range 700 { // Some batches end at their number of files, and some at their number of folders.
		names = append(names, fmt.Sprintf("%d/%d", max(k-400, 0)/7, k))
		w.write(names[k], names[k])
	}
	before := w.manifest()
	in, _ := w.command(func(r *saved.Writer) { w.remove(r, names...) })
	after := w.manifest()
	w.mustReverse(in, before, 20, 601, 530)
	w.mustReverse(in, after)
	w.mustReverse(in, before)
}

func TestAFileThatTakesTheNameOfARecordedOneIsNotTakenForIt(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "old")
	in, _ := w.command(func(r *saved.Writer) { w.remove(r, "a") })
	h, err := saved.Load(in.parts, nil)
	must(t, err)
	w.live(in, 2, func(m *mortal) { _, _ = restore.Apply(context.Background(), h, m, restore.Options{}) })
	h.Close()
	w.write("a", "new")
	w.refuses(in, "a", restore.ChangedLater)

	must(t, os.Remove(w.path("a")))
	h, err = saved.Load(in.parts, nil)
	must(t, err)
	w.command(func(r *saved.Writer) {
		plant := func(saved.Change) { w.write("a", "newer") }
		_, err = restore.Apply(context.Background(), h, meddler{r, plant}, restore.Options{})
	})
	if h.Close(); !errors.Is(err, restore.ErrIncomplete) || w.read("a") != "newer" {
		t.Fatalf("%v, and the file holds %q", err, w.read("a"))
	}

	must(t, os.Remove(w.path("a")))
	if _, err := w.reverse(in, restore.Options{}); err != nil || w.read("a") != "old" {
		t.Fatalf("%v, and the file holds %q", err, w.read("a"))
	}
}

func TestARememberedHistoryHidesNothingThatHappenedSinceThePlan(t *testing.T) {
	w := plainWorld(t)
	w.write("a", "one")
	in, _ := w.command(func(r *saved.Writer) { w.overwrite(r, "a", "two") })
	hooks := restore.Hooks{Memory: new(restore.Memory)}
	applyAfter := func(meanwhile func()) restore.Outcome {
		job := restore.Job{Task: restore.ToLook, Parts: in.parts, Approved: []saved.Path{saved.Path(w.path("a"))}}
		job.Location = saved.Location{Stores: []string{w.options.Store.Dir}, Session: w.options.Session}
		_, err := job.Do(t.Context(), hooks)
		must(t, err)
		meanwhile()
		job.Task = restore.ToApply
		o, err := job.Do(t.Context(), hooks)
		must(t, err)
		return o
	}
	if o := applyAfter(func() { w.write("a", "three") }); !o.Untouched || w.read("a") != "three" {
		t.Errorf("a later change was overwritten: %+v", o)
	}
	if o := applyAfter(func() { must(t, w.options.Store.Drop(in.parts[0].Session, in.parts[0].ID)) }); !o.Gone {
		t.Errorf("a dropped part went unnoticed: %+v", o)
	}
}
