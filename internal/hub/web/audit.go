package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

const recordsPerPage = 50

type tab struct {
	Name, Link string
	Current    bool
}

type auditPage struct {
	Form                  url.Values
	Tabs                  []tab
	Records               []db.Record
	Newest, Older, Export string
}

func query(form url.Values) (db.Query, error) {
	q := db.Query{
		Text: strings.TrimSpace(form.Get("q")), Person: strings.TrimSpace(form.Get("person")),
		Host: strings.TrimSpace(form.Get("host")), Kind: chain.Kind(form.Get("kind")),
	}
	var badSince, badUntil, badID error
	q.Since, badSince = db.ParseTime(form.Get("since"))
	q.Until, badUntil = db.ParseTime(form.Get("until"))
	if form.Has("id") {
		q.ID, badID = strconv.ParseInt(form.Get("id"), 10, 64)
	}
	if err := errors.Join(badSince, badUntil, badID); err != nil {
		return q, route.Refuse(hubapi.BadRequest, "%.300v", err)
	}
	return q, nil
}

// Audit searches the records.
func (s *Site) Audit(w http.ResponseWriter, r *route.Request) error {
	p := auditPage{Form: r.URL.Query(), Export: link(r, "/audit.jsonl", "after", "")}
	q, err := query(p.Form)
	if err != nil {
		return err
	}
	var after db.Cursor
	if p.Form.Has("after") {
		if _, err := fmt.Sscanf(p.Form.Get("after"), "%d-%d", &after.Micros, &after.ID); err != nil {
			return route.Refuse(hubapi.BadRequest, "the link names no page of the search")
		}
		p.Newest = link(r, "/audit", "after", "")
	}
	if p.Records, err = s.db.Search(r.Context(), q, after, recordsPerPage+1); err != nil {
		return err
	}
	if len(p.Records) > recordsPerPage {
		p.Records = p.Records[:recordsPerPage]
		last := p.Records[recordsPerPage-1].Cursor()
		p.Older = link(r, "/audit", "after", fmt.Sprintf("%d-%d", last.Micros, last.ID))
	}
	for _, t := range []struct {
		name string
		kind chain.Kind
	}{{"Everything", ""}, {"Commands", chain.Command}, {"Denials", chain.Denial}, {"Approvals", chain.Approval}} {
		form := r.URL.Query()
		form.Del("after")
		form.Set("kind", string(t.kind))
		p.Tabs = append(p.Tabs, tab{t.name, "/audit?" + form.Encode(), t.kind == q.Kind})
	}
	return render(s, w, r, http.StatusOK, "audit", "Audit", p)
}

// Export sends all that a search finds, as JSON lines.
func (s *Site) Export(w http.ResponseWriter, r *route.Request) error {
	q, err := query(r.URL.Query())
	if err != nil {
		return err
	}
	if q.ID != 0 { // one record is for reading in place
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	} else {
		w.Header().Set("Content-Type", "application/jsonl")
		w.Header().Set("Content-Disposition", `attachment; filename="ambit-audit.jsonl"`)
		s.log.Info("exporting records", "user", r.User, "query", r.URL.RawQuery)
	}
	return s.db.Export(r.Context(), q, w)
}
