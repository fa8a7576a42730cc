package sickhost

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func faultRounds(n int) int {
	if testing.Short() {
		return n / 5
	}
	return n
}

func TestFaultKilledAtRandomMoments(t *testing.T) {
	if !testkit.InOwnProcess(t, false) {
		return
	}
	h := newFaultHost(t)
	var after [choreSteps + 1]int
	kills, drafts := 0, 0
	for kills < faultRounds(200) {
		// A moment is a part of a step, as long as it lately took, so that a busy machine does not bunch them.
		marks := make(chan time.Time, 2*choreSteps)
		marks <- time.Now()
		h.Run("run", h.newChore(func(_ int, stream []byte) []byte { marks <- time.Now(); return stream }).name)
		marks <- time.Now()
		var spans []time.Duration
		for from := <-marks; len(marks) > 0; {
			to := <-marks
			spans, from = append(spans, to.Sub(from)), to
		}
		testkit.Must(t, os.RemoveAll(h.data)) // so that some kills meet a folder that is being made
		for range 10 {
			stage := h.random.IntN(len(spans))
			c, killed := h.kill(stage-1, time.Duration(h.random.Float64()*float64(spans[stage])))
			after[h.done(c, h.settled())]++
			if killed {
				kills++
			}
			// A kill in the middle of an edit leaves its other copy, which may be half written.
			left := h.drafts(c)
			if drafts += len(left); len(left) > 1 {
				t.Fatalf("%q are left", left)
			}
		}
		h.recovers("--continue")
	}
	t.Logf("%d kills; runs by errands done: %v; drafts left: %d", kills, after, drafts)
	if slices.Contains(after[:], 0) && !testing.Short() {
		t.Error("the kills missed a part of the run")
	}
}

// kill runs a chore, and kills ambit some time after the model has answered a step, or after the start for step -1.
func (h *faultHost) kill(step int, delay time.Duration) (c chore, killed bool) {
	reached, ended := make(chan struct{}), make(chan struct{})
	c = h.newChore(func(at int, stream []byte) []byte {
		if at == step {
			close(reached)
		}
		return stream
	})
	var stderr bytes.Buffer
	cmd := h.Command("run", c.name)
	cmd.Stderr = &stderr
	testkit.Must(h.t, cmd.Start())
	go func() { _ = cmd.Wait(); close(ended) }()
	if step < 0 {
		close(reached)
	}
	select {
	case <-reached:
		pause := unix.NsecToTimespec(int64(delay))
		_ = unix.Nanosleep(&pause, nil) // Go's timers round up to a millisecond
		_ = cmd.Process.Kill()
	case <-ended:
	}
	<-ended
	if cmd.ProcessState.ExitCode() > 0 {
		h.t.Fatalf("%s failed by itself:\n%s", c.name, &stderr)
	}
	return c, !cmd.ProcessState.Exited()
}

func TestFaultFullDataDisk(t *testing.T) {
	if testkit.InOwnProcess(t, true) {
		h := newFaultHost(t)
		h.fillsUp(h.data, 40)
	}
}

func TestFaultFullProjectDisk(t *testing.T) {
	if testkit.InOwnProcess(t, true) {
		h := newFaultHost(t)
		h.fillsUp(h.Path("chores"), 4)
	}
}

// fillsUp puts dir on a small disk, of which at most so many pages stay free from a random step of each run on.
func (h *faultHost) fillsUp(dir string, pages int) {
	testkit.Must(h.t, os.MkdirAll(dir, 0o700))
	defer func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }()
	for _, place := range []string{"/var/lib", "/run"} { // where root's state for undo goes from a full disk
		testkit.Must(h.t, unix.Mount("tmpfs", place, "tmpfs", 0, "size=64m,mode=755"))
	}
	var after [choreSteps + 1]int
	met := 0
	for range faultRounds(10) {
		testkit.Must(h.t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,mode=700"))
		for range 4 {
			step, free := h.random.IntN(choreSteps+2)-1, h.random.IntN(pages)*h.random.IntN(2)
			fill := func(at int, stream []byte) []byte {
				if at == step {
					h.fill(dir, free)
				}
				return stream
			}
			c := h.newChore(fill)
			fill(-1, nil)
			out := h.Run("run", c.name)
			if out.Code != 0 {
				h.t.Fatalf("full at step %d with %d pages free: %+v", step, free, out)
			}
			if strings.Contains(out.Stderr, "space") {
				met++
			}
			n := h.done(c, h.settled()) // while the disk is still full
			if after[n]++; n < choreSteps && (dir == h.data || !strings.Contains(out.Stderr, "space")) ||
				len(h.drafts(c)) > 0 {
				h.t.Fatalf("full at step %d with %d pages free: %d errands done, %q left: %+v", step, free, n,
					h.drafts(c), out)
			}
			testkit.Must(h.t, os.Remove(dir+"/filler"))
		}
		h.recovers()
		_ = os.Remove(h.data + "/sessions.db-shm") // as the last process to close the store may
		h.fill(dir, 0)
		if out := h.Run("export"); out.Code != 0 || !strings.Contains(out.Stdout, "Working.") {
			h.t.Fatalf("export from a full disk: %+v", out)
		}
		testkit.Must(h.t, unix.Unmount(dir, 0))
	}
	if h.t.Logf("runs by errands done: %v", after); met == 0 {
		h.t.Error("no run met the full disk")
	}
}

func (h *faultHost) fill(dir string, free int) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	size := max(int(disk.Bavail)-free, 0) * int(disk.Bsize)
	if err := errors.Join(err, os.WriteFile(dir+"/filler", make([]byte, size), 0o600)); err != nil &&
		!errors.Is(err, unix.ENOSPC) {
		h.t.Error(err)
	}
}

func TestFaultTwentyProcessesOnOneDataFolder(t *testing.T) {
	if !testkit.InOwnProcess(t, false) {
		return
	}
	h := newFaultHost(t)
	for round := 1; round <= 2; round++ { // the first races to create it
		chores := make([]chore, 20)
		for i := range chores {
			chores[i] = h.newChore(nil)
		}
		outcomes, allowed := h.atOnce(chores), h.settled()
		for i, c := range chores {
			if outcomes[i].Code != 0 || h.done(c, allowed) != choreSteps {
				t.Errorf("%s: %+v", c.name, outcomes[i])
			}
		}
		if n := strings.Count(h.Run("session", "list").Stdout, "ses_"); n != 20*round {
			t.Errorf("%d sessions are listed, want %d", n, 20*round)
		}
	}
	h.recovers("--continue")
}

func TestFaultStreamCutOrCorrupted(t *testing.T) {
	if !testkit.InOwnProcess(t, false) {
		return
	}
	h := newFaultHost(t)
	for range faultRounds(5) {
		chores := make([]chore, 12)
		for i := range chores {
			step, where, spoiled := h.random.IntN(choreSteps+1), h.random.Float64(), false
			chores[i] = h.newChore(func(at int, stream []byte) []byte {
				if at != step || spoiled {
					return stream
				}
				spoiled = true
				offset := int(where * float64(len(stream)))
				if i%2 == 0 {
					return stream[:offset]
				}
				if i%4 == 1 { // among the few bytes that frame an event
					offset = bytes.LastIndex(stream[:offset+min(6, len(stream)-offset)], []byte("data: ")) + offset%6
				}
				// JSON allows none of these anywhere. A letter changed to another is beyond any client to see.
				stream[offset] = "\x00\x1b\x08"[i%3]
				return stream
			})
		}
		outcomes, allowed := h.atOnce(chores), h.settled()
		for i, c := range chores {
			out, n := outcomes[i], h.done(c, allowed)
			if out.Code != 0 || n != choreSteps || len(h.drafts(c)) > 0 ||
				strings.Contains(out.Stdout+out.Stderr, "\x1b") {
				t.Errorf("%s: %d errands done: %+v", c.name, n, out)
			}
		}
	}
	h.recovers("--continue")
}
