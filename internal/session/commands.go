package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/text"
	"ambit/internal/text/hint"
)

// A command is an entry of the table of slash commands.
type command struct {
	name     string
	argument string // as /help shows it; "" if it takes none
	summary  string
	aliases  []string // its names in other agents
	anytime  bool     // it may run during a turn
	run      func(c *Console, ctx context.Context, argument string) error
}

func commands() []command {
	return []command{
		{name: "help", summary: "list the commands and keys", aliases: []string{"?"}, anytime: true, run: (*Console).help},
		{name: "new", summary: "start a new session", aliases: []string{"clear"}, run: (*Console).newSession},
		{name: "sessions", argument: "[id]", summary: "go back to an earlier session", aliases: []string{"resume", "continue"}, run: (*Console).pickSession},
		{name: "model", argument: "[name]", summary: "switch the model, pull one or add a server", aliases: []string{"models"}, run: (*Console).pickModel},
		{name: "agent", argument: "[name]", summary: "switch the agent", aliases: []string{"agents"}, run: (*Console).pickAgent},
		{name: "compact", summary: "summarise the conversation to make room", aliases: []string{"summarize"}, run: (*Console).compact},
		{name: "cost", summary: "show this session's tokens and cost, subagents included", aliases: []string{"usage"}, anytime: true, run: (*Console).cost},
		{name: "undo", summary: "restore the files that the last turn edited", run: (*Console).undo},
		{name: "redo", summary: "reverse the last /undo", run: (*Console).redo},
		{name: "diff", summary: "show this session's net change to files", run: (*Console).diff},
		{name: "export", argument: "[file]", summary: "write the session to a Markdown file", run: (*Console).export},
		{name: "share", argument: "[expiry]", summary: "share the session by a link, through your team's hub", run: (*Console).share},
		{name: "unshare", summary: "revoke the link", run: (*Console).unshare},
		{name: "permissions", summary: "list rules and grants; revoke or save a grant", run: (*Console).permissions},
		{name: "mcp", summary: "show how the MCP servers stand", aliases: []string{"mcps"}, run: (*Console).mcp},
		{name: "copy", summary: "copy the last answer to your clipboard", run: (*Console).copyAnswer},
		{name: "quit", summary: "leave; ambit -c comes back", aliases: []string{"exit", "q"}, anytime: true, run: func(*Console, context.Context, string) error { return ErrQuit }},
	}
}

// parse returns the command that line names, or nil for a prompt, which may begin with a path.
func (c *Console) parse(line string) (cmd *command, argument string, err error) {
	word := line
	if i := strings.IndexFunc(line, unicode.IsSpace); i >= 0 {
		word, argument = line[:i], strings.TrimSpace(line[i:])
	}
	name, ok := strings.CutPrefix(strings.ToLower(word), "/")
	if !ok {
		return nil, "", nil
	}
	if line == "/" {
		name = "help"
	}
	for i := range c.commands {
		if cmd = &c.commands[i]; !cmd.answersTo(name) {
			continue
		}
		if cmd.argument == "" && argument != "" {
			return nil, "", hint.Withf(fmt.Errorf("/%s takes nothing after it", cmd.name), "Send /%s by itself. To say this to the model, begin with another word.", cmd.name)
		}
		return cmd, argument, nil
	}
	wordy := name != "" && len(name) <= 40 && !strings.ContainsFunc(name, func(r rune) bool { return r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if !wordy || c.session().Exists(word) {
		return nil, "", nil
	}
	err = fmt.Errorf("there is no command %s", word)
	if guess := c.likely(name); guess != "" {
		return nil, "", hint.Withf(err, "Did you mean /%s? /help lists them all.", guess)
	}
	if argument != "" { // "/data is gone"
		return nil, "", nil
	}
	return nil, "", hint.With(err, "/help lists the commands.")
}

// likely is the command of which name is the start or a near miss, or "".
func (c *Console) likely(name string) string {
	var names []string
	for _, cmd := range c.commands {
		names = append(names, cmd.name)
	}
	return text.Nearest(name, names, text.Loose)
}

func (c *Console) help(context.Context, string) error {
	note := Note{Title: "Commands"}
	for _, cmd := range c.commands {
		note.Rows = append(note.Rows, [2]string{strings.TrimSpace("/" + cmd.name + " " + cmd.argument), cmd.summary})
	}
	note.Rows = append(note.Rows, [2]string{"!command", "run it under the policy; the model sees the result"}, [2]string{"@file", "attach a file to the prompt"})
	c.ui.Say(note)
	for _, name := range c.shadowed {
		c.ui.Say(Note{Tone: Warning, Text: "The custom command /" + name + " has a built-in command's name. Rename it to use it here."})
	}
	keys := [][2]string{
		{"Enter", "send; during a turn, steer its next step"},
		{"Alt-Enter, Ctrl-J", "new line; so does a trailing backslash"},
		{"Tab", "complete, or switch agent"},
		{"Up, Ctrl-R", "go through the history, or search it"},
		{"Ctrl-G", "write the prompt in $EDITOR"},
		{"Ctrl-O", "expand tool output"},
		{"Ctrl-T", "show or hide reasoning"},
		{"Esc", "interrupt"},
		{"Ctrl-C", "clear the line; twice, quit"},
	}
	if own, ok := c.ui.(interface{ Keys() [][2]string }); ok { // a UI with fewer keys
		keys = own.Keys()
	}
	c.ui.Say(Note{Title: "Keys", Rows: keys})
	return nil
}

func (c *Console) pickAgent(ctx context.Context, name string) error {
	s := c.session()
	menu := Menu{Title: "Agents"}
	var names []string
	for i, def := range s.Agents() {
		if def.Name == s.Agent().Name {
			menu.Selected = i
		}
		names, menu.Items = append(names, def.Name), append(menu.Items, Item{def.Name, def.Description})
	}
	if name == "" && len(names) > 0 {
		choice, err := c.ui.Choose(ctx, menu)
		if err != nil {
			return err
		}
		name = names[choice]
	}
	if !slices.Contains(names, name) {
		return hint.Withf(fmt.Errorf("there is no primary agent %q", name), "The choices are: %s.", strings.Join(names, ", "))
	}
	if err := s.SwitchAgent(ctx, name); err != nil {
		return err
	}
	c.ui.Say(Note{Tone: Good, Text: "The agent is now " + name + "."})
	return nil
}

func (c *Console) compact(ctx context.Context, _ string) error {
	s := c.session()
	before := s.Used()
	if err := s.Compact(ctx); err != nil {
		return err
	}
	c.ui.Say(Note{Tone: Good, Text: fmt.Sprintf("Compacted from about %d tokens to %d. The saved session keeps every message.", before, s.Used())})
	return nil
}

func (c *Console) cost(ctx context.Context, _ string) error {
	spent, err := c.session().Spent(ctx)
	if err == nil {
		c.ui.Say(Note{Text: spent.String()})
	}
	return err
}

func (c *Console) mcp(context.Context, string) error {
	note := Note{Title: "MCP servers"}
	for _, s := range c.session().MCPStatus() {
		if s.Status == "connected" {
			s.Status += ", " + english.Plural(len(s.Tools), "tool", "")
		}
		note.Rows = append(note.Rows, [2]string{s.Name, s.Status + " · " + s.Target})
		for _, text := range s.Notes {
			note.Rows = append(note.Rows, [2]string{"", text})
		}
	}
	if len(note.Rows) == 0 {
		note = Note{Text: `No MCP server is configured. Add one under "mcp" in opencode.json.`}
	}
	c.ui.Say(note)
	return nil
}

func (c *Console) copyAnswer(context.Context, string) error {
	text := c.session().LastAnswer()
	if text == "" {
		return hint.With(errors.New("there is no answer to copy yet"), "Send a prompt first.")
	}
	c.ui.Copy(text)
	return nil
}
