package web

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
	"ambit/internal/record/page"
	"ambit/internal/text"
)

// A step is a db.Step with what the templates need to show it.
type step struct{ db.Step }

func shown(found []db.Step) []step {
	steps := make([]step, len(found))
	for i, s := range found {
		steps[i] = step{s}
	}
	return steps
}

// Tone is the class that colours the step's outcome.
func (s step) Tone() page.Tone {
	if s.Outcome() == calls.Outcome(chain.Damaged) {
		return page.Bad
	}
	return page.ToneOf(s.Outcome())
}

// Link leads to the step on its session's page. It is "" if there is no session.
func (s step) Link() string {
	if s.Session == "" {
		return ""
	}
	id := strconv.FormatInt(s.ID(), 10)
	query := url.Values{"host": {s.HostID}, "id": {cmp.Or(s.Root, s.Session)}, "show": {id}}
	return "/session?" + query.Encode() + "#step-" + id
}

// Gateway reports a call that the hub saw on its way to a host, and not in the host's log.
func (s step) Gateway() bool { return s.Call != nil && s.Log == db.HubLog }

// Brief is the start of the call's Pieces, for a list.
func (s step) Brief() []calls.Piece {
	pieces, room := s.Call.Pieces(), 1000
	for i, p := range pieces {
		if len(p.Text) > room {
			pieces[i].Text = text.Head(p.Text, room) + "…"
			return pieces[:i+1]
		}
		room -= len(p.Text)
	}
	return pieces
}

// Changes is empty for the gateway, which sees no effect.
func (s step) Changes() calls.Changes {
	if s.Call == nil || s.Gateway() {
		return calls.Changes{}
	}
	return s.Call.Changes()
}

// Why says why the step's records cannot be read.
func (s step) Why() string {
	why := map[audit.Withheld]string{
		audit.Sealed:    "encrypted on the host, so the hub cannot read or search the text",
		audit.Ephemeral: "ephemeral, so the text was never written",
		audit.Purged:    "the host purged the text, or kept it back as it held a secret",
	}[s.Withheld]
	return english.Plural(len(s.Records), "record", "") + ": " + cmp.Or(why, "not as written; see Flags")
}

// pathEnd shortens a long path for a column.
func pathEnd(name string) string {
	const room = 40
	if len(name) <= room {
		return name
	}
	end := text.Tail(name, room)
	return "…" + end[max(strings.IndexByte(end, '/'), 0):]
}

// A diffLine is one line of a diff, with the class that colours it.
type diffLine struct {
	Text string
	Tone page.Tone
}

// Diff is the call's, line by line.
func (s step) Diff() (lines []diffLine) {
	for line, tone := range page.DiffLines(s.Call.Diff) {
		lines = append(lines, diffLine{strings.TrimSuffix(line, "\n"), tone})
	}
	return lines
}
