// Package audit keeps the hash-chained record of what was proposed, decided and done.
//
// A record is one line of JSON. Its [Header] holds the hash of the previous record and the hash of its own body, which
// is an [Entry]. A purge can therefore remove a body and leave the chain intact. The chain is split into files called
// segments. A separate file, the anchor, names the last durable record, so that a shortened log is noticed.
//
// A [Log] writes records, and several processes may write at once. The caller must call [Log.Append] before it does
// what the entry describes, and must not go on after an error. If the data folder is full or read-only, records wait in
// a spare folder and join the chain later.
//
// [Records] reads the log, and [Verify] checks it.
package audit

// An Entry is the body of a record. Exactly one of its pointers is set.
type Entry struct {
	Session string `json:"session,omitempty"`
	Agent   string `json:"agent,omitempty"`
	Call    string `json:"call,omitempty"` // ties a proposal to its decisions and its result
	// Host is set if the call was sent to another host. Its decisions and activity are then that host's word.
	Host string `json:"host,omitempty"`

	Start    *Start    `json:"start,omitempty"`
	Proposal *Proposal `json:"proposal,omitempty"`
	Decision *Decision `json:"decision,omitempty"`
	Activity *Activity `json:"activity,omitempty"`
	Result   *Result   `json:"result,omitempty"`
	Event    *Event    `json:"event,omitempty"`
	Egress   *Egress   `json:"egress,omitempty"`
}

// Start says who opened a session, where, and under which policy.
type Start struct {
	User        string   `json:"user"`
	Host        string   `json:"host"`
	From        string   `json:"from,omitempty"` // the SSH client's address
	Directory   string   `json:"directory"`
	Parent      string   `json:"parent,omitempty"` // for a subagent, the session that started it
	FrontEnd    string   `json:"frontEnd"`
	Version     string   `json:"version"`
	Model       string   `json:"model,omitempty"`
	OffHost     bool     `json:"offHost,omitempty"`
	Auto        bool     `json:"auto,omitempty"`
	Enforcement string   `json:"enforcement"`
	Policy      string   `json:"policy"`           // SHA-256 of the rules in force
	Serial      int64    `json:"serial,omitempty"` // of the signed policy
	Signed      string   `json:"signed,omitempty"` // the signed policy's file, serial, signer and expiry
	Sources     []string `json:"sources,omitempty"`
}

// A Proposal is a tool call as the model made it.
type Proposal struct {
	Tool  string `json:"tool"`
	Title string `json:"title,omitempty"`
	Input string `json:"input"`
	Diff  string `json:"diff,omitempty"`
	// Author is set if a person typed the call.
	Author string `json:"author,omitempty"`
}

// A Decision is the gate's outcome for a call, or for an effect met while it ran.
type Decision struct {
	Allowed    bool      `json:"allowed"`
	By         Decider   `json:"by"`
	Person     string    `json:"person,omitempty"`
	Approvers  []string  `json:"approvers,omitempty"` // each person of a quorum
	Reason     string    `json:"reason,omitempty"`
	Typed      bool      `json:"typed,omitempty"`      // the person made the call, and was asked nothing
	Unconfined bool      `json:"unconfined,omitempty"` // it is about running outside the sandbox
	Always     []Pattern `json:"always,omitempty"`     // what the answer granted for the session
	Everything bool      `json:"everything,omitempty"` // the answer was for all that the command goes on to do
	Verdicts   []Verdict `json:"verdicts"`
}

// A Decider says who or what had the last word.
type Decider string

// The deciders.
const (
	ByRule   Decider = "rule"
	ByPerson Decider = "person"
	ByAuto   Decider = "auto"
	ByNobody Decider = "nobody" // an ask that nobody was there to answer
	ByError  Decider = "error"  // the call could not be judged or asked about
)

// A Pattern is a permission and a resource pattern.
type Pattern struct {
	Permission string `json:"permission"`
	Pattern    string `json:"pattern"`
	Only       string `json:"only,omitempty"` // what was granted, if that is less than the pattern says
}

// A Verdict is what the policy said of one request.
type Verdict struct {
	Permission string `json:"permission"`
	Resource   string `json:"resource"`
	Host       string `json:"host,omitempty"` // the name that led to an address
	Action     string `json:"action"`
	Rule       string `json:"rule"`
	Source     string `json:"source"`
	Guard      string `json:"guard,omitempty"`
	Listens    bool   `json:"listens,omitempty"` // the address is one to take connections at
}

// Activity is what a running command did. Each entry is recorded once for a command.
type Activity struct {
	Programs  []string `json:"programs,omitempty"`
	Changing  []string `json:"changing,omitempty"` // folders, on record before the first change in or beneath them
	Changed   []string `json:"changed,omitempty"`
	Reached   []string `json:"reached,omitempty"`
	Signalled []string `json:"signalled,omitempty"`
	Omitted   int      `json:"omitted,omitempty"` // entries past the limit for one command
}

// A Result says how an allowed call ended.
type Result struct {
	Error        string `json:"error,omitempty"`
	Exit         *int   `json:"exit,omitempty"`
	Summary      string `json:"summary,omitempty"`
	Diff         string `json:"diff,omitempty"` // of a call on another host, whose proposal has none
	OutputBytes  int    `json:"outputBytes"`
	OutputHash   string `json:"outputHash"` // SHA-256 of what the model was told
	Milliseconds int64  `json:"ms"`

	CutShort  bool     `json:"cutShort,omitempty"`  // it was interrupted, or its time ran out
	TakenBack bool     `json:"takenBack,omitempty"` // its check failed, and all that it changed was restored
	Changes   *Changes `json:"changes,omitempty"`   // nil if nothing summed them up
}

// OutcomeUnknown is the Summary of a call that was sent to a host whose answer never came.
const OutcomeUnknown = "outcome unknown"

// Changes are a call's net effect on files. A file that came and went is not among them.
type Changes struct {
	Created Files `json:"created,omitzero"`
	Edited  Files `json:"edited,omitzero"`
	Deleted Files `json:"deleted,omitzero"`
	Moved   Files `json:"moved,omitzero"` // by their old names
	Other   Files `json:"other,omitzero"` // changed in a way that is not known
}

// Files are those that fared alike. Folders count as files.
type Files struct {
	Count int      `json:"count"`
	Names []string `json:"names,omitempty"` // the first few
}

// An Event is something that a person did outside a tool call, such as trusting a project.
type Event struct {
	What   string `json:"what"`
	Detail string `json:"detail,omitempty"`
	Person string `json:"person,omitempty"`
}

// The events that readers of the log act on.
const (
	// Prompted and Commanded say that the session works for the event's Person from then on.
	Prompted  = "prompt"
	Commanded = "command"
	// PolicyChanged has no session. Its Detail names the signed policy that is now in force.
	PolicyChanged = "signed policy"
)

// Egress is one outbound request, or a command's connection through ambit's proxy. It holds no path, query or body.
type Egress struct {
	Destination string `json:"destination"`       // host:port
	Address     string `json:"address,omitempty"` // ip:port really dialled, which may be a proxy's
	Purpose     string `json:"purpose"`
	Bytes       int64  `json:"bytes"` // sent
	Redactions  int    `json:"redactions"`
	OffHost     bool   `json:"offHost"`
	Refused     bool   `json:"refused,omitempty"` // nothing was sent
}
