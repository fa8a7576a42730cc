package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// A command is a slash command.
type command struct {
	name, about string
	options     []discord.CommandOption
	inThread    bool // it needs a thread of the bridge's
	// run returns the reply, as Markdown.
	run     func(invocation) (string, error)
	suggest func(context.Context, *project) []discord.Choice
}

// An invocation is one use of a command, by someone who may prompt.
type invocation struct {
	*Bridge
	command command
	given   map[string]string // its options, by name
	who     state.Person
	channel string  // the mapped one
	t       *thread // nil outside the bridge's threads
}

func (b *Bridge) register(application discord.ID) (err error) {
	if application == "" {
		app, err := b.api.Application(b.ctx)
		if err != nil {
			return err
		}
		application = app.ID
	}
	var list []discord.Command
	for _, c := range commands() {
		list = append(list, discord.Command{Name: c.name, Description: c.about, Options: c.options})
	}
	if err := b.api.SetCommands(b.ctx, application, list); err != nil {
		return fmt.Errorf("registering the slash commands: %w", err)
	}
	return nil
}

func (b *Bridge) interact(i discord.Interaction) error {
	if i.Type == discord.ComponentUsed || i.Type == discord.ModalSent {
		return b.click(i)
	}
	channel := b.channelOf(i)
	if !b.mapped(channel) {
		return nil
	}
	all := commands()
	at := slices.IndexFunc(all, func(c command) bool { return c.name == i.Data.Name })
	who, mayPrompt := b.rights(i.User, i.Member.Roles)
	switch {
	case i.Type == discord.Autocomplete && (!mayPrompt || at < 0 || !all[at].completes(i.Data.Focused().Name)):
		return b.api.Suggest(b.ctx, i, nil)
	case i.Type == discord.Autocomplete:
		return b.api.Suggest(b.ctx, i, b.suggest(all[at], string(channel), i.Data.Focused().Text()))
	case !mayPrompt:
		return b.api.Reply(b.ctx, i, discord.Post{Content: notAllowed, Flags: discord.Ephemeral})
	case at < 0:
		return b.refuseForeign(i, errors.New("this ambit has no such command"))
	}
	given, err := all[at].read(i.Data.Options)
	if err != nil {
		return b.refuseForeign(i, err)
	}
	if err := b.api.DeferReply(b.ctx, i); err != nil {
		return err // Discord has told the person that the command failed, so it must not run.
	}
	t, err := b.thread(i.ChannelID)
	if err == nil && t == nil && all[at].inThread {
		err = hint.With(fmt.Errorf("/%s works in a session's thread", i.Data.Name), "Write in the channel to open one.")
	}
	var reply string
	if err == nil {
		reply, err = all[at].run(invocation{
			Bridge: b, command: all[at], given: given, who: who, channel: string(channel), t: t,
		})
	}
	if err != nil {
		reply = "⨯ " + b.plain(err.Error(), 2*maxTitle) + "\n" + b.plain(hint.Of(err), maxTitle)
	}
	_, err = b.api.EditReply(b.postingCtx, i, discord.Post{
		Content: discord.Clip(reply, discord.MaxContent), Flags: discord.NoPreviews,
	})
	return err
}

func (c command) option(name string) (discord.CommandOption, bool) {
	i := slices.IndexFunc(c.options, func(o discord.CommandOption) bool { return o.Name == name })
	if i < 0 {
		return discord.CommandOption{}, false
	}
	return c.options[i], true
}

func (c command) completes(name string) bool {
	option, _ := c.option(name)
	return option.Autocomplete
}

// read takes the options by name. Another program may have registered a command of the same name for this bot, and
// an option of that one must not be dropped: it may be a restriction.
func (c command) read(arguments []discord.Argument) (map[string]string, error) {
	given := map[string]string{}
	for _, a := range arguments {
		if option, known := c.option(a.Name); !known || option.Type != a.Type {
			return nil, fmt.Errorf("/%s has no such option: %s", c.name, a.Name)
		}
		given[a.Name] = strings.TrimSpace(a.Text())
	}
	for _, option := range c.options {
		if _, there := given[option.Name]; option.Required && !there {
			return nil, fmt.Errorf("/%s needs the option %s", c.name, option.Name)
		}
	}
	return given, nil
}

// refuseForeign answers a command that the bridge did not register.
func (b *Bridge) refuseForeign(i discord.Interaction, why error) error {
	return b.api.Reply(b.ctx, i, discord.Post{
		Content: "⨯ Nothing was done, as " + b.plain(why.Error(), maxTitle) + ".\n" +
			"The command may be left over from Kimaki. Run `ambit discord setup` on the host to remove those.",
		Flags: discord.Ephemeral,
	})
}

func (b *Bridge) plain(text string, limit int) string {
	text, _ = b.redactor.Text(text)
	return discord.Escape(discord.Clip(printable.Line(strings.ReplaceAll(text, "\n", " ")), limit))
}

func (b *Bridge) suggest(c command, channel, typed string) []discord.Choice {
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Second)
	defer cancel()
	p, err := b.acquire(ctx, channel)
	if err != nil {
		return nil
	}
	defer b.projects.release(p)
	choices := c.suggest(ctx, p)
	for i := range choices {
		choices[i].Name = cmp.Or(b.title(choices[i].Name), choices[i].Value)
	}
	return slices.DeleteFunc(choices, func(c discord.Choice) bool {
		return !strings.Contains(strings.ToLower(c.Name+" "+c.Value), strings.ToLower(typed))
	})
}

// after runs work in the thread once the jobs before it are done.
func (in invocation) after(doing string, work func(context.Context) error) (string, error) {
	confirmed := func(ctx context.Context) error {
		now, err := in.t.confirmPrompter(in.who)
		if err != nil {
			return err
		}
		if in.who.Approver && !now.Approver {
			// The work would approve asks in the name of someone who may no longer approve.
			return fmt.Errorf("what %s had queued is dropped, as they may no longer approve", now.Name)
		}
		return work(ctx)
	}
	if in.t.enqueue(&job{do: confirmed}) > 0 {
		return doing + " once the work before it is done.", nil
	}
	return doing + ".", nil
}

// whenIdle is like after, but refuses while a turn runs. It is for work whose meaning would change by waiting.
func (in invocation) whenIdle(doing string, work func(context.Context) error) (string, error) {
	if in.t.conversing() {
		return "", hint.With(errors.New("a turn is running"), "Wait for its end, or stop it with /abort.")
	}
	return in.after(doing, work)
}

// prompt queues text in t, durably unless prompts are to stay off the disk.
func (in invocation) prompt(t *thread, text string) (ahead int, err error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, errors.New("the prompt is empty")
	}
	j := &job{Job: state.Job{Thread: string(t.id), Channel: string(t.id), Author: in.who}}
	if j.request.Prompt = text; !in.offDisk {
		j.Text = text
	}
	if err := in.db.AddJob(&j.Job); err != nil {
		return 0, err
	}
	return t.enqueue(j), nil
}

// newThread opens a thread in the channel, on a message that says who wanted it.
func (in invocation) newThread(row state.Thread, name string) (*thread, error) {
	row.Channel = in.channel
	m, err := in.api.Send(in.ctx, discord.ID(in.channel), discord.Post{
		Content: mention(in.who) + ": " + in.plain(name, maxTitle), Flags: quiet,
	})
	if err != nil {
		return nil, err
	}
	t, err := in.openThread(row, m.ID, name)
	if err == nil {
		in.addMember(t.id, discord.ID(in.who.ID))
	}
	return t, err
}

func link(t *thread) string { return "<#" + string(t.id) + ">" }
