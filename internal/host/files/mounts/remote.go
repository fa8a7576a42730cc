package mounts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A system call on a mount whose server has gone does not return, and cannot be cancelled. So such a call runs on a
// goroutine that can be abandoned. On FUSE, a waiting thread even keeps its process from ending, so a separate process
// checks the mount first.

const (
	answerTime = 3 * time.Second  // A mount has this long to show that it is alive.
	callTime   = 10 * time.Second // One system call on a live mount may take this long.
	trustTime  = time.Second      // After an answer, a mount counts as alive for this long.
	restTime   = 30 * time.Second // After a call hangs, no other is tried for this long.
)

// An UnresponsiveError says that a mount does not answer.
type UnresponsiveError struct{ Point, Type string }

func (e *UnresponsiveError) Error() string {
	return fmt.Sprintf("the %s mount at %s does not answer", e.Type, e.Point)
}

// isRemote reports whether a type of file system depends on a server or a daemon.
func isRemote(fsType string) bool {
	family, _, _ := strings.Cut(fsType, ".")
	return slices.Contains([]string{
		"nfs", "nfs4", "cifs", "smb3", "fuse", "fuseblk", "virtiofs", "9p", "ceph", "afs", "lustre", "gpfs", "beegfs",
		"gfs2", "ocfs2", "vboxsf", "autofs",
	}, family)
}

// A server is what is known of the health of one file system, wherever it is mounted.
type server struct {
	ask func(point string) // returns when the mount has answered

	mu       sync.Mutex
	answered time.Time
	probe    *probe // the one that is running, if any
	hanging  int    // calls that were given up and have not returned
	gaveUp   time.Time
	failed   time.Time // when a caller was last told that it is silent
}

type probe struct {
	deadline time.Time
	answered chan struct{}
}

// A Remote is a mount that can stop answering. Nil stands for a local one, on which calls are simply made.
type Remote struct {
	point, fsType string
	*server
}

// Remotes are the remote mounts at one moment, by mount point.
type Remotes map[string]*Remote

// Of returns the innermost remote mount on the way to the real path name, or nil.
func (all Remotes) Of(name string) (found *Remote) {
	if len(all) == 0 {
		return nil
	}
	for point := range prefixes(name) {
		if r := all[point]; r != nil {
			found = r
		}
	}
	return found
}

// Of is CurrentRemotes().Of.
func Of(name string) *Remote { return CurrentRemotes().Of(name) }

// AskBeneath asks all the mounts beneath dir at once, so that the waits for several dead ones do not add up.
func (all Remotes) AskBeneath(dir string) {
	for point, r := range all {
		if strings.HasPrefix(point, strings.TrimSuffix(dir, "/")+"/") {
			r.startProbe()
		}
	}
}

// startProbe checks in the background whether the mount answers. It returns the probe that is running, or nil if none
// is needed.
func (r *Remote) startProbe() *probe {
	r.mu.Lock()
	defer r.mu.Unlock()
	// An automounter is never probed, because that would make it mount.
	if r.probe != nil || r.fsType == "autofs" || time.Since(r.answered) < trustTime {
		return r.probe
	}
	q := &probe{time.Now().Add(answerTime), make(chan struct{})}
	r.probe = q
	go func() {
		r.ask(r.point)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.probe, r.answered = nil, time.Now()
		close(q.answered)
	}()
	return q
}

// Check returns an *UnresponsiveError unless the mount answers. Only the first caller waits for a dead mount.
func (r *Remote) Check() error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	resting := r.hanging > 0 && time.Since(r.gaveUp) < restTime
	r.mu.Unlock()
	if resting {
		return r.unresponsive()
	}
	q := r.startProbe()
	if q == nil {
		return nil
	}
	select {
	case <-q.answered:
		return nil
	case <-time.After(time.Until(q.deadline)):
		return r.unresponsive()
	}
}

func (r *Remote) unresponsive() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = time.Now()
	return &UnresponsiveError{r.point, r.fsType}
}

// JustFailed reports whether a call failed a moment ago because the mount did not answer. What the caller has just
// learnt about files there may then be wrong.
func (r *Remote) JustFailed() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.failed) < trustTime
}

// Call returns the result of call, or an *UnresponsiveError if r does not answer. In that case call may still be
// running, so it must change nothing that the caller can see. If it succeeds later, its result goes to discard, which
// may be nil.
func Call[T any](r *Remote, call func() (T, error), discard func(T)) (T, error) {
	if r == nil {
		return call()
	}
	return await(context.Background(), r, callTime, call, discard)
}

// RunJob is Call for a job of many system calls, which may take as long as limit. It gives up when ctx ends, too.
func RunJob(ctx context.Context, r *Remote, limit time.Duration, job func() error) error {
	if r == nil {
		return job()
	}
	_, err := await(ctx, r, limit, func() (struct{}, error) { return struct{}{}, job() }, nil)
	return err
}

func await[T any](
	ctx context.Context, r *Remote, limit time.Duration, call func() (T, error), discard func(T),
) (T, error) {
	var none, result T
	if err := r.Check(); err != nil {
		return none, err
	}
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, failure = call()
	}()
	err := r.wait(ctx, done, time.Now().Add(limit))
	if err == nil {
		return result, failure
	}
	go func() {
		<-done
		if failure == nil && discard != nil {
			discard(result)
		}
	}()
	return none, err
}

// wait lets a slow call go on for as long as the mount shows that it is alive.
func (r *Remote) wait(ctx context.Context, done <-chan struct{}, deadline time.Time) error {
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(trustTime):
		}
		if q := r.startProbe(); time.Now().After(deadline) || q != nil && time.Now().After(q.deadline) {
			r.abandon(done)
			return r.unresponsive()
		}
	}
}

// abandon counts a call as hanging until done is closed.
func (s *server) abandon(done <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hanging++
	s.gaveUp = time.Now()
	go func() {
		<-done
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hanging--
	}()
}

// Release makes a call that must not be left out, such as a close. It waits for it only while the mount answers.
func (r *Remote) Release(call func()) {
	if r == nil {
		call()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	if !r.JustFailed() {
		_ = r.wait(context.Background(), done, time.Now().Add(callTime)) // The next call reports the silence.
	}
}

// Interruptible returns the result of look, or abandons it when ctx ends. So look must change nothing.
func Interruptible[T any](ctx context.Context, look func() (T, error)) (T, error) {
	var none, result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = look()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
