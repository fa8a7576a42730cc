package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
	"ambit/internal/record/audit"
	"ambit/internal/record/calls"
)

const rowsPerPage = 50

// paging has the links to the other pages of a list that goes back in time.
type paging struct{ Newest, Older string }

// paged gets the page of rows that r asks for.
func paged[T interface{ Cursor() db.Cursor }](
	r *route.Request, get func(after db.Cursor, n int) ([]T, error),
) (rows []T, p paging, err error) {
	var after db.Cursor
	if text := r.URL.Query().Get("after"); text != "" {
		if _, err := fmt.Sscanf(text, "%d-%d", &after.Micros, &after.ID); err != nil {
			return nil, p, route.Refuse(hubapi.BadRequest, "the link names no page of the search")
		}
		p.Newest = link(r, r.URL.Path, "after", "")
	}
	if rows, err = get(after, rowsPerPage+1); len(rows) > rowsPerPage {
		rows = rows[:rowsPerPage]
		last := rows[rowsPerPage-1].Cursor()
		p.Older = link(r, r.URL.Path, "after", fmt.Sprintf("%d-%d", last.Micros, last.ID))
	}
	return rows, p, err
}

type auditPage struct {
	paging
	Form     url.Values
	Outcomes []calls.Outcome
	Steps    []step
	Export   string
}

func outcomes() []calls.Outcome {
	return append(calls.Outcomes(), db.Relayed, db.Event, calls.Outcome(audit.Sealed), calls.Outcome(audit.Ephemeral),
		calls.Outcome(audit.Purged), calls.Outcome(chain.Damaged))
}

func filter(form url.Values) (db.Filter, error) {
	field := func(name string) string { return strings.TrimSpace(form.Get(name)) }
	f := db.Filter{
		Text: field("q"), Person: field("person"), Host: field("host"), Outcome: calls.Outcome(field("outcome")),
	}
	var badSince, badUntil, badHours, badOutcome error
	f.Since, badSince = db.ParseTime(field("since"))
	f.Until, badUntil = db.ParseTime(field("until"))
	f.Hours, badHours = db.ParseHours(field("from"), field("to"))
	if f.Outcome != "" && !slices.Contains(outcomes(), f.Outcome) {
		badOutcome = fmt.Errorf("%.40q is not an outcome", f.Outcome)
	}
	if err := errors.Join(badSince, badUntil, badHours, badOutcome); err != nil {
		return f, route.Refuse(hubapi.BadRequest, "%.300v", err)
	}
	return f, nil
}

// Audit searches the calls.
func (s *Site) Audit(w http.ResponseWriter, r *route.Request) error {
	f, err := filter(r.URL.Query())
	if err != nil {
		return err
	}
	found, pages, err := paged(r, func(after db.Cursor, n int) ([]db.Step, error) {
		return s.db.Steps(r.Context(), f, after, n)
	})
	if err != nil {
		return err
	}
	return render(s, w, r, http.StatusOK, "audit", "Audit",
		auditPage{pages, r.URL.Query(), outcomes(), shown(found), link(r, "/audit.jsonl", "after", "")})
}

type recordsPage struct {
	paging
	Records []db.Record
}

// Records lists the lines as they came.
func (s *Site) Records(w http.ResponseWriter, r *route.Request) error {
	records, pages, err := paged(r, func(after db.Cursor, n int) ([]db.Record, error) {
		return s.db.Search(r.Context(), db.Query{Host: r.URL.Query().Get("host")}, after, n)
	})
	if err != nil {
		return err
	}
	return render(s, w, r, http.StatusOK, "records", "Records", recordsPage{pages, records})
}

// number reads an ID from a link.
func number(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 1 {
		return 0, route.Refuse(hubapi.BadRequest, "%.40q in the link is not an ID", text)
	}
	return n, nil
}

// Export sends as JSON lines one record, those of one step, or those of all that a search finds.
func (s *Site) Export(w http.ResponseWriter, r *route.Request) error {
	form := r.URL.Query()
	if form.Has("id") || form.Has("step") {
		id, err := number(form.Get("id") + form.Get("step"))
		if err != nil {
			return err
		}
		one := db.Step{Records: []int64{id}}
		if form.Has("step") {
			if one, err = s.db.Step(r.Context(), id); err != nil {
				return missing(err, "call")
			}
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8") // for reading in place
		return s.db.ExportRecords(r.Context(), w, one)
	}
	f, err := filter(form)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", `attachment; filename="ambit-audit.jsonl"`)
	s.log.Info("exporting records", "user", r.User, "query", r.URL.RawQuery)
	return s.db.ExportSteps(r.Context(), f, w)
}
