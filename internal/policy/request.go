package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// A Request is a permission and a resource, with the facts that rules depend on.
type Request struct {
	Permission effect.Permission `json:"permission"`
	// Resource is a real absolute path, a command's text, an address, a URL or a name.
	Resource string `json:"resource"`
	// Aliases are other spellings, which can only make the verdict stricter.
	Aliases []string `json:"-"`
	// Mounted are the requests for the same file under the other names that mounts give it.
	Mounted []Request `json:"-"`
	// Host is the name that was resolved to the address in Resource. Any rule may match either.
	Host string `json:"host,omitempty"`

	Folder bool `json:"-"`
	// Disk tells whether the file is private. Without it, none is.
	Disk Disk `json:"-"`
	// WorldReadable is set if the file is known to be so, which saves asking Disk.
	WorldReadable bool `json:"-"`
	// Operation is how an edit changes the file, and Made says that the command itself created that file.
	Operation effect.Operation `json:"-"`
	Made      bool             `json:"-"`
	// Scratch marks a command's own temporary folder, pipe, port or the like.
	Scratch bool `json:"-"`
	// Server is the trust level of the session's own command that receives at this port of localhost, if one does.
	Server TrustLevel `json:"-"`
	// Inert marks a change to a git config that touches no key that runs a program.
	Inert bool `json:"-"`
	// Planting marks a change to the hooks or config of a repository that was there before.
	Planting bool `json:"-"`
	// Changing marks a request outside the project that is for a change, and a read that is part of one.
	Changing bool `json:"-"`
	// Listens marks a network request that is to receive at Resource.
	Listens bool `json:"-"`
	// Command is the simple command of a bash or unconfined request, or the one that connects.
	Command shell.Command `json:"-"`

	// Confined marks an unconfined request that is only to become another user: the sandbox continues there.
	Confined bool `json:"-"`
	// Elevation is the sudo command beneath which the request is made, if any.
	Elevation *Elevation `json:"-"`
	// Hashless is as in effect.Access.
	Hashless bool `json:"-"`

	TrustLevel TrustLevel `json:"-"`

	needsProgram bool // an allow for sudo counts only if it names the program
}

// TrustLevel says how the command that makes a request came to run.
type TrustLevel uint8

// The trust levels, from the lowest. At a higher level, fewer asks stop a command.
const (
	NoCommand         TrustLevel = iota // no command: the request is a tool's own
	OnlyLooking                         // under look first: even what the rules allow pauses it
	AllowedByAnswer                     // a person let it start, and what the answer covers is known to the gate
	AllowedByCatchAll                   // a catch-all bash rule allowed it
	AllowedByRule                       // a specific bash rule allowed it
	FullyTrusted                        // a person typed it, the config names it, or --auto answered for it
)

// String shows the request to a person, such as `bash "rm a.txt"`.
func (r Request) String() string {
	shown := r.Resource
	switch {
	case r.Command.Source != "" && r.Permission != effect.Network &&
		(shown == "" || strings.Contains(shown, shell.Unknown)):
		shown = r.Command.Source
	case r.Host != "" && r.Host != shown:
		shown = r.Host + " at " + shown
	}
	return r.Label() + " " + strconv.Quote(shell.Display(shown))
}

// Label is the permission, unless that would wrongly say that the request leaves the sandbox.
func (r Request) Label() string {
	if r.Confined {
		return "elevated"
	}
	return string(r.Permission)
}

// A Guard says why only a person, or a rule that names the request, may allow it.
type Guard string

// The guards.
const (
	Elevating Guard = "runs as another user"
	Leaving   Guard = "leaves the sandbox"
	Planting  Guard = "could plant code that runs outside the sandbox"
)

// A Verdict is the policy's answer to one request.
type Verdict struct {
	Request Request `json:"request"`
	Action  Action  `json:"action"`
	Rule    Rule    `json:"rule"`
	Layer   string  `json:"layer"`
	// Note says why Action is not simply Rule's, or what to do about it.
	Note  string `json:"note,omitempty"`
	Guard Guard  `json:"guard,omitempty"`
	// PersonOnly marks an ask that --auto does not answer.
	PersonOnly bool `json:"personOnly,omitempty"`
	// Deferred marks a look-first ask: the command may start, and pauses at its first effect.
	Deferred bool `json:"deferred,omitempty"`

	// Grant is the Always answer that lifted the ask, if one did.
	Grant *Grant `json:"-"`

	// Trusts marks an ask whose yes confirms the request's Elevation.
	Trusts bool `json:"-"`

	managed   bool // see Layer.Managed
	firm      bool // see Layer.Firm
	builtIn   bool // Rule is one of the defaults
	strictAsk bool // the ask is about a secret, or stands in for a deny that cannot be enforced
}

// Because gives the deciding rule with its place, and the note.
func (v Verdict) Because() string {
	s := v.Rule.String() + " (" + v.Rule.Source.String() + ")"
	if v.Guard != "" && v.Action == Ask {
		s += "; guarded: it " + string(v.Guard)
	}
	if v.Note != "" {
		s += "; " + v.Note
	}
	return s
}

// Verdicts are the answers to all the requests of one call.
type Verdicts []Verdict

// Action is the strictest of them. A verdict that says nothing denies.
func (vs Verdicts) Action() Action {
	action := Allow
	for _, v := range vs {
		action = max(action, cmp.Or(v.Action, Deny))
	}
	return action
}

// With returns those that have the given action.
func (vs Verdicts) With(action Action) Verdicts {
	return slices.DeleteFunc(slices.Clone(vs), func(v Verdict) bool { return v.Action != action })
}

// Deciding returns the first of the strictest verdicts, preferring one that only a person can answer.
func (vs Verdicts) Deciding() (Verdict, bool) {
	strictest := vs.With(vs.Action())
	if len(strictest) == 0 {
		return Verdict{Action: Allow}, false
	}
	return strictest[max(0, slices.IndexFunc(strictest, func(v Verdict) bool { return v.PersonOnly }))], true
}
