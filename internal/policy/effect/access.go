package effect

import "ambit/internal/host/files/fspath"

// Signal is asked of a command that signals or adjusts a process outside itself. No rule names it.
const Signal Permission = "signal"

// Look is asked for a command that only looks at the system, and is to run outside the sandbox. Its Access has the
// program for a Path, and all the command's words for Args. No rule names it.
const Look Permission = "look"

// An Access is one thing that a running command is about to do.
type Access struct {
	// Permission is Read, Edit, Bash (to start a program), Network, Signal, or Unconfined (to use the door).
	Permission Permission
	// Path is the file, or for Unconfined the folder to run in.
	Path fspath.Path
	// Names are those of the program: as called, as found and as resolved. For
	// Network it is the one that connects, if that is one of the system's own.
	Names []string
	Args  []string
	// Address is "ip:port" or "unix:/path" for Network, and describes the process for Signal.
	Address string
	Host    string   // the "name:port" that led to Address, if known; with no Address, one about to be looked up
	Aliases []string // other "name:port" spellings, which only a deny or an ask may match
	Scratch bool     // it is the command's own temporary file, pipe or port
	Inert   bool     // a change to a git config touches no key that runs a program
	Listens bool     // the command is about to receive at Address, rather than connect to it
	// Recorded says that the gate has already put a connection of this command to Address in the log.
	Recorded bool
	// Operation is how an Edit changes the file, and Made says that this command created that file.
	Operation Operation
	Made      bool
	// Repository is the git folder that Path arrives with, if an older one is being moved out of the temporary folder.
	Repository string
	// Optional marks an access that the command can do without. If it is not allowed already, nobody is asked or told.
	Optional bool
	// WorldReadable marks a read of a file that is known to be so, which saves a second look at its mode.
	// Unless ForChange is set, only Path and Elevator may be set with it.
	WorldReadable bool
	// ForChange marks a read that is only the other half of a change, as when a file is moved.
	ForChange bool
	// Hashless marks a read of the password file that gets a copy without the hashes.
	Hashless bool
	// Elevator identifies a use of the door: the one that is asked for, or the one beneath which this happens.
	Elevator string
	// Confined says that the sandbox continues beneath a use of the door. If it does not, Why gives the reason.
	Confined bool
	Why      string
	// Unsaved says why an Edit could not be taken back. With Judged, the rules have allowed it already.
	Unsaved string
	Judged  bool
	// Barred says why the sandbox refuses this whatever the rules say.
	Barred string
}

// Activity is what a running command has done since the sandbox last reported on it.
type Activity struct {
	Programs []string
	Changing []string // folders in or beneath which it is about to change files
	Changed  []string
	Omitted  int // entries past the limit for one command
}

// Empty reports whether there is nothing to record.
func (a Activity) Empty() bool { return len(a.Programs)+len(a.Changing)+len(a.Changed)+a.Omitted == 0 }
