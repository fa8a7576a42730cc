// Package sudoers reads the output of `sudo -ll`, to tell where sudo grants a user every command.
//
// Only there may ambit have sudo start one program in the place of another. Each answer errs towards no: an entry that
// may apply counts against it, and so does any line that is not understood.
package sudoers

import (
	"path"
	"slices"
	"strings"
)

// A Listing is what sudoers grants one user on this host. The zero value grants nothing.
type Listing struct {
	defaults []string // the settings that hold for every command
	bound    []string // the text of each line of defaults for some commands or targets, after "Defaults"
	entries  []entry  // the last that matches decides
}

// UsesOwnTerminal reports whether sudoers says that every command gets a terminal of its own.
func (l Listing) UsesOwnTerminal() bool {
	exempts := func(line string) bool { return strings.Contains(line, "use_pty") }
	return setting(l.defaults, "use_pty") != "" && !slices.ContainsFunc(l.bound, exempts)
}

type entry struct {
	users, groups, options, commands []string
	unusual                          bool // it has a chroot, a folder, a role, a time limit or the like
}

// Parse reads what `sudo -ll` prints to a pipe in the C locale.
func Parse(text string) Listing {
	var l Listing
	section := ""
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch {
		case trimmed == "":
		case line[0] != ' ' && line[0] != '\t':
			section, _, _ = strings.Cut(trimmed, " ")
			if section == "Sudoers" || section == "LDAP" {
				l.entries = append(l.entries, entry{})
			} else if !slices.Contains([]string{"Matching", "Runas", "User"}, section) {
				return Listing{}
			}
		case section == "Matching":
			l.defaults = append(l.defaults, strings.Split(trimmed, ", ")...)
		case section == "Runas":
			l.bound = append(l.bound, strings.Split(trimmed, "Defaults")[1:]...)
		case section == "Sudoers" || section == "LDAP":
			l.entries[len(l.entries)-1].add(trimmed, line[0] == '\t')
		default:
			return Listing{}
		}
	}
	return l
}

func (e *entry) add(line string, isCommand bool) {
	name, value, _ := strings.Cut(line, ": ")
	switch {
	case isCommand:
		e.commands = append(e.commands, line)
	case name == "RunAsUsers":
		e.users = strings.Split(value, ", ")
	case name == "RunAsGroups":
		e.groups = strings.Split(value, ", ")
	case name == "Options":
		e.options = strings.Split(value, ", ")
	case name != "Commands:":
		e.unusual = true
	}
}

// A Use is one way to call sudo.
type Use struct {
	User, Group string // as given to -u and -g
	// Programs are the command, and the program that would run in its place. "*" stands for any program.
	Programs      []string
	SetsVariables bool
}

// A Grant is sudoers' answer to a Use.
type Grant struct {
	// Any says that the user may run any command as the target, and that the Use's programs are no exception.
	Any         bool
	NoPassword  bool
	LogsStreams bool   // sudo records what the command reads or writes
	Path        string // secure_path, if it is set
}

// Grant judges one use.
func (l Listing) Grant(u Use) Grant {
	if u.User == "" && u.Group == "" {
		if u.User = setting(l.defaults, "runas_default"); u.User == "" {
			u.User = "root"
		}
	}
	var deciding *entry
	for _, e := range l.entries {
		for _, command := range e.commands {
			switch {
			case !e.mayTarget(u) || !mayMatch(command, u.Programs):
			case command == "ALL" && e.targets(u) && !e.unusual:
				deciding = &e
			case isNegated(command) || e.unusual || deciding != nil && !slices.Equal(e.options, deciding.options):
				deciding = nil
			}
		}
	}
	if deciding == nil || slices.ContainsFunc(l.bound, func(text string) bool { return mayBind(text, u) }) {
		return Grant{}
	}
	settings := slices.Concat(l.defaults, deciding.options)
	isSet := func(name string) bool { return setting(settings, name) != "" }
	if slices.ContainsFunc(limits(), isSet) || u.SetsVariables && slices.Contains(deciding.options, "!setenv") {
		return Grant{}
	}
	return Grant{
		Any: true, NoPassword: slices.Contains(settings, "!authenticate") && setting(settings, "authenticate") == "",
		LogsStreams: slices.ContainsFunc(streamLogs(), isSet),
		Path:        strings.NewReplacer(`\`, "", `"`, "").Replace(setting(settings, "secure_path")),
	}
}

// isNegated allows for digests, which sudo lists before the "!".
func isNegated(command string) bool { return strings.Contains(" "+command, " !") }

// limits are the settings with which sudo holds or watches a running command. A stand-in would escape them.
func limits() []string {
	return []string{"noexec", "intercept", "log_subcmds", "runchroot", "role", "type", "apparmor_profile"}
}

func streamLogs() []string {
	return []string{"log_input", "log_output", "log_stdin", "log_stdout", "log_stderr", "log_ttyin", "log_ttyout"}
}

// setting returns the last value of a setting. That is "on" for a flag, and "" if it is off or not set.
func setting(settings []string, name string) string {
	for _, text := range slices.Backward(settings) {
		switch key, value, hasValue := strings.Cut(text, "="); {
		case key == "!"+name:
			return ""
		case key == name && hasValue:
			return value
		case key == name:
			return "on"
		}
	}
	return ""
}

// targets reports whether the entry is sure to be for the use's user and group.
func (e entry) targets(u Use) bool {
	lists := func(names []string, name string) bool {
		negated := slices.ContainsFunc(names, func(other string) bool { return strings.HasPrefix(other, "!") })
		return name == "" || !negated && (slices.Contains(names, "ALL") || slices.Contains(names, name))
	}
	return lists(e.users, u.User) && lists(e.groups, u.Group)
}

// mayTarget is false only if the entry is sure to be for other users.
func (e entry) mayTarget(u Use) bool {
	const notNames = `!%#+\"`
	return len(e.users) == 0 || u.User == "" || strings.ContainsAny(u.User, notNames) ||
		slices.ContainsFunc(e.users, func(name string) bool {
			return name == "ALL" || strings.EqualFold(name, u.User) || strings.ContainsAny(name, notNames)
		})
}

// mayMatch is false only if a command of sudoers is sure to be none of the programs. sudo takes two paths for the same
// program only if their last names are equal.
func mayMatch(command string, programs []string) bool {
	file, _, _ := strings.Cut(strings.TrimLeft(command, "!"), " ")
	if file == "sudoedit" || file == "list" {
		return slices.Contains(programs, file)
	}
	if !path.IsAbs(file) || strings.HasSuffix(file, "/") || strings.ContainsAny(file, `*?[\"`) {
		return true // ALL, a digest, a regular expression, a folder or a wildcard
	}
	return slices.ContainsFunc(programs, func(p string) bool { return p == "*" || path.Base(p) == path.Base(file) })
}

// mayBind reports whether defaults for some commands or targets could treat a stand-in and its command differently.
func mayBind(text string, u Use) bool {
	commands, forCommands := strings.CutPrefix(text, "!")
	if !forCommands {
		return slices.ContainsFunc(slices.Concat(limits(), streamLogs(), []string{"secure_path"}),
			func(name string) bool { return strings.Contains(text, name) })
	}
	// The list of commands ends at the first word with no comma after it.
	for word := range strings.FieldsSeq(commands) {
		command, more := strings.CutSuffix(word, ",")
		if mayMatch(command, u.Programs) {
			return true
		}
		if !more {
			break
		}
	}
	return false
}
