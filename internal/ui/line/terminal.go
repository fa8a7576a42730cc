package line

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/text/printable"
)

// A Terminal puts questions to the person at the controlling terminal.
type Terminal struct {
	Person string
	tty    *os.File
	in     *bufio.Reader
	style  Style
	mu     sync.Mutex // one question at a time
}

// OpenTerminal returns nil if this process has no terminal, or runs in its background.
func OpenTerminal(getenv func(string) string) *Terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	tty := os.NewFile(uintptr(fd), "/dev/tty")
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || int(int32(group)) != unix.Getpgrp() {
		_ = tty.Close()
		return nil
	}
	return &Terminal{tty: tty, in: bufio.NewReader(tty), style: StyleFor(tty, getenv)}
}

// Close closes the terminal.
func (t *Terminal) Close() error { return t.tty.Close() }

// ReadLine shows prompt and waits for a line. At the end of input it returns gate.ErrNoAnswer.
func (t *Terminal) ReadLine(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(t.tty, prompt)
	_ = t.tty.SetReadDeadline(time.Time{})
	stop := context.AfterFunc(ctx, func() { _ = t.tty.SetReadDeadline(time.Now()) })
	defer stop()
	line, err := t.in.ReadString('\n')
	if err != nil {
		fmt.Fprintln(t.tty)
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		return "", gate.ErrNoAnswer
	}
	return strings.TrimRight(line, "\r\n"), nil
}

// show discards what was typed before, which must not answer the question that text puts.
func (t *Terminal) show(text string) error {
	t.in.Reset(t.tty)
	if err := discardInput(int(t.tty.Fd())); err != nil {
		return errors.Join(gate.ErrNoAnswer, err)
	}
	_, err := fmt.Fprint(t.tty, text)
	return err
}

// Approve implements gate.Asker.
func (t *Terminal) Approve(ctx context.Context, q gate.Question) (gate.Answer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.show(t.describe(q)); err != nil {
		return gate.Answer{}, err
	}
	choices := "y once, a always, n deny, or n and a reason"
	everything := slices.Contains(q.Choices, gate.Everything)
	if everything {
		choices = "y once, a always, e everything, n deny, or n and a reason"
	}
	for {
		line, err := t.ReadLine(ctx, t.style.Bold("Allow?")+" ["+choices+"] ")
		if err != nil {
			return gate.Answer{}, err
		}
		answer := gate.Answer{Person: t.Person}
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch word = strings.ToLower(strings.TrimRight(word, ",:.")); {
		case word == "n" || word == "no" || word == "d" || word == "deny":
			answer.Reason = strings.TrimSpace(rest)
		case rest != "":
			continue
		case word == "y" || word == "yes" || word == "o" || word == "once":
			answer.Choice = gate.Once
		case word == "a" || word == "always":
			answer.Choice = gate.Always
		case (word == "e" || word == "everything") && everything:
			answer.Choice = gate.Everything
		default:
			continue
		}
		return answer, nil
	}
}

func (t *Terminal) describe(q gate.Question) string {
	s, bar := t.style, t.style.Yellow("| ")
	if q.Guard() != "" {
		bar = s.Red("! ")
	}
	var b strings.Builder
	line := func(text string) { b.WriteString(bar + text + "\n") }
	line(s.Bold(printable.Line(q.Ask())) + s.Dim(" ("+printable.Line(q.Agent)+" agent)"))
	if guard := q.Guard(); guard != "" {
		line(s.Red("Guarded: this " + string(guard)))
	}
	for text := range strings.SplitSeq(printable.Exact(q.Title), "\n") {
		line("  " + s.Bold(text))
	}
	for text := range strings.Lines(printable.Exact(q.Diff)) {
		line("  " + s.diffLine(strings.TrimSuffix(text, "\n")))
	}
	for _, row := range q.Rows {
		line(s.Dim(q.Padded(row)) + printable.Line(row.Text))
	}
	return b.String()
}

// Interview implements tool.Interviewer.
func (t *Terminal) Interview(ctx context.Context, q tool.Query) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	if q.Plan != "" {
		b.WriteString(printable.Text(strings.TrimSpace(q.Plan)) + "\n\n")
	}
	b.WriteString(t.style.Bold(printable.Text(q.Question)) + "\n")
	for i, option := range q.Options {
		fmt.Fprintf(&b, "  %d. %s  %s\n", i+1, printable.Line(option.Label), t.style.Dim(printable.Line(option.Description)))
	}
	if err := t.show(b.String()); err != nil {
		return nil, err
	}
	prompt := "A number, or your own words: "
	if len(q.Options) == 0 {
		prompt = "Your answer: "
	} else if q.Multiple {
		prompt = "Numbers, or your own words: "
	}
	line, err := t.ReadLine(ctx, prompt)
	if line = strings.TrimSpace(line); err != nil || line == "" {
		return nil, err
	}
	var labels []string
	for field := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
		n, ok := option(field, len(q.Options))
		if !ok || len(labels) > 0 && !bool(q.Multiple) {
			return []string{line}, nil
		}
		labels = append(labels, q.Options[n].Label)
	}
	return labels, nil
}

func option(field string, count int) (index int, ok bool) {
	n, err := strconv.Atoi(field)
	return n - 1, err == nil && n >= 1 && n <= count
}

// Password implements gate.Asker.
func (t *Terminal) Password(ctx context.Context, title, prompt string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.in.Reset(t.tty)
	s, bar := t.style, t.style.Red("! ")
	lines := []string{s.Bold("This command asks for a password, which goes to it alone. Ctrl-D refuses.")}
	for line := range strings.SplitSeq(printable.Exact(title), "\n") {
		lines = append(lines, "  "+s.Bold(line))
	}
	lines = append(lines, strings.Split(printable.Text(cmp.Or(prompt, "Password:")), "\n")...)
	secret, err := ReadSecret(ctx, t.tty, t.tty, bar+strings.Join(lines, "\n"+bar)+" ")
	if err != nil {
		return "", cmp.Or(ctx.Err(), gate.ErrNoAnswer)
	}
	return secret, nil
}
