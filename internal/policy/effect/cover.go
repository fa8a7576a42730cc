package effect

// A Kind is what an effect does, as a person thinks of it. An answer about one kind says nothing of another.
type Kind string

// The kinds. A tool that has none of these effects has its permission's name for a kind.
const (
	Reads    Kind = "read"
	Changes  Kind = "change"
	Connects Kind = "connect"
	Listens  Kind = "listen"
	Signals  Kind = "signal" // or touches another process in some other way
	Runs     Kind = "run"
	Elevates Kind = "elevate" // becomes root or another user, inside the sandbox
	Leaves   Kind = "leave"   // runs outside the sandbox
	AnyKind  Kind = "any"
)

// A Place is where an effect happens: a path, a host and port, a socket, a program's name or a command's text.
type Place struct {
	Name  string `json:"name,omitempty"`
	Reach Reach  `json:"reach,omitempty"`
}

// A Reach says how much a place takes in around its name.
type Reach string

// The reaches.
const (
	Exactly    Reach = ""
	Beneath    Reach = "beneath"  // the folder and all that it holds
	DirectlyIn Reach = "directly" // the folder's own entries
	Matching   Reach = "matching" // what the shell's wildcard finds, and all beneath that
	NewIn      Reach = "new"      // entries of the folder that the command makes itself, such as sed's temporary file
	AnyPort    Reach = "any port"
	Anywhere   Reach = "anywhere"
)

// A Cover is one thing that an answer holds for: a kind of effect in a place.
type Cover struct {
	Kind  Kind  `json:"kind"`
	Place Place `json:"place,omitzero"`
	Lifts Lifts `json:"lifts,omitempty"`
	// Rule names the rule whose ask the person saw. The cover lifts that one whatever Lifts says.
	Rule string `json:"rule,omitempty"`
	// Guarded is set if the person saw this very request as a guarded one.
	Guarded bool `json:"guarded,omitempty"`
}

// Lifts says which further asks a cover lifts, besides the one whose rule the person saw.
type Lifts uint8

// The degrees. None lifts an ask that is guarded, or that only a person may answer.
const (
	BuiltInCatchAlls Lifts = iota
	CatchAlls
	OrdinaryAsks
)
