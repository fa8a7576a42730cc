package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// An egressSum is all that went to one destination.
type egressSum struct {
	Destination string   `json:"destination"`
	Purposes    []string `json:"purposes"`
	OffHost     bool     `json:"offHost"`
	Requests    int      `json:"requests"`
	Refused     int      `json:"refused"`
	Bytes       int64    `json:"bytes"`
	// Uncounted is how many of the requests were commands that connected directly. Bytes leaves out what they sent.
	Uncounted  int       `json:"uncounted,omitempty"`
	Redactions int       `json:"redactions"`
	First      time.Time `json:"first"`
	Last       time.Time `json:"last"`
}

// An egressTally sums the records of one session and its subagents, or of all, from a time on.
type egressTally struct {
	session string
	since   time.Time

	sums     map[string]*egressSum
	contacts map[egressRoute][]egressContact
	refusals map[string][]egressContact // the gate's, by destination
	found    bool                       // the session has some record
	unread   int                        // records that are damaged, or whose content is not available
}

type egressRoute struct{ session, destination string }

// An egressContact stands for all the connections of one command to one destination.
type egressContact struct {
	call, purpose string
	at            time.Time
	offHost       bool
	counted       bool // the dialer has its own record of it
}

func (c *cli) auditEgressCommand() *cobra.Command {
	var tally egressTally
	var asJSON bool
	var since string
	cmd := &cobra.Command{
		Use: "egress", Short: "Sum the outbound requests on record, by destination", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if tally.since, err = parseSince(since); err != nil {
				return err
			}
			if err := tally.read(c.records()); err != nil {
				return err
			}
			if tally.unread > 0 {
				fmt.Fprintf(c.stderr,
					"ambit: warning: not counted: %s, encrypted, ephemeral, purged or damaged. "+
						"--identity opens encrypted ones.\n", english.Plural(tally.unread, "record", ""))
			} else if tally.session != "" && !tally.found {
				return hint.With(fmt.Errorf("no audit records of session %q", tally.session),
					"Run `ambit session list` to see the saved sessions.")
			}
			if asJSON {
				return export.JSON(c.stdout, tally.sorted(), true)
			}
			return c.printEgress(tally.sorted(), tally.unread > 0)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVarP(&tally.session, "session", "s", "",
		"count only the session with this `ID`, and its subagents")
	cmd.Flags().StringVar(&since, "since", "",
		"count only from `WHEN` on: an age such as 12h or 30d, a date, or a date and time")
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{
		time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04",
	} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	age, err := config.ParseAge(text)
	if err != nil {
		return time.Time{}, usagef("Write it as 12h, 30d, 2025-03-01 or '2025-03-01 14:00'.",
			"--since %q is neither an age nor a date", text)
	}
	return time.Now().Add(-age), nil
}

func (t *egressTally) read(records iter.Seq2[audit.Record, error]) error {
	t.sums, t.contacts = map[string]*egressSum{}, map[egressRoute][]egressContact{}
	t.refusals = map[string][]egressContact{}
	family := map[string]bool{t.session: true} // a subagent's start comes before its other records
	for r, err := range records {
		if err != nil && !errors.As(err, new(*audit.DamageError)) {
			return err
		}
		if r.Parent != "" && family[r.Parent] {
			family[r.Session] = true
		}
		t.found = t.found || family[r.Session]
		wanted := !r.Time.Before(t.since) && (t.session == "" || family[r.Session] || r.Withheld == audit.Purged)
		switch e := r.Egress; {
		case err != nil, wanted && r.Withheld != "":
			t.unread++
		case wanted && e != nil:
			t.add(r.Time, e)
			contacts := t.contacts[egressRoute{r.Session, e.Destination}]
			if len(contacts) > 0 && e.Purpose == string(egress.Command) {
				contacts[len(contacts)-1].counted = true
			}
			if refusals := t.refusals[e.Destination]; len(refusals) > 0 && e.Refused {
				refusals[len(refusals)-1].counted = true
			}
		case wanted && r.Decision != nil && !r.Decision.Allowed:
			t.noteRefusals(r)
		case wanted && r.Activity != nil:
			t.noteContacts(r)
		}
	}
	for route, contacts := range t.contacts {
		for _, v := range contacts {
			if !v.counted {
				t.add(v.at, &audit.Egress{
					Destination: route.destination, Purpose: string(egress.Command), OffHost: v.offHost,
				}).Uncounted++
			}
		}
	}
	for destination, refusals := range t.refusals {
		for _, v := range refusals {
			if !v.counted {
				t.add(v.at, &audit.Egress{
					Destination: destination, Purpose: v.purpose, OffHost: v.offHost, Refused: true,
				})
			}
		}
	}
	return nil
}

func (t *egressTally) add(at time.Time, e *audit.Egress) *egressSum {
	s := t.sums[e.Destination]
	if s == nil {
		s = &egressSum{Destination: e.Destination, First: at}
		t.sums[e.Destination] = s
	}
	if at.Before(s.First) {
		s.First = at
	}
	if at.After(s.Last) {
		s.Last = at
	}
	if !slices.Contains(s.Purposes, e.Purpose) {
		s.Purposes = append(s.Purposes, e.Purpose)
	}
	if e.Refused {
		s.Refused++
	} else {
		s.Requests++
	}
	s.OffHost, s.Bytes, s.Redactions = s.OffHost || e.OffHost, s.Bytes+e.Bytes, s.Redactions+e.Redactions
	return s
}

// noteContacts takes a command's connections from the gate's record, which also has those that bypass the proxy.
func (t *egressTally) noteContacts(r audit.Record) {
	for _, entry := range r.Activity.Reached {
		name, address, named := strings.Cut(entry, " at ")
		if !named {
			address = name
		}
		to, err := netip.ParseAddrPort(address)
		if err != nil || to.Addr().IsUnspecified() { // a unix socket, a lookup or a listener
			continue
		}
		route := egressRoute{r.Session, name}
		if contacts := t.contacts[route]; len(contacts) == 0 || contacts[len(contacts)-1].call != r.Call {
			t.contacts[route] = append(contacts, egressContact{
				call: r.Call, at: r.Time, offHost: !to.Addr().IsLoopback(),
			})
		}
	}
}

// noteRefusals takes from the gate's record the fetches and connections that may never have reached the dialer.
func (t *egressTally) noteRefusals(r audit.Record) {
	purpose := egress.Command
	if slices.ContainsFunc(r.Decision.Verdicts, isFetch) {
		purpose = egress.WebFetch
	}
	for _, v := range r.Decision.Verdicts {
		to := destinationOf(v)
		if to == (egress.Target{}) || v.Action == policy.Allow.String() {
			continue
		}
		name := to.String()
		if known := t.refusals[name]; len(known) == 0 || known[len(known)-1].call != r.Session+r.Call {
			t.refusals[name] = append(known, egressContact{
				call: r.Session + r.Call, purpose: string(purpose), at: r.Time, offHost: !to.OnHost(),
			})
		}
	}
}

func isFetch(v audit.Verdict) bool { return v.Permission == string(effect.WebFetch) }

// destinationOf returns a zero target unless v is about sending to an address.
func destinationOf(v audit.Verdict) (to egress.Target) {
	switch {
	case isFetch(v):
		if u, err := url.Parse(v.Resource); err == nil {
			to, _ = egress.TargetOf(u)
		}
	case v.Permission == string(effect.Network) && !v.Listens && !strings.HasPrefix(v.Resource, "unix:"):
		if to, _ = egress.ParseTarget(v.Resource); v.Host != "" && !to.IP.IsLoopback() {
			to, _ = egress.ParseTarget(v.Host)
		}
	}
	return to
}

// sorted puts other hosts first, and among them those that were sent most.
func (t *egressTally) sorted() []*egressSum {
	sums := slices.AppendSeq([]*egressSum{}, maps.Values(t.sums))
	slices.SortFunc(sums, func(a, b *egressSum) int {
		return cmp.Or(cmp.Compare(hostLabel(a.OffHost), hostLabel(b.OffHost)), cmp.Compare(b.Bytes, a.Bytes),
			cmp.Compare(a.Destination, b.Destination))
	})
	return sums
}

func hostLabel(offHost bool) string {
	if offHost {
		return "off-host"
	}
	return "this host"
}

func (c *cli) printEgress(sums []*egressSum, partial bool) error {
	if len(sums) == 0 {
		fmt.Fprintln(c.stderr, "No outbound requests on record"+wordIf(partial, " among the rest")+".")
		return nil
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DESTINATION\tWHERE\tPURPOSE\tREQUESTS\tBYTES\tREDACTIONS\tREFUSED\tLAST")
	for _, s := range sums {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d%s\t%d\t%d\t%s\n", printable.Line(s.Destination), hostLabel(s.OffHost),
			printable.Line(strings.Join(s.Purposes, ",")), s.Requests, s.Bytes, wordIf(s.Uncounted > 0, "+?"),
			s.Redactions, s.Refused, s.Last.Local().Format("2006-01-02 15:04"))
	}
	return table.Flush()
}

// routine reports a request that stayed on this host, which would only clutter a timeline.
func routine(r audit.Record) bool { return r.Egress != nil && !r.Egress.OffHost && !r.Egress.Refused }

func describeEgress(e *audit.Egress) (kind string, lines []string) {
	to := e.Purpose + " to " + phrases(" at ", e.Destination, wordIf(e.Address != e.Destination, e.Address))
	switch {
	case e.Refused:
		return "REFUSED", []string{to + ": nothing was sent"}
	case e.Purpose == string(egress.SSH): // ssh itself connects.
		return "admitted", []string{to}
	case e.Address == "":
		return "unsent", []string{to + ": no connection"}
	}
	return "sent", []string{
		phrases(", ", to, fmt.Sprint(e.Bytes, " bytes"),
			wordIf(e.Redactions > 0, fmt.Sprint(e.Redactions, " redactions"))),
	}
}
