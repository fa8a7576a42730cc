package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/config"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// A Command is an entry of the table of slash commands.
type Command struct {
	Name       string
	Aliases    []string // its names in other agents, which work at a terminal
	Argument   string   // as /help shows it; "" if it takes none
	Summary    string
	Offered    Medium
	DuringTurn Medium // where it does not wait for a turn to end
	Custom     bool   // it is from the config
}

type command struct {
	Command
	run func(t *turn, ctx context.Context, argument string) error
}

func builtIns() []command {
	const inChat, everywhere = Terminal | Chat, Terminal | Editor | Chat
	return []command{
		{Command{Name: "help", Aliases: []string{"?"}, Offered: Terminal,
			Summary: "list the commands and keys"}, (*turn).help},
		{Command{Name: "new", Aliases: []string{"clear"}, Offered: Terminal,
			Summary: "start a new session"}, (*turn).newSession},
		{Command{Name: "sessions", Argument: "[id]", Aliases: []string{"resume", "continue"}, Offered: Terminal,
			Summary: "go back to an earlier session"}, (*turn).pickSession},
		{Command{Name: "model", Argument: "[name]", Aliases: []string{"models"}, Offered: inChat,
			Summary: "switch the model, pull one or add a server"}, (*turn).pickModel},
		{Command{Name: "agent", Argument: "[name]", Aliases: []string{"agents"}, Offered: inChat,
			Summary: "switch the agent"}, (*turn).pickAgent},
		{Command{Name: "compact", Aliases: []string{"summarize"}, Offered: everywhere,
			Summary: "summarise the conversation to make room"}, (*turn).compact},
		{Command{Name: "cost", Aliases: []string{"usage"}, Offered: Terminal,
			Summary: "show this session's tokens and cost, subagents included"}, (*turn).cost},
		{Command{Name: "undo", Argument: "[skip]", Offered: everywhere,
			Summary: "restore the files that the last turn changed"}, (*turn).undo},
		{Command{Name: "redo", Argument: "[skip]", Offered: everywhere,
			Summary: "reverse the last /undo"}, (*turn).redo},
		{Command{Name: "diff", Offered: everywhere, DuringTurn: Chat,
			Summary: "show this session's net change to files"}, (*turn).diff},
		{Command{Name: "export", Argument: "[file]", Offered: Terminal,
			Summary: "write the session to a Markdown file"}, (*turn).export},
		{Command{Name: "share", Argument: "[expiry]", Offered: inChat,
			Summary: "share the session by a link, through your team's hub"}, (*turn).share},
		{Command{Name: "unshare", Offered: inChat, DuringTurn: Chat,
			Summary: "revoke the link"}, (*turn).unshare},
		{Command{Name: "permissions", Offered: Terminal,
			Summary: "list rules and grants; revoke or save a grant"}, (*turn).permissions},
		{Command{Name: "mcp", Aliases: []string{"mcps"}, Offered: Terminal,
			Summary: "show how the MCP servers stand"}, (*turn).mcp},
		{Command{Name: "copy", Offered: Terminal,
			Summary: "copy the last answer to your clipboard"}, (*turn).copyAnswer},
		{Command{Name: "detach", Offered: Terminal, DuringTurn: Terminal,
			Summary: "leave, and let the session go on; ambit -c joins it again"}, (*turn).detach},
		{Command{Name: "quit", Aliases: []string{"exit", "q"}, Offered: Terminal, DuringTurn: Terminal,
			Summary: "end the session; ambit -c resumes it"}, (*turn).leave},
	}
}

// Commands lists the built-in commands. A session's Opened event has the custom ones too.
func Commands() []Command { return entriesOf(builtIns()) }

func entriesOf(table []command) (entries []Command) {
	for _, cmd := range table {
		entries = append(entries, cmd.Command)
	}
	return entries
}

// withCustom adds the config's commands. Each is offered wherever no built-in one has its name.
func withCustom(table []command, custom []config.Command) []command {
	builtIn := table
	for _, def := range custom {
		entry := Command{Name: def.Name, Argument: "[text]", Summary: def.Summary(), Custom: true}
		for _, via := range []Medium{Terminal, Editor, Chat} {
			if lookUp(builtIn, via, def.Name) == nil {
				entry.Offered |= via
			}
		}
		table = append(table, command{Command: entry})
	}
	return table
}

// OfferedIn reports whether a front end of that medium has the command.
func (c Command) OfferedIn(via Medium) bool { return c.Offered&via != 0 }

// Description returns a built-in command's summary with a capital first letter.
func (c Command) Description() string {
	if c.Custom {
		return c.Summary
	}
	return strings.ToUpper(c.Summary[:1]) + c.Summary[1:]
}

// line is the summary for a terminal's lists.
func (c Command) line() string { return printable.Line(cmp.Or(c.Summary, "custom command")) }

func lookUp(table []command, via Medium, name string) *command {
	for i, cmd := range table {
		alias := via == Terminal && slices.Contains(cmd.Aliases, strings.ToLower(name))
		if cmd.OfferedIn(via) && (alias || strings.EqualFold(cmd.Name, name)) {
			return &table[i]
		}
	}
	return nil
}

// table has only the built-in commands until the session is open.
func (s *Local) table() []command {
	if s.conversation() == nil {
		return builtIns()
	}
	return s.commands
}

// SplitCommand reads a line such as "/name argument".
func SplitCommand(line string) (name, argument string, ok bool) {
	name, ok = strings.CutPrefix(strings.TrimSpace(line), "/")
	if i := strings.IndexFunc(name, unicode.IsSpace); i >= 0 {
		name, argument = name[:i], strings.TrimSpace(name[i:])
	}
	return name, argument, ok
}

// LooksLikeCommand reports whether a typed line is a "!" line, or begins with a word such as "/name".
func LooksLikeCommand(line string) bool {
	name, _, slash := SplitCommand(line)
	return slash && !strings.Contains(name, "/") || strings.HasPrefix(strings.TrimSpace(line), "!")
}

func (t *turn) mayRunDuringTurn() bool {
	name, named := t.input.Name, t.input.Kind == BuiltIn
	if t.input.Kind == Typed {
		name, _, named = SplitCommand(t.input.Text)
	}
	cmd := lookUp(t.table(), t.By.Via, name)
	return named && cmd != nil && cmd.DuringTurn&t.By.Via != 0 && (cmd.Name == "quit" || t.conversation() != nil)
}

func (t *turn) builtIn(ctx context.Context, name, argument string) error {
	cmd := lookUp(t.table(), t.By.Via, name)
	if cmd == nil || cmd.Custom {
		return hint.Usage(fmt.Errorf("there is no command /%s here", name))
	}
	t.result.Command = cmd.Name
	return cmd.run(t, ctx, argument)
}

// parse returns the command that line names, or nil for a prompt, which may begin with a path.
func (t *turn) parse(line string) (cmd *command, argument string, err error) {
	name, argument, ok := SplitCommand(line)
	if !ok {
		return nil, "", nil
	}
	if line == "/" {
		name = "help"
	}
	cmd = lookUp(t.table(), t.By.Via, name)
	switch {
	case t.By.Via != Terminal: // An editor may add the open file to any line.
		return cmd, argument, nil
	case cmd == nil:
		return nil, "", t.misspelt(name, argument)
	case cmd.Argument == "" && argument != "":
		return nil, "", hint.Withf(fmt.Errorf("/%s takes nothing after it", cmd.Name),
			"Send /%s by itself. To say this to the model, begin with another word.", cmd.Name)
	}
	return cmd, argument, nil
}

// misspelt returns an error if "/name", which is no command, was meant for one.
func (t *turn) misspelt(name, argument string) error {
	odd := func(r rune) bool { return r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if name == "" || len(name) > 40 || strings.ContainsFunc(name, odd) || t.conversation().Exists("/"+name) {
		return nil
	}
	var names []string
	for _, cmd := range t.commands {
		if cmd.OfferedIn(Terminal) {
			names = append(names, cmd.Name)
		}
	}
	err := fmt.Errorf("there is no command /%s", name)
	if guess := text.Nearest(strings.ToLower(name), names, text.Loose); guess != "" {
		return hint.Withf(err, "Did you mean /%s? /help lists them all.", guess)
	}
	if argument != "" { // This is a prompt that begins with a path, such as "/data is gone".
		return nil
	}
	return hint.With(err, "/help lists the commands.")
}
