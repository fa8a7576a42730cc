package question

import (
	"slices"

	"ambit/internal/host/gate"
	"ambit/internal/policy/shell"
)

// sshRows warns of a command that runs ssh itself, in its line or as one of the programs that it has started.
func sshRows(q gate.Question) []Row {
	if !q.Command {
		return nil
	}
	line, _ := shell.Parse(q.Title, "/", "/") // A line that cannot be read has no commands.
	for _, v := range q.Asks {
		line.Commands = append(line.Commands, shell.Command{Words: v.Request.Command.Words})
	}
	if !slices.ContainsFunc(line.Commands, func(c shell.Command) bool { return shell.RunsRemotely(c.Words) }) {
		return nil
	}
	return []Row{{"ssh", "no rule, record or undo applies on the other side; with `ambit --host` they do"}}
}
