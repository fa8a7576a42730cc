package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/agent/transcript"
	"ambit/internal/text/hint"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv("STORE_WRITER"); dir != "" {
		fmt.Println(writeUntilKilled(dir, os.Args[1], os.Args[2] == "true"))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// writeUntilKilled saves a message for each byte of its input, and acknowledges each with a line.
func writeUntilKilled(dir, id string, networked bool) error {
	ctx, in := context.Background(), bufio.NewReader(os.Stdin)
	if _, err := in.Peek(1); err != nil {
		return err
	}
	s, err := open(ctx, dir, func(string) bool { return networked })
	if err != nil {
		return err
	}
	if _, err := s.Claim(id); err != nil {
		return err
	}
	err = s.SaveSession(ctx, transcript.Session{ID: id})
	for i := 0; err == nil; i++ {
		if _, err = in.ReadByte(); err != nil {
			break
		}
		if err = s.SaveMessage(ctx, id, say(fmt.Sprint(i), strings.Repeat("x", 3000))); err == nil {
			fmt.Println("saved")
		}
	}
	return err
}

type writer struct {
	*exec.Cmd
	id  string
	in  io.Writer
	out *bufio.Scanner
}

func startWriter(t *testing.T, dir, id string, networked bool) writer {
	cmd := exec.CommandContext(t.Context(), os.Args[0], id, fmt.Sprint(networked))
	cmd.Env = append(os.Environ(), "STORE_WRITER="+dir)
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	return writer{cmd, id, in, bufio.NewScanner(out)}
}

func (w writer) order(t *testing.T, messages int) {
	_, err := w.in.Write(make([]byte, messages))
	check(t, err)
}

func (w writer) await(t *testing.T, messages int) {
	for range messages {
		if w.out.Scan(); w.out.Text() != "saved" {
			t.Fatalf("writer %s: %q", w.id, w.out.Text())
		}
	}
}

func TestRacingProcessesKilledMidWrite(t *testing.T) {
	for _, networked := range []bool{false, true} {
		t.Run(fmt.Sprint("networked=", networked), func(t *testing.T) {
			const acknowledged = 5
			dir := t.TempDir() + "/new/data"
			var writers []writer
			for i := range 20 {
				writers = append(writers, startWriter(t, dir, fmt.Sprint("s", i), networked))
			}
			for _, w := range writers {
				w.order(t, acknowledged)
			}
			for _, w := range writers {
				w.await(t, acknowledged)
			}
			s := openAt(t, dir)
			for _, w := range writers {
				_, err := s.Claim(w.id)
				if busy, ok := errors.AsType[*BusyError](err); !ok || busy.PID != w.Process.Pid || hint.Of(err) == "" {
					t.Errorf("claiming the session of process %d: %v", w.Process.Pid, err)
				}
				w.order(t, 1000)
				w.await(t, 1)
				check(t, w.Process.Kill())
				_ = w.Wait() // killed
			}
			check(t, s.Close())

			s = openAt(t, dir)
			integrity, err := collect(t.Context(), s, scanOne[string], "PRAGMA integrity_check")
			check(t, err)
			equal(t, integrity, []string{"ok"})
			for _, w := range writers {
				release, err := s.Claim(w.id)
				check(t, err)
				release()
				if messages, err := s.Messages(t.Context(), w.id); len(messages) <= acknowledged {
					t.Errorf("%s has %d messages: %v", w.id, len(messages), err)
				}
			}
		})
	}
}
