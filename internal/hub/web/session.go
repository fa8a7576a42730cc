package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"

	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

const stepsPerPage = 200

type sessionPage struct {
	ID          string
	Steps       []step
	First, Next string
}

// Session shows a session of one host with its subagents, oldest step first.
func (s *Site) Session(w http.ResponseWriter, r *route.Request) error {
	form := r.URL.Query()
	p, host := sessionPage{ID: form.Get("id")}, form.Get("host")
	// A link with no number in these leads to the session's start.
	from, _ := strconv.ParseInt(form.Get("from"), 10, 64)
	show, _ := strconv.ParseInt(form.Get("show"), 10, 64)
	steps, err := s.db.Session(r.Context(), host, p.ID, from, stepsPerPage+1)
	if len(steps) > stepsPerPage && show >= steps[stepsPerPage].ID() {
		from = show
		steps, err = s.db.Session(r.Context(), host, p.ID, from, stepsPerPage+1)
	}
	if err != nil || len(steps) == 0 || p.ID == "" {
		return missing(cmp.Or(err, db.ErrNotFound), "session, or its records have been pruned")
	}
	start := "/session?" + url.Values{"host": {host}, "id": {p.ID}}.Encode()
	if from > 0 {
		p.First = start
	}
	if len(steps) > stepsPerPage {
		steps, p.Next = steps[:stepsPerPage], start+"&from="+strconv.FormatInt(steps[stepsPerPage].ID(), 10)
	}
	p.Steps = shown(steps)
	return render(s, w, r, http.StatusOK, "session", "Session", p)
}
