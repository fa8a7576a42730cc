// Package effect holds the types in which tools and the sandbox tell the gate what is about to happen.
//
// An [Effect] is what a tool call plans to do, and an [Access] is what a running command is about to do. Both name a
// [Permission]. A [Cover] is what a person's answer applies to, and a [Grant] is an Always answer.
package effect

import "ambit/internal/host/files/fspath"

// A Permission names a kind of effect, as rules do. An MCP tool's is "<server>_<tool>".
type Permission string

// The permissions that ambit itself asks for.
const (
	Read       Permission = "read"
	Edit       Permission = "edit"
	Glob       Permission = "glob"
	Grep       Permission = "grep"
	Bash       Permission = "bash"
	Task       Permission = "task"
	Skill      Permission = "skill"
	Question   Permission = "question"
	TodoWrite  Permission = "todowrite"
	WebFetch   Permission = "webfetch"
	External   Permission = "external_directory"
	DoomLoop   Permission = "doom_loop"
	PlanEnter  Permission = "plan_enter"
	PlanExit   Permission = "plan_exit"
	Network    Permission = "network"
	Unconfined Permission = "unconfined"
	SudoLook   Permission = "sudo_look"
	SudoRead   Permission = "sudo_read"
	SudoEdit   Permission = "sudo_edit"
)

// Permissions lists the constants above.
func Permissions() []Permission {
	return []Permission{
		Read, Edit, Glob, Grep, Bash, Task, Skill, Question, TodoWrite, WebFetch,
		External, DoomLoop, PlanEnter, PlanExit, Network, Unconfined, SudoLook, SudoRead, SudoEdit,
	}
}

// OnPath reports whether p's resources are file names.
func (p Permission) OnPath() bool {
	return p == Read || p == Edit || p == External || p == SudoRead || p == SudoEdit
}

// An Effect is one thing that a tool call would do.
type Effect struct {
	Permission Permission
	// Resource is the command line, URL, search pattern or name. It is unused for files.
	Resource string
	// Path is the file of a read or an edit, the file or folder that glob or grep
	// searches, or the folder in which a command line starts.
	Path fspath.Path
	// Root says that Path is read or changed through sudo.
	Root bool
	// Unsaved says why an Edit that has been judged could not be taken back.
	Unsaved string
}
