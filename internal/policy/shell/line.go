// Package shell tells what a bash command line would run and which files it
// would redirect, without running it or touching the file system.
//
// It reads text only. What a script file, an interpreter or a value met at run
// time goes on to do is for the sandbox to see.
package shell

import "strings"

// Unknown stands, inside a word, for text that is not known until run time. It
// is a byte that no real argument can hold.
const Unknown = "\x00"

// A Line is all that a command line does, as far as its text tells.
type Line struct {
	Commands  []Command // in source order, each wrapped command after its wrapper
	Redirects []Redirect
	Looped    []string // the known words that its for loops go through, as Paths gives them
}

// A Command is one simple command. One that has no Words only assigns or redirects.
type Command struct {
	Assigns []string // the variable prefix, each "NAME=value"
	Words   []string // unquoted; Words[0] holds Unknown if the program cannot be told
	Dirs    []string // as in Redirect
	Source  string   // as it was typed, to show to a person
	// Elevated is set beneath a program that [Elevates], not on that program itself.
	Elevated bool

	args     []arg    // what Words were made from
	elevator []string // the words of the outermost command that elevates this one
}

// A Redirect is a file that the shell itself opens.
type Redirect struct {
	Target      string // unquoted, with "~" and $HOME expanded; it may be relative, or hold Unknown
	Read, Write bool
	// Dirs are the absolute folders that may be in force at that point: more
	// than one after a cd that might not have run. One that cannot be told is Unknown.
	// A folder reached through ".." is listed both cleaned and not, as links make them differ.
	Dirs     []string
	Elevated bool // as in Command
}

// Display shows each Unknown in s as an ellipsis.
func Display(s string) string { return strings.ReplaceAll(s, Unknown, "…") }

func known(s string) bool { return !strings.Contains(s, Unknown) }

// baseName is a program's name without its path.
func baseName(program string) string { return program[strings.LastIndexByte(program, '/')+1:] }

// listed reports whether name is in a list of names separated by white space.
func listed(list, name string) bool {
	for entry := range strings.FieldsSeq(list) {
		if entry == name {
			return true
		}
	}
	return false
}
