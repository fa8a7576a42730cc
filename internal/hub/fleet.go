package hub

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/chain"
	"ambit/internal/hub/db"
	"ambit/internal/hub/route"
	"ambit/internal/text/printable"
)

func (s *Server) enrol(w http.ResponseWriter, r *route.Request) error {
	var e hubapi.Enrolment
	if err := r.JSON(&e); err != nil {
		return err
	}
	e.Token, e.Name = strings.TrimSpace(e.Token), strings.TrimSpace(e.Name)
	switch {
	case !strings.HasPrefix(e.Token, hubapi.TokenPrefix):
		return route.Refuse(hubapi.BadToken, "that is not an enrolment token, which begins with %s", hubapi.TokenPrefix)
	case !hubapi.IsCredential(e.Credential):
		return route.Refuse(hubapi.BadRequest,
			"the credential must be %s and 52 random characters of base32", hubapi.CredentialPrefix)
	case e.Name == "" || len(e.Name) > hubapi.MaxName || printable.Line(e.Name) != e.Name:
		return route.Refuse(hubapi.BadRequest, "the host needs a name of up to %d bytes, all printable", hubapi.MaxName)
	}
	h, err := s.DB.Enrol(r.Context(), e)
	if err != nil {
		return err
	}
	s.Log.Info("enrolled", "host", h.ID, "name", h.Name, "group", h.Group, "from", r.Address)
	return route.Reply(w, http.StatusOK, h.Host)
}

func (s *Server) host(w http.ResponseWriter, r *route.Request) error {
	return route.Reply(w, http.StatusOK, r.Caller.Host)
}

func (s *Server) policy(w http.ResponseWriter, r *route.Request) error {
	status, reported := hubapi.StatusOf(r.Header)
	status.Enforcement = cmp.Or(status.Enforcement, r.Caller.Enforcement)
	if reported && status != r.Caller.Status {
		if err := s.DB.Report(r.Context(), r.Caller.ID, status); err != nil {
			return err
		}
	}
	if s.Poll > 0 {
		w.Header().Set(hubapi.HeaderPoll, strconv.FormatFloat(s.Poll.Seconds(), 'f', -1, 64))
	}
	tag, err := s.DB.PolicyTag(r.Context(), r.Caller.Group)
	switch {
	case errors.Is(err, db.ErrNotFound):
		w.WriteHeader(http.StatusNoContent)
		return nil
	case err != nil:
		return err
	case strings.Contains(r.Header.Get("If-None-Match"), tag): // a proxy that compresses makes the tag weak
		w.Header().Set("ETag", `"`+tag+`"`)
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	p, err := s.DB.Policy(r.Context(), r.Caller.Group)
	if err != nil {
		return err
	}
	w.Header().Set("ETag", `"`+p.Tag+`"`)
	return route.Reply(w, http.StatusOK, p.Policy)
}

func logName(r *route.Request) (string, error) {
	name := r.URL.Query().Get(hubapi.ParamLog)
	if len(name) > hubapi.MaxName || name == db.HubLog || printable.Line(name) != name {
		return "", route.Refuse(hubapi.BadRequest,
			"a log's name has up to %d bytes, all printable, and is not %s", hubapi.MaxName, db.HubLog)
	}
	return name, nil
}

func (s *Server) auditHead(w http.ResponseWriter, r *route.Request) error {
	log, err := logName(r)
	if err != nil {
		return err
	}
	head, err := s.DB.Head(r.Context(), r.Caller.ID, log)
	if err != nil {
		return err
	}
	return route.Reply(w, http.StatusOK, head)
}

func (s *Server) audit(w http.ResponseWriter, r *route.Request) error {
	log, err := logName(r)
	if err != nil {
		return err
	}
	body, err := r.Bytes()
	switch {
	case err != nil:
		return err
	case len(body) > 0 && body[len(body)-1] != '\n':
		return route.Refuse(hubapi.BadRequest, "the last line has no line feed; send only whole lines")
	case bytes.Count(body, []byte("\n")) > hubapi.MaxBatchLines:
		return route.Refuse(hubapi.TooLarge, "a batch may have at most %d lines", hubapi.MaxBatchLines)
	}
	batch := db.Batch{Host: r.Caller.ID, Log: log, Missing: r.URL.Query().Get(hubapi.ParamMissing)}
	for line := range bytes.Lines(body) {
		batch.Lines = append(batch.Lines, chain.Parse(line[:len(line)-1]))
	}
	receipt, err := s.DB.Ingest(r.Context(), batch)
	if err != nil {
		return err
	}
	s.metrics.stored.Add(int64(receipt.Stored))
	s.metrics.known.Add(int64(receipt.Known))
	for _, detail := range receipt.Flagged {
		s.Log.Warn("flagged", "host", r.Caller.ID, "name", r.Caller.Name, "log", log, "detail", detail)
	}
	return route.Reply(w, http.StatusOK, receipt)
}

func (s *Server) auditDamage(w http.ResponseWriter, r *route.Request) error {
	log, err := logName(r)
	if err != nil {
		return err
	}
	var report hubapi.DamageReport
	if err := r.JSON(&report); err != nil {
		return err
	}
	if len(report.Faults) > hubapi.MaxFaults {
		return route.Refuse(hubapi.TooLarge, "a report may have at most %d faults", hubapi.MaxFaults)
	}
	raised, err := s.DB.FlagDamage(r.Context(), r.Caller.ID, log, report.Faults)
	if err != nil {
		return err
	}
	for _, detail := range raised {
		s.Log.Warn("flagged", "host", r.Caller.ID, "name", r.Caller.Name, "log", log, "detail", detail)
	}
	return route.Reply(w, http.StatusOK, hubapi.Receipt{Flagged: raised})
}
