package hub

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
	"ambit/internal/hub/shareview"
)

// downloadBudget limits the bytes of shares held in memory for readers. Readers have no credential, so they must not
// use the hosts' budget.
const downloadBudget = 16 * hubapi.MaxShare

func shareID(r *route.Request) (string, error) {
	if id := r.PathValue("id"); id != "" && hubapi.ShareID(id) == id {
		return id, nil
	}
	return "", route.Refuse(hubapi.BadRequest, "a share's id is 26 small letters and digits from 2 to 7")
}

func (s *Server) putShare(w http.ResponseWriter, r *route.Request) error {
	id, err := shareID(r)
	if err != nil {
		return err
	}
	seconds, longest := 0, int(hubapi.LongestShareLife/time.Second)
	if text := r.URL.Query().Get(hubapi.ParamLifetime); text != "" {
		if seconds, err = strconv.Atoi(text); err != nil || seconds < 1 || seconds > longest {
			return route.Refuse(hubapi.BadRequest, "a share's lifetime is from 1 to %d seconds", longest)
		}
	}
	content, err := r.Bytes()
	if err != nil {
		return err
	}
	if len(content) == 0 {
		return route.Refuse(hubapi.BadRequest, "the share is empty")
	}
	share, err := s.DB.PutShare(r.Context(), r.Caller.ID, id, content, time.Duration(seconds)*time.Second)
	if err != nil {
		return err
	}
	return route.Reply(w, http.StatusOK, share)
}

func (s *Server) withdrawShare(w http.ResponseWriter, r *route.Request) error {
	id, err := shareID(r)
	if err != nil {
		return err
	}
	share, err := s.DB.WithdrawShare(r.Context(), r.Caller.ID, id)
	if err != nil {
		return err
	}
	return route.Reply(w, http.StatusOK, share)
}

func shareViewer() route.Handler {
	viewer := shareview.Handler()
	return func(w http.ResponseWriter, r *route.Request) error {
		viewer.ServeHTTP(w, r.Request)
		return nil
	}
}

// shareContent gives the ciphertext to anyone who knows the id.
func (s *Server) shareContent(w http.ResponseWriter, r *route.Request) error {
	share, err := s.DB.Share(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	var content []byte
	if share.State == hubapi.ShareActive {
		waitCtx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		if s.downloads.Acquire(waitCtx, share.Size) != nil {
			return route.Refuse(hubapi.Unavailable, "the hub is busy with other readers; try again")
		}
		defer s.downloads.Release(share.Size)
		// ErrNotFound means that the share has just ended.
		if content, err = s.DB.ShareContent(r.Context(), share.ID); errors.Is(err, db.ErrNotFound) {
			share, err = s.DB.Share(r.Context(), share.ID)
		}
		if err != nil {
			return err
		}
	}
	h := w.Header()
	shareview.Protect(h)
	h.Set("Ambit-Share-State", string(share.State))
	if content == nil {
		return route.Refuse(hubapi.NotFound, "this share is %s", share.State)
	}
	h.Set("Ambit-Share-Updated", share.Updated.Format(time.RFC3339))
	h.Set("Ambit-Share-Expires", share.Expires.Format(time.RFC3339))
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Length", strconv.Itoa(len(content)))
	_, err = w.Write(content)
	return err
}

func (s *Server) openShares(w http.ResponseWriter, r *route.Request) error {
	var asked hubapi.ShareIDs
	if err := r.JSON(&asked); err != nil {
		return err
	}
	if len(asked.IDs) > hubapi.MaxShareIDs {
		return route.Refuse(hubapi.TooLarge, "ask about at most %d shares at once", hubapi.MaxShareIDs)
	}
	ids, err := s.DB.OpenShares(r.Context(), asked.IDs)
	if err != nil {
		return err
	}
	return route.Reply(w, http.StatusOK, hubapi.ShareIDs{IDs: append([]string{}, ids...)})
}
