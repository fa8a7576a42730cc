package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/record/audit"
	"ambit/internal/session/conversation"
	"ambit/internal/text/hint"
)

const maxPrompt = 16 << 20

var (
	errBackedOut = errors.New("cancelled") // of a menu or a field, which is no failure
	errQuit      = errors.New("quit")
	errDetach    = errors.New("detach")
)

// A turn is one input on its way. Its methods do the work, on a goroutine that is not the owner's.
type turn struct {
	*Local
	Turn
	input  Input
	work   func(*turn, context.Context) error
	check  func() error // if set, it can refuse the input when its turn has come
	result Ended

	// The rest belongs to the schedule.
	interrupt     context.CancelFunc
	interruptedBy Actor
	steerable     bool
	kept          bool   // it is in the history as a draft
	partID        string // by which a steer is known when it joins the conversation
}

func (in Input) isSetting() bool {
	return slices.Contains([]InputKind{UseAgent, UseModel, NextAgent, Attribute}, in.Kind)
}

func (in Input) isEmptyLine() bool {
	return in.Kind == Typed && strings.TrimSpace(in.Text+in.Piped) == "" && len(in.Images)+len(in.Uploads) == 0
}

// maySteer reports whether t is surely a prompt. It must not look at the disk, so a doubtful line waits.
func (t *turn) maySteer() bool {
	typedPrompt := t.input.Kind == Typed && !t.input.isEmptyLine() && !LooksLikeCommand(t.input.Text)
	return !t.input.Waits && (typedPrompt || t.input.Kind == Prompt)
}

func (t *turn) author() string { return t.nameOf(t.By) }

func (t *turn) carryOut(ctx context.Context) error {
	err := t.work(t, ctx)
	t.report()
	if err != nil && !errors.Is(err, errQuit) {
		return cmp.Or(ctx.Err(), err)
	}
	return err
}

func (t *turn) allowed() error {
	if t.check == nil {
		return nil
	}
	return t.check()
}

func (t *turn) perform(ctx context.Context) error {
	defer t.awaitPackageManagers(ctx)
	if err := t.allowed(); err != nil {
		return err
	}
	c, in := t.conversation(), t.input
	if c == nil && in.isSetting() {
		return hint.With(errors.New("the session is still starting"), "Try again in a moment.")
	}
	switch in.Kind {
	case Typed:
		return t.typed(ctx)
	case Prompt:
		return t.send(ctx)
	case BuiltIn:
		return t.builtIn(ctx, in.Name, in.Text)
	case Custom:
		return t.custom(ctx, in.Name, in.Text)
	case Shell:
		return t.shell(ctx, in.Text)
	case Limit:
		return c.Limit(ctx, in.Rules)
	case UseAgent:
		return c.SwitchAgent(ctx, in.Name)
	case UseModel:
		return c.SwitchModel(ctx, t.author(), in.Name)
	case NextAgent:
		return t.nextAgent(ctx)
	case Attribute:
		return t.attribute(ctx, in.Name, in.Origin, in.Text)
	case Draft:
		t.keepDraft(in.Text)
		return nil
	}
	return hint.Usage(fmt.Errorf("there is no kind of input %q", in.Kind))
}

func (t *turn) attribute(ctx context.Context, what, origin, input string) error {
	if what == audit.Prompted || what == audit.Commanded {
		t.worksFor.Store(new(t.author()))
	}
	return t.conversation().Attribute(ctx, t.author(), what, origin, input)
}

// claim puts t's author on record if the record names somebody else, as when a terminal goes on after Discord.
func (t *turn) claim(ctx context.Context, what string) error {
	if last := t.worksFor.Load(); last == nil || *last == t.author() {
		return nil
	}
	return t.attribute(ctx, what, "", "")
}

func (t *turn) typed(ctx context.Context) error {
	if t.input.isEmptyLine() {
		if c := t.conversation(); c.Waiting() || c.Unfinished() {
			return t.continueTurn(ctx)
		}
		return nil
	}
	t.rememberLine(ctx)
	line := strings.TrimSpace(t.input.Text)
	if rest, ok := strings.CutPrefix(line, "!"); ok && t.By.Via == Terminal {
		return t.shell(ctx, strings.TrimSpace(rest))
	}
	cmd, argument, err := t.parse(line)
	switch {
	case err != nil:
		return err
	case cmd == nil:
		return t.send(ctx)
	case cmd.Custom:
		name, _, _ := SplitCommand(line) // Its case can tell two commands apart.
		return t.custom(ctx, name, argument)
	}
	return t.builtIn(ctx, cmd.Name, argument)
}

// material returns everything in the input except its text.
func (t *turn) material() conversation.Prompt {
	in := t.input
	p := conversation.Prompt{Words: in.Words, Files: in.Files, Images: in.Images, Piped: in.Piped, Author: t.author()}
	for _, name := range in.Mentions {
		if t.conversation().Exists(name) {
			p.Mentions = append(p.Mentions, name)
		}
	}
	for _, upload := range in.Uploads {
		t.addUpload(&p, upload)
	}
	return p
}

func (t *turn) prompt() (conversation.Prompt, error) {
	p := t.material()
	p.Text = t.input.Text
	if t.input.Kind != Typed || t.By.Via != Terminal {
		return p, nil
	}
	if len(p.Text) > maxPrompt {
		err := fmt.Errorf("the prompt is over %d MB", maxPrompt>>20)
		return p, hint.With(err, "Save the text to a file, and name the file.")
	}
	p.Text = strings.Trim(strings.TrimRight(p.Text, " \t\r\n"), "\r\n") // a paste keeps its first line's indent
	files, more := mentions(p.Text, t.conversation().Exists)
	if more {
		t.say(Note{Tone: Warning, Text: fmt.Sprintf("Only the first %d files are attached.", maxMentions)})
	}
	p.Mentions = append(p.Mentions, files...)
	return p, nil
}

func (t *turn) send(ctx context.Context) error {
	p, err := t.prompt()
	if err != nil {
		return err
	}
	if err := t.conversation().Steer(ctx, p); err != nil {
		return err
	}
	return t.continueTurn(ctx)
}

// continueTurn has the model answer the prompts that it has been given, or finish a turn that was cut off.
func (t *turn) continueTurn(ctx context.Context) error {
	c := t.conversation()
	err := t.converse(ctx, c.Continue)
	if err != nil && t.By.Via == Terminal && c.Unfinished() {
		return hint.With(err, strings.TrimSpace(hint.Of(err)+"\nEnter tries again, and /model switches the model."))
	}
	return err
}

func (t *turn) custom(ctx context.Context, name, arguments string) error {
	c := t.conversation()
	def, err := c.Command(name)
	if err != nil {
		return err
	}
	p := t.material()
	p.Text = arguments
	return t.converse(ctx, func(ctx context.Context) (string, error) { return c.RunCommand(ctx, def, p) })
}

func (t *turn) shell(ctx context.Context, line string) error {
	if line == "" {
		return hint.With(errors.New("the ! has no command after it"), "Write it as in: !df -h")
	}
	if err := t.claim(ctx, audit.Commanded); err != nil {
		return err
	}
	author := t.signatureOf(t.By)
	if t.By.Guest { // A line with an author approves its own asks, which a guest may not do.
		author = ""
	}
	call, err := t.conversation().Shell(ctx, author, line)
	if err == nil {
		t.result.Call = &call
	}
	return err
}

func (t *turn) nextAgent(ctx context.Context) error {
	c := t.conversation()
	agents := c.Agents()
	if len(agents) == 0 {
		return nil
	}
	at := slices.IndexFunc(agents, func(def config.Agent) bool { return def.Name == c.Agent().Name })
	return c.SwitchAgent(ctx, agents[(at+1)%len(agents)].Name)
}
