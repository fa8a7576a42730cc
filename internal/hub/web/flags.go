package web

import (
	"errors"
	"fmt"
	"net/http"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

type flagsPage struct {
	Flags []db.Flag
	More  bool
}

// Flags lists what was found wrong.
func (s *Site) Flags(w http.ResponseWriter, r *route.Request) error {
	const most = 500
	flags, err := s.db.Flags(r.Context(), r.URL.Query().Get("host"), most+1)
	if err != nil {
		return err
	}
	return render(s, w, r, http.StatusOK, "flags", "Flags", flagsPage{flags[:min(most, len(flags))], len(flags) > most})
}

type flagPage struct {
	db.Flag
	Host             db.Host
	Subjects, Beside []exhibit
}

type exhibit struct {
	db.Exhibit
	Text  string
	Again bool // another version of it came earlier
}

func (s *Site) findFlag(r *route.Request) (db.Flag, error) {
	id, err := number(r.PathValue("id"))
	if err != nil {
		return db.Flag{}, err
	}
	f, err := s.db.Flag(r.Context(), id)
	return f, missing(err, "flag")
}

// Flag shows one flag with the records that differ.
func (s *Site) Flag(w http.ResponseWriter, r *route.Request) (err error) {
	var p flagPage
	if p.Flag, err = s.findFlag(r); err != nil {
		return err
	}
	if p.Host, err = s.db.FindHost(r.Context(), p.HostID); err != nil {
		return err
	}
	found, err := s.db.Exhibits(r.Context(), p.Flag)
	if err != nil {
		return err
	}
	for i, e := range found {
		if e.Seq == 0 {
			e.Summary = chain.Claimed(e.Line).Summary
		}
		x := exhibit{e, string(e.Line), e.Seq > 0 && i > 0 && found[i-1].Seq == e.Seq}
		if e.Seq == p.Seq || e.Seq == 0 {
			p.Subjects = append(p.Subjects, x)
		} else {
			p.Beside = append(p.Beside, x)
		}
	}
	return render(s, w, r, http.StatusOK, "flag", "Flag", p)
}

// ClearFlag marks a flag as dealt with.
func (s *Site) ClearFlag(w http.ResponseWriter, r *route.Request) error {
	f, err := s.findFlag(r)
	if err != nil {
		return err
	}
	// If there was nothing to clear, the flag's page says how it stands.
	if err := s.db.ClearFlags(r.Context(), f.HostID, f.ID, r.User); err != nil && !errors.Is(err, db.ErrNotFound) {
		return err
	}
	http.Redirect(w, r.Request, fmt.Sprint("/flags/", f.ID), http.StatusSeeOther)
	return nil
}
