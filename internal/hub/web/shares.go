package web

import (
	"errors"
	"net/http"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
)

type sharesPage struct {
	Shares []db.Share
	More   bool
}

// Shares lists the active shares. The hub knows neither their titles nor their keys.
func (s *Site) Shares(w http.ResponseWriter, r *route.Request) error {
	const most = 500
	shares, err := s.db.Shares(r.Context(), most+1)
	if err != nil {
		return err
	}
	return render(s, w, r, http.StatusOK, "shares", "Shares",
		sharesPage{shares[:min(most, len(shares))], len(shares) > most})
}

// RevokeShare handles the revoke button in the list of shares.
func (s *Site) RevokeShare(w http.ResponseWriter, r *route.Request) error {
	id := r.PathValue("id")
	if err := s.db.RevokeShare(r.Context(), id); errors.Is(err, db.ErrNotFound) {
		return route.Refuse(hubapi.NotFound, "there is no such share")
	} else if err != nil {
		return err
	}
	s.log.Info("revoked a share", "user", r.User, "share", id)
	http.Redirect(w, r.Request, "/shares", http.StatusSeeOther)
	return nil
}
