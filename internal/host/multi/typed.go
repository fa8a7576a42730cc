package multi

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/toolcall"
	"ambit/internal/text/hint"
)

// A person names a command's hosts as in "@web-1,db-1 df -h", and a file's as in "web-1:/etc/hosts".
// With one host, that may be left out.

// SplitLine returns the hosts of a typed command line, and the command.
func (g *Group) SplitLine(line string) (hosts, command string, err error) {
	command = line
	if rest, named := strings.CutPrefix(line, "@"); named {
		hosts, command, _ = strings.Cut(rest, " ")
	}
	if command = strings.TrimSpace(command); command == "" || hosts == "" && len(g.members) > 1 {
		return "", "", hint.Usage(hint.Withf(errors.New("a command needs its hosts first, in this session"),
			"Write it as in !@%s df -h, with commas between several hosts, or as in !@all df -h.", g.members[0].Host()))
	}
	_, err = g.named(strings.Split(hosts, ","))
	return hosts, command, err
}

// splitName returns the host of a typed file's name, or nil, and the path.
func (g *Group) splitName(name string) (*member, string) {
	for _, m := range g.members {
		if path, ok := strings.CutPrefix(name, m.Host()+":"); ok {
			return m, path
		}
	}
	if len(g.members) == 1 {
		return g.members[0], name
	}
	return nil, name
}

// Exists reports whether a typed name is a file or a folder. If that cannot be told, what looks like a path counts,
// so that attaching it says what is wrong.
func (a *Agent) Exists(name string) bool {
	if m, path := a.group.splitName(name); m != nil && m.Live() {
		found, err := briefly(a.group.life, func(ctx context.Context) (bool, error) { return m.Exists(ctx, path) })
		if err == nil {
			return found
		}
	}
	return strings.ContainsAny(strings.TrimRight(name, "."), "/.")
}

// Complete completes a typed name within its folder, or else the name of its host.
func (a *Agent) Complete(start string) (found []string) {
	m, path := a.group.splitName(start)
	if m == nil {
		for _, name := range namesOf(a.group.members) {
			found = append(found, name+":/")
		}
		return slices.DeleteFunc(found, func(name string) bool { return !strings.HasPrefix(name, start) })
	}
	if m.Live() {
		found, _ = briefly(a.group.life, func(ctx context.Context) ([]string, error) { // A failure offers nothing.
			return m.Complete(ctx, a.local.AsGuest(), path)
		})
	}
	for i, name := range found {
		found[i] = strings.TrimSuffix(start, path) + name
	}
	return found
}

// Attach is as in host.Agent.
func (a *Agent) Attach(ctx context.Context, author, name string) (toolcall.Result, error) {
	m, path := a.group.splitName(name)
	if m == nil {
		return toolcall.Result{}, errors.New("name its host too, as in " + a.group.members[0].Host() + ":" + name)
	}
	return a.callFor(ctx, author, "read", map[string]string{"host": m.Host(), "filePath": path})
}

// Substitute is as in host.Agent.
func (a *Agent) Substitute(ctx context.Context, line string) (string, error) {
	hosts, command, err := a.group.SplitLine(line)
	if err != nil {
		return "", err
	}
	a.group.opts.Notice("Running `" + line + "`")
	result, err := a.callFor(ctx, "", "bash", map[string]string{"host": hosts, "command": command})
	return strings.TrimRight(result.Output, "\n"), err
}

// callFor makes a call that no model has made.
func (a *Agent) callFor(ctx context.Context, author, tool string, args map[string]string) (toolcall.Result, error) {
	if err := a.group.Join(ctx); err != nil {
		return toolcall.Result{}, err
	}
	input, _ := json.Marshal(args) // Strings always encode.
	call := toolcall.Call{ID: transcript.NewID("call"), Tool: tool, Input: string(input), Author: author}
	result, err := a.Call(ctx, call, func(toolcall.Progress) {})
	if err == nil && result.Failure != nil {
		err = errors.New(result.Failure.Message)
		if len(a.group.members) > 1 && tool == "read" && result.Output != "" {
			err = errors.New(result.Output)
		}
	}
	return result, err
}
