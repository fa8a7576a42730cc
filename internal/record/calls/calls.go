// Package calls is the one view of a call: who made it, who decided, whether it ran and what it changed. The hub, the
// report and `ambit audit show` all build on it.
//
// The audit log tells of a call in several records. A [Folder] takes them in order and folds them into a [Step]. A Step
// is plain data, so it can be stored and folded further when more records come.
//
// A Step says no more than its records do. Older records have no sum of a command's changes, so their files are
// "changed", and not created, edited or deleted.
package calls

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"ambit/internal/record/audit"
)

// Who says on whose behalf a session works. It is empty if the session's start cannot be read.
type Who struct {
	Operator    string `json:"operator,omitempty"` // such as "ann", "ann@laptop" or "ann (discord:42)"
	User        string `json:"user,omitempty"`     // the account that ambit ran as
	Host        string `json:"host,omitempty"`     // as the host names itself
	Root        string `json:"root,omitempty"`     // for a subagent, the session that a person started
	Enforcement string `json:"enforcement,omitempty"`
}

// A Step is a call with all that came of it. A start, an event, a request and a withheld record are each a Step too.
type Step struct {
	Who
	Time    time.Time `json:"time"`
	Seq     int64     `json:"seq"` // of its first record
	Session string    `json:"session,omitempty"`
	Agent   string    `json:"agent,omitempty"`

	// Exactly one of these is set.
	Call     *Call          `json:"call,omitempty"`
	Start    *audit.Start   `json:"start,omitempty"`
	Event    *audit.Event   `json:"event,omitempty"`
	Egress   *audit.Egress  `json:"egress,omitempty"`
	Withheld audit.Withheld `json:"withheld,omitempty"`
}

// Subagent reports whether a subagent took the step.
func (s *Step) Subagent() bool { return s.Root != "" }

// NamesOperator reports an event after which its session works for the event's person. A Discord session is started
// by the bridge's account, and then prompted by one person after another.
func (s *Step) NamesOperator() bool {
	e := s.Event
	return e != nil && e.Person != "" && s.Session != "" && (e.What == audit.Prompted || e.What == audit.Commanded)
}

// A Call is a proposal and the records that followed it.
type Call struct {
	ID string `json:"id,omitempty"`
	// On is set if the call was sent to another host over SSH. All but its proposal is then that host's word.
	On string `json:"on,omitempty"`
	audit.Proposal
	// Orphan says that the proposal is not on record. The Title is then what the first decision was about.
	Orphan     bool             `json:"orphan,omitempty"`
	Supervised bool             `json:"supervised,omitempty"` // the session's commands had a supervisor
	Decisions  []audit.Decision `json:"decisions,omitempty"`
	Activity   audit.Activity   `json:"activity,omitzero"`
	Result     *audit.Result    `json:"result,omitempty"`
	Late       []string         `json:"late,omitempty"` // files changed after the result, as by a background job
}

// A Key names a call. Models use an id again, so it stands for the latest call that has it.
type Key struct{ Session, Call string }

// A Folder folds the records of one log. Its zero value is ready for use.
type Folder struct {
	sessions map[string]Who
	open     map[Key]*Step
}

// Know tells f of a session whose start it will not be given.
func (f *Folder) Know(session string, who Who) {
	if f.sessions == nil {
		f.sessions = map[string]Who{}
	}
	f.sessions[session] = who
}

// Resume has f add to a call that was begun earlier.
func (f *Folder) Resume(s *Step) {
	if f.open == nil {
		f.open = map[Key]*Step{}
	}
	f.open[Key{s.Session, s.Call.ID}] = s
}

// Forget frees a call. A later record of it begins an orphan.
func (f *Folder) Forget(s *Step) { delete(f.open, Key{s.Session, s.Call.ID}) }

// Continues reports whether r adds to an earlier call.
func Continues(r audit.Record) bool {
	return r.Withheld == "" && r.Proposal == nil && (r.Decision != nil || r.Activity != nil || r.Result != nil)
}

// Add returns the step that r belongs to, and whether r began it. It returns nil for a record of an unknown kind.
func (f *Folder) Add(r audit.Record) (s *Step, began bool) {
	if s = f.open[Key{r.Session, r.Call}]; s != nil && Continues(r) {
		s.Call.add(r.Entry)
		return s, false
	}
	if r.Start != nil || r.Parent != "" {
		f.Know(r.Session, f.whoStarted(r))
	}
	s = &Step{Who: f.sessions[r.Session], Time: r.Time, Seq: r.Seq, Session: r.Session, Agent: r.Agent}
	switch {
	case r.Withheld != "":
		s.Withheld = r.Withheld
	case r.Proposal != nil:
		if s.Call = (&Call{Proposal: *r.Proposal}); inChat(r.Proposal.Author) {
			s.Operator = r.Proposal.Author
		}
	case Continues(r):
		s.Call = orphan(r.Entry)
	case r.Start != nil:
		s.Start = r.Start
	case r.Event != nil:
		if s.Event = r.Event; s.Event.Person != "" {
			s.name(s.Event.Person)
		}
		if s.NamesOperator() {
			f.Know(r.Session, s.Who)
		}
	case r.Egress != nil:
		s.Egress = r.Egress
	default:
		return nil, false
	}
	if s.Call != nil {
		s.Call.ID, s.Call.On = r.Call, r.Host
		s.Call.Supervised = r.Host == "" && (s.Enforcement == "full" || s.Enforcement == "partial")
		f.Resume(s)
	}
	return s, true
}

func (f *Folder) whoStarted(r audit.Record) (who Who) {
	if s := r.Start; s != nil {
		who = Who{User: s.User, Host: s.Host, Enforcement: s.Enforcement}
		who.name(s.User)
	}
	if r.Parent != "" {
		parent := f.sessions[r.Parent]
		who.Root, who.Operator = cmp.Or(parent.Root, r.Parent), cmp.Or(parent.Operator, who.Operator)
	}
	return who
}

// name sets the operator. Through sudo or SSH, a record gives the account too, as in "ann as root".
func (w *Who) name(person string) {
	const as = " as "
	w.Operator = person
	if i := strings.LastIndex(person, as); i >= 0 && !inChat(person) {
		w.Operator, w.User = person[:i], person[i+len(as):]
	}
}

// inChat reports a person on Discord. They choose their own name, so no part of it stands for an account.
func inChat(person string) bool { return strings.Contains(person, " (discord:") }

func orphan(e audit.Entry) *Call {
	c := &Call{Orphan: true}
	c.Tool, c.Title = "unknown", "(the record of this proposal is missing)"
	if d := e.Decision; d != nil && len(d.Verdicts) > 0 {
		c.Tool, c.Title = d.Verdicts[0].Permission, d.Verdicts[0].Resource
	}
	c.add(e)
	return c
}

func (c *Call) add(e audit.Entry) {
	switch {
	case e.Decision != nil:
		c.Decisions = append(c.Decisions, *e.Decision)
	case e.Activity != nil:
		a, more := &c.Activity, e.Activity
		a.Programs, a.Changed = append(a.Programs, more.Programs...), append(a.Changed, more.Changed...)
		a.Reached, a.Signalled = append(a.Reached, more.Reached...), append(a.Signalled, more.Signalled...)
		a.Omitted += more.Omitted
		if c.Result != nil {
			c.Late = append(c.Late, more.Changed...)
		}
	case c.Result == nil: // A log that was rewritten cannot replace how a call ended.
		result := *e.Result
		c.Result, c.Diff, result.Diff = &result, cmp.Or(c.Diff, result.Diff), ""
	}
}

// Subject is the command, path or URL.
func (c *Call) Subject() string {
	var input struct{ Command string }
	if c.Title == "" && c.Tool == "bash" && json.Unmarshal([]byte(c.Input), &input) == nil && input.Command != "" {
		return input.Command
	}
	return cmp.Or(c.Title, c.Input)
}

// TypedBy names the person who typed the call, or is "" if a model made it.
func (c *Call) TypedBy() string {
	if c.Author == "" && len(c.Decisions) > 0 && c.Decisions[0].Typed {
		return c.Decisions[0].Person
	}
	return c.Author
}

// Approvers names each person who was asked and said yes.
func (c *Call) Approvers() []string { return c.answered(true) }

// Refusers names each person who was asked and said no.
func (c *Call) Refusers() []string { return c.answered(false) }

func (c *Call) answered(allowed bool) (people []string) {
	for _, d := range c.Decisions {
		if d.By != audit.ByPerson || d.Typed || d.Allowed != allowed {
			continue
		}
		names := d.Approvers
		if len(names) == 0 {
			names = []string{cmp.Or(d.Person, "a person")}
		}
		for _, name := range names {
			if !slices.Contains(people, name) {
				people = append(people, name)
			}
		}
	}
	return people
}

// Auto reports whether --auto answered for a person.
func (c *Call) Auto() bool {
	return slices.ContainsFunc(c.Decisions, func(d audit.Decision) bool { return d.By == audit.ByAuto })
}

// Unconfined reports whether any of the call was allowed to run outside the sandbox.
func (c *Call) Unconfined() bool {
	return slices.ContainsFunc(c.Decisions, func(d audit.Decision) bool { return d.Allowed && d.Unconfined })
}
