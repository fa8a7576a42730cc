package web

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

const hostsPerPage = 100

type hostsPage struct {
	Active, Flagged, Behind, Weak int
	Filter, Previous, Next        string
	Hosts                         []db.Member
	Policies                      []db.Policy
}

// Hosts lists the fleet, with those that need attention first.
func (s *Site) Hosts(w http.ResponseWriter, r *route.Request) error {
	fleet, err := s.db.Fleet(r.Context())
	if err != nil {
		return err
	}
	p := hostsPage{Filter: strings.TrimSpace(r.URL.Query().Get("q"))}
	if p.Policies, err = s.db.Policies(r.Context()); err != nil {
		return err
	}
	for _, m := range fleet {
		if strings.Contains(strings.ToLower(m.Name+"\n"+m.Group+"\n"+m.ID), strings.ToLower(p.Filter)) {
			p.Hosts = append(p.Hosts, m)
		}
		p.tally(m)
	}
	slices.SortStableFunc(p.Hosts, func(a, b db.Member) int { return cmp.Compare(urgency(b), urgency(a)) })
	from, _ := strconv.Atoi(r.URL.Query().Get("from"))
	from = min(max(from, 0), len(p.Hosts))
	to := min(from+hostsPerPage, len(p.Hosts))
	if from > 0 {
		p.Previous = link(r, "/", "from", strconv.Itoa(max(from-hostsPerPage, 0)))
	}
	if to < len(p.Hosts) {
		p.Next = link(r, "/", "from", strconv.Itoa(to))
	}
	p.Hosts = p.Hosts[from:to]
	return render(s, w, r, http.StatusOK, "hosts", "Hosts", p)
}

func (p *hostsPage) tally(m db.Member) {
	if len(m.Flags) > 0 {
		p.Flagged++
	}
	if m.Revoked.IsZero() {
		p.Active++
	}
	if m.Behind() {
		p.Behind++
	}
	if weak(m) {
		p.Weak++
	}
}

func weak(m db.Member) bool {
	return m.Revoked.IsZero() && m.Enforcement != "" && m.Enforcement != "full"
}

func urgency(m db.Member) int {
	switch {
	case len(m.Flags) > 0:
		return 2
	case m.Behind() || weak(m):
		return 1
	case !m.Revoked.IsZero():
		return -1
	}
	return 0
}

// ConfirmRevokeHost asks before a host is revoked.
func (s *Site) ConfirmRevokeHost(w http.ResponseWriter, r *route.Request) error {
	h, err := s.db.FindHost(r.Context(), r.PathValue("id"))
	if err != nil {
		return missing(err, "host")
	}
	return render(s, w, r, http.StatusOK, "confirm", "Revoke this host?", confirmation{
		Subject: h.Name + " (" + h.ID + ")", Action: "/hosts/" + h.ID + "/revoke", Back: "/flags?host=" + h.ID,
		Effect: "Its credential ends for good: it gets no new policy, and ships no more records. " +
			"Those that it has sent stay.",
	})
}

// RevokeHost ends a host's credential.
func (s *Site) RevokeHost(w http.ResponseWriter, r *route.Request) error {
	if err := s.db.RevokeHost(r.Context(), r.PathValue("id"), r.User); err != nil {
		return missing(err, "host")
	}
	s.log.Info("revoked a host", "user", r.User, "host", r.PathValue("id"))
	http.Redirect(w, r.Request, "/", http.StatusSeeOther)
	return nil
}
