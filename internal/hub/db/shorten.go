package db

import (
	"slices"

	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/text"
)

// What a step keeps, in bytes. A page shows many steps, and one record may have 64 MiB.
const (
	maxName    = 1 << 10
	maxSubject = 16 << 10
	maxList    = 64 << 10
	maxDiff    = 256 << 10

	maxStepRecords = 10_000
	maxDecisions   = 100
)

// shorten bounds the size of s, and keeps its outcome.
func (s *Step) shorten() {
	s.cut(maxName, &s.Operator, &s.User, &s.Host, &s.Enforcement, &s.Agent)
	if len(s.Records) > maxStepRecords {
		s.Records, s.Shortened = s.Records[:maxStepRecords], true
	}
	switch {
	case s.Call != nil:
		s.shortenCall(s.Call)
	case s.Start != nil:
		t := s.Start
		s.cut(maxName, &t.User, &t.Host, &t.From, &t.Directory, &t.Parent, &t.FrontEnd, &t.Version, &t.Model,
			&t.Enforcement, &t.Policy, &t.Signed)
		s.cutLists(&t.Sources)
	case s.Event != nil:
		s.cut(maxSubject, &s.Event.What, &s.Event.Detail, &s.Event.Person)
	case s.Egress != nil:
		s.cut(maxName, &s.Egress.Destination, &s.Egress.Address, &s.Egress.Purpose)
	}
}

func (s *Step) shortenCall(c *calls.Call) {
	c.Title, c.Input = c.Subject(), ""
	s.cut(maxSubject, &c.Title)
	s.cut(maxDiff, &c.Diff)
	s.cut(maxName, &c.Tool, &c.Author, &c.On)
	a := &c.Activity
	s.cutLists(&a.Programs, &a.Changed, &a.Reached, &a.Signalled, &c.Late)
	if r := c.Result; r != nil {
		s.cut(maxName, &r.Error, &r.Summary, &r.OutputHash)
		if c := r.Changes; c != nil {
			s.cutLists(&c.Created.Names, &c.Edited.Names, &c.Deleted.Names, &c.Moved.Names, &c.Other.Names)
		}
	}
	var kept []audit.Decision
	room := 4 * maxList
	for _, d := range c.Decisions {
		// Past the limit, only a decision of a new kind can change the outcome.
		if len(kept) >= maxDecisions && (len(kept) >= 2*maxDecisions || slices.ContainsFunc(kept,
			func(k audit.Decision) bool {
				return k.Allowed == d.Allowed && k.By == d.By && k.Unconfined == d.Unconfined
			})) {
			s.Shortened = true
			continue
		}
		s.cut(maxName, &d.Person, &d.Reason, (*string)(&d.By))
		s.cutLists(&d.Approvers)
		if d.Always = nil; calls.Refuses(d) {
			d.Verdicts = calls.Deciding(d)
		}
		for i := range d.Verdicts {
			if i > 0 && room < 0 {
				d.Verdicts, s.Shortened = d.Verdicts[:i], true
				break
			}
			v := &d.Verdicts[i]
			room -= s.cut(maxSubject, &v.Resource) +
				s.cut(maxName, &v.Permission, &v.Host, &v.Action, &v.Rule, &v.Source, &v.Guard)
		}
		kept = append(kept, d)
	}
	c.Decisions = kept
}

// cut shortens each text to limit, and returns about how much room they all take.
func (s *Step) cut(limit int, texts ...*string) (size int) {
	const overhead = 8
	for _, t := range texts {
		if len(*t) > limit {
			*t, s.Shortened = text.Head(*t, limit-len("…"))+"…", true
		}
		size += len(*t) + overhead
	}
	return size
}

func (s *Step) cutLists(lists ...*[]string) {
	for _, list := range lists {
		for i, size := 0, 0; i < len(*list); i++ {
			if size += s.cut(maxSubject, &(*list)[i]); size > maxList {
				*list, s.Shortened = (*list)[:i], true
			}
		}
	}
}
