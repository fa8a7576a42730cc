package web

import (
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

// ConfirmRevokeShare asks before a share is revoked.
func (s *Site) ConfirmRevokeShare(w http.ResponseWriter, r *route.Request) error {
	share, err := s.db.Share(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if share.State != hubapi.ShareActive {
		return route.Refuse(hubapi.NotFound, "this share is %s", share.State)
	}
	return render(s, w, r, http.StatusOK, "confirm", "Revoke this share?", confirmation{
		Subject: share.ID + ", from " + share.HostName, Action: "/shares/" + share.ID + "/revoke", Back: "/shares",
		Effect: "Its link stops opening, and its content is deleted for good.",
	})
}

// RevokeShare deletes a share's content.
func (s *Site) RevokeShare(w http.ResponseWriter, r *route.Request) error {
	id := r.PathValue("id")
	if err := s.db.RevokeShare(r.Context(), id, r.User); err != nil {
		return missing(err, "share")
	}
	s.log.Info("revoked a share", "user", r.User, "share", id)
	http.Redirect(w, r.Request, "/shares", http.StatusSeeOther)
	return nil
}
