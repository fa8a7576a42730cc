package line

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/session"
	"ambit/internal/session/question"
	"ambit/internal/session/remote"
	"ambit/internal/text/printable"
)

// A Terminal puts questions to the person at the controlling terminal.
type Terminal struct {
	Person string // who answers, where no session names them
	tty    *os.File
	in     *bufio.Reader
	style  Style
	busy   chan struct{} // holds a token while a question is up

	detaches bool // "/detach" is no answer, but a command
	hungUp   atomic.Bool
	dropLine atomic.Bool // the next line is the rest of a secret that is no longer asked for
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
	return &Terminal{tty: tty, in: bufio.NewReader(tty), style: StyleFor(tty, getenv), busy: make(chan struct{}, 1)}
}

// Close closes the terminal.
func (t *Terminal) Close() error { return t.tty.Close() }

// ReadLine shows prompt and waits for a line. At the end of input it returns question.ErrNoAnswer.
func (t *Terminal) ReadLine(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(t.tty, prompt)
	defer t.endReadsWith(ctx)()
	line, err := t.in.ReadString('\n')
	if err != nil {
		fmt.Fprintln(t.tty)
		return "", t.noLine(ctx, err)
	}
	if t.detaches && session.IsDetach(line) {
		return "", remote.ErrDetached
	}
	if t.dropLine.Swap(false) {
		return t.ReadLine(ctx, prompt)
	}
	return strings.TrimRight(line, "\r\n"), nil
}

// peekLine waits for a line, and leaves it to be read.
func (t *Terminal) peekLine(ctx context.Context) (string, error) {
	defer t.endReadsWith(ctx)()
	if _, err := t.in.Peek(1); err != nil {
		return "", t.noLine(ctx, err)
	}
	line, err := t.in.Peek(t.in.Buffered())
	return string(line), err
}

// endReadsWith makes a read fail when ctx ends. Once release has returned, ctx can no longer affect a later read.
func (t *Terminal) endReadsWith(ctx context.Context) (release func()) {
	_ = t.tty.SetReadDeadline(time.Time{})
	set := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = t.tty.SetReadDeadline(time.Now())
		close(set)
	})
	return func() {
		if !stop() {
			<-set
		}
	}
}

// noLine returns the error for a read that has failed with err.
func (t *Terminal) noLine(ctx context.Context, err error) error {
	if errors.As(err, new(halfTypedError)) {
		t.dropLine.Store(true)
		fmt.Fprintln(t.tty, "That is no longer asked. Press Enter: the rest of this line is dropped.")
	}
	if errors.Is(err, unix.EIO) {
		t.hungUp.Store(true)
	}
	return cmp.Or(ctx.Err(), question.ErrNoAnswer)
}

// gone tells a hang-up from Ctrl-D, both of which end the input.
func (t *Terminal) gone() bool {
	_, err := unix.IoctlGetTermios(int(t.tty.Fd()), getTermios)
	return err != nil || t.hungUp.Load()
}

// show prints the question in text. It discards what was typed before, which must not be taken for the answer.
func (t *Terminal) show(text string) error {
	t.in.Reset(t.tty)
	if err := discardInput(int(t.tty.Fd())); err != nil {
		return errors.Join(question.ErrNoAnswer, err)
	}
	_, err := fmt.Fprint(t.tty, text)
	return err
}

// Ask is a question.Asker for approvals, passwords and the model's questions. It puts one at a time.
func (t *Terminal) Ask(ctx context.Context, q question.Question) (question.Answer, error) {
	select {
	case t.busy <- struct{}{}:
		defer func() { <-t.busy }()
	case <-ctx.Done():
		return question.Answer{}, ctx.Err()
	}
	ask, known := map[question.Kind]question.Asker{
		question.Approval: t.approve, question.Interview: t.interview, question.Password: t.password,
	}[q.Kind]
	if !known {
		return question.Answer{}, question.ErrNoAnswer
	}
	a, err := ask(ctx, q)
	a.By = t.Person
	return a, err
}

func (t *Terminal) approve(ctx context.Context, q question.Question) (question.Answer, error) {
	parts := cutInParts(t.describe(q), t.columns())
	for i, part := range parts {
		if err := t.show(part); err != nil {
			return question.Answer{}, err
		}
		if i == len(parts)-1 {
			break
		}
		progress := t.style.Bold(fmt.Sprintf("That was part %d of %d.", i+1, len(parts)))
		line, err := t.ReadLine(ctx, progress+" [Enter shows more, n deny, or n and a reason] ")
		if err != nil {
			return question.Answer{}, err
		}
		if word, rest := firstWord(line); isNo(word) {
			return denial(q, rest), nil
		}
	}
	choices := "y once, a always, n deny, or n and a reason"
	everything := q.Offers(question.Everything)
	if everything {
		choices = "y once, a always, e everything, n deny, or n and a reason"
	}
	for {
		line, err := t.ReadLine(ctx, t.style.Bold("Allow?")+" ["+choices+"] ")
		if err != nil {
			return question.Answer{}, err
		}
		var answer question.Answer
		switch word, rest := firstWord(line); {
		case isNo(word):
			answer = denial(q, rest)
		case rest != "":
			continue
		case word == "y" || word == "yes" || word == "o" || word == "once":
			answer = q.Choose(question.Once)
		case word == "a" || word == "always":
			answer = q.Choose(question.Always)
		case (word == "e" || word == "everything") && everything:
			answer = q.Choose(question.Everything)
		default:
			continue
		}
		return answer, nil
	}
}

func firstWord(line string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimSpace(line), " ")
	return strings.ToLower(strings.TrimRight(word, ",:.")), strings.TrimSpace(rest)
}

func isNo(word string) bool { return word == "n" || word == "no" || word == "d" || word == "deny" }

func denial(q question.Question, reason string) question.Answer {
	answer := q.Choose(question.Deny)
	answer.Text = reason
	return answer
}

func (t *Terminal) describe(q question.Question) string {
	s, bar := t.style, t.style.Yellow("| ")
	if q.Guard != "" {
		bar = s.Red("! ")
	}
	var b strings.Builder
	line := func(text string) { b.WriteString(bar + text + "\n") }
	line(s.Bold(printable.Line(q.Title)) + s.Dim(" ("+printable.Line(q.Agent)+" agent)"))
	if q.Guard != "" {
		line(s.Red("Guarded: this " + q.Guard))
	}
	for text := range strings.SplitSeq(printable.Exact(q.Subject), "\n") {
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

func (t *Terminal) interview(ctx context.Context, q question.Question) (a question.Answer, err error) {
	var b strings.Builder
	if q.Document != "" {
		b.WriteString(printable.Text(strings.TrimSpace(q.Document)) + "\n\n")
	}
	b.WriteString(t.style.Bold(printable.Text(q.Title)) + "\n")
	for i, option := range q.Options {
		fmt.Fprintf(&b, "  %d. %s  %s\n", i+1, printable.Line(option.Label), t.style.Dim(printable.Line(option.Detail)))
	}
	if err := t.show(b.String()); err != nil {
		return a, err
	}
	prompt := "A number, or your own words: "
	if len(q.Options) == 0 {
		prompt = "Your answer: "
	} else if q.Multiple {
		prompt = "Numbers, or your own words: "
	}
	line, err := t.ReadLine(ctx, prompt)
	if line = strings.TrimSpace(line); err != nil || line == "" {
		return a, err
	}
	for field := range strings.FieldsSeq(strings.ReplaceAll(line, ",", " ")) {
		n, ok := option(field, len(q.Options))
		if !ok || len(a.Picked) > 0 && !q.Multiple {
			return question.Answer{Text: line}, nil
		}
		a.Picked = append(a.Picked, n)
	}
	return a, nil
}

func option(field string, count int) (index int, ok bool) {
	n, err := strconv.Atoi(field)
	return n - 1, err == nil && n >= 1 && n <= count
}

func (t *Terminal) password(ctx context.Context, q question.Question) (question.Answer, error) {
	t.dropLine.Store(false) // What is typed here is unseen too, and goes only to the command.
	t.in.Reset(t.tty)
	s, bar := t.style, t.style.Red("! ")
	lines := []string{s.Bold("This command asks for a password, which goes to it alone. Ctrl-D refuses.")}
	for line := range strings.SplitSeq(printable.Exact(q.Subject), "\n") {
		lines = append(lines, "  "+s.Bold(line))
	}
	lines = append(lines, strings.Split(printable.Text(cmp.Or(q.Title, "Password:")), "\n")...)
	secret, err := ReadSecret(ctx, t.tty, t.tty, bar+strings.Join(lines, "\n"+bar)+" ")
	if err != nil {
		return question.Answer{}, t.noLine(ctx, err)
	}
	return question.Answer{Text: secret}, nil
}
