package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/sudoers"
)

const (
	// listingLife bounds how long a change to sudoers goes unseen if it shows in no file that this user can look at.
	listingLife    = 5 * time.Minute
	maxListingSize = 4 << 20
)

// ErrSudoNeedsPassword says that sudo will tell what it grants only once a password has been typed.
var ErrSudoNeedsPassword = errors.New("sudo needs a password to say what it grants")

// A sudoMemory is the last answer to `sudo -ll`.
type sudoMemory struct {
	mu      sync.Mutex
	listing sudoers.Listing
	err     error
	at      time.Time
	stamp   string
}

// Sudoers returns what sudo grants this user, with no prompt. It fails with ErrSudoNeedsPassword if that cannot be
// told yet. sudo logs such a try, so call it only when sudo is about to be needed. The answer is remembered.
func (r *Runner) Sudoers(ctx context.Context, m Monitor) (sudoers.Listing, error) {
	if listing, known, err := r.sudo.recall(); known {
		return listing, err
	}
	var complaint strings.Builder
	errorPipe, done, err := pipeTo(&complaint)
	if err != nil {
		return sudoers.Listing{}, err
	}
	stamp := sudoersStamp()
	listing, code, err := r.askSudo(ctx, []string{"-n"}, [3]*os.File{2: errorPipe}, m)
	if done(); err != nil || code == 0 {
		return listing, err
	}
	if text := complaint.String(); strings.Contains(text, "password") || strings.Contains(text, "authentication") {
		err = ErrSudoNeedsPassword
	}
	r.sudo.remember(listing, err, stamp)
	return listing, err
}

// AskSudoers is Sudoers for a caller who has been allowed to run sudo. It lets sudo ask m for a password.
// If sudo then refuses, the listing grants nothing.
// Asking here keeps a failed attempt out of sudo's log. With timestamp_timeout=0, the password is typed twice.
func (r *Runner) AskSudoers(ctx context.Context, m Monitor) (sudoers.Listing, error) {
	if listing, known, err := r.sudo.recall(); known && err == nil {
		return listing, nil
	}
	listing, _, err := r.askSudo(ctx, nil, [3]*os.File{}, m)
	return listing, err
}

// askSudo runs `sudo -ll` with further options, and remembers the listing if it exits with 0.
func (r *Runner) askSudo(
	ctx context.Context, options []string, stdio [3]*os.File, m Monitor,
) (listing sudoers.Listing, code int, err error) {
	program := systemProgram("sudo")
	if program == "" {
		return listing, 1, nil
	}
	var text strings.Builder
	var done func()
	if stdio[1], done, err = pipeTo(&text); err != nil {
		return listing, 1, err
	}
	stamp := sudoersStamp()
	p, tty, err := r.startOnTerminal(Command{
		Argv: slices.Concat([]string{program, "-ll"}, options), Dir: "/", Env: []string{"LC_ALL=C"}, Stdio: stdio,
	}, m)
	if err == nil {
		defer context.AfterFunc(ctx, p.Stop)()
		code, err = p.Wait()
		p.Stop()
		<-tty.done // so that the next sudo gets the same terminal, and with it the password
	}
	done()
	// A listing that was cut short may lack an exception.
	if err = errors.Join(err, ctx.Err()); err == nil && code == 0 && text.Len() < maxListingSize {
		listing = sudoers.Parse(text.String())
		r.sudo.remember(listing, nil, stamp)
	}
	return listing, code, err
}

// pipeTo returns a pipe that leads to w. The function done closes it, and waits for the rest of its text.
func pipeTo(w io.Writer) (pipe *os.File, done func(), err error) {
	reader, pipe, err := os.Pipe()
	if err != nil {
		return nil, nil, explainShortage(err)
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		defer reader.Close()
		_, _ = io.CopyN(w, reader, maxListingSize)
	})
	return pipe, func() {
		_ = pipe.Close()
		reading.Wait()
	}, nil
}

func (s *sudoMemory) recall() (listing sudoers.Listing, known bool, err error) {
	stamp := sudoersStamp()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listing, s.stamp == stamp && time.Since(s.at) < listingLife, s.err
}

func (s *sudoMemory) remember(listing sudoers.Listing, err error, stamp string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listing, s.err, s.at, s.stamp = listing, err, time.Now(), stamp
}

// sudoersStamp changes when sudoers does, as far as this user can see.
func sudoersStamp() string {
	const folder = "/etc/sudoers.d/"
	files := []string{"/etc/sudoers", folder}
	for _, name := range namesIn(folder) {
		files = append(files, folder+name)
	}
	var stamp strings.Builder
	for _, name := range files {
		var stat unix.Stat_t
		_ = unix.Stat(name, &stat) // A file that is missing has a stamp too.
		fmt.Fprintln(&stamp, stat.Ino, stat.Size, stat.Ctim)
	}
	return stamp.String()
}
