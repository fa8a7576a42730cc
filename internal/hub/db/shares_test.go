package db_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
)

func (s store) sharer(name string) string {
	token := must(s.NewTokens(s.Context(), "web", time.Now().Add(time.Hour), 1))[0]
	return must(s.Enrol(s.Context(), hubapi.Enrolment{Token: token, Credential: hubapi.NewCredential(), Name: name})).ID
}

func problemCode(_ hubapi.Share, err error) hubapi.Code {
	problem, _ := errors.AsType[hubapi.Problem](err)
	return problem.Code
}

func sharesEndForGood(s store) {
	ctx, owner, other := s.Context(), s.sharer("owner"), s.sharer("other")
	made := must(s.PutShare(ctx, owner, "a", []byte("old"), time.Hour))
	updated := must(s.PutShare(ctx, owner, "a", []byte("\x00\xff"), 0))
	equal(s.T, "the expiry after an update", updated.Expires.UnixMicro(), made.Expires.UnixMicro())
	equal(s.T, "another host's update", problemCode(s.PutShare(ctx, other, "a", []byte("x"), 0)), hubapi.Forbidden)
	equal(s.T, "another host's revoke", problemCode(s.WithdrawShare(ctx, other, "a")), hubapi.Forbidden)
	equal(s.T, "the content", string(must(s.replica().ShareContent(ctx, "a"))), "\x00\xff")

	must(s.PutShare(ctx, owner, "b", []byte("x"), time.Hour))
	must(s.PutShare(ctx, owner, "c", []byte("x"), time.Nanosecond))
	equal(s.T, "open shares", len(must(s.Shares(ctx, 10))), 2)
	must(s.WithdrawShare(ctx, owner, "a"))
	must(0, s.RevokeShare(ctx, "b", "admin"))
	equal(s.T, "revoking before the upload", must(s.WithdrawShare(ctx, owner, "d")).State, hubapi.ShareUnknown)
	for range 2 { // before a sweep, and after
		for id, want := range map[string]hubapi.ShareState{
			"a": hubapi.ShareRevoked, "b": hubapi.ShareRevoked, "c": hubapi.ShareExpired, "d": hubapi.ShareRevoked,
		} {
			equal(s.T, "an update of "+id, must(s.PutShare(ctx, owner, id, []byte("back"), time.Hour)).State, want)
			_, err := s.ShareContent(ctx, id)
			equal(s.T, id+" has no content", errors.Is(err, db.ErrNotFound), true)
		}
		must(0, s.SweepShares(ctx))
	}
	equal(s.T, "the size after a sweep", must(s.Share(ctx, "c")).Size, 0)
}

func sharesAreLimited(s store) {
	ctx, host := s.Context(), s.sharer("busy")
	var refused atomic.Int32
	race(4, func(n int) {
		for i := range db.MaxShares/4 + 1 {
			if problemCode(s.PutShare(ctx, host, fmt.Sprint(n, "-", i), []byte("x"), 0)) == hubapi.TooLarge {
				refused.Add(1)
			}
		}
	})
	open := must(s.Shares(ctx, 2*db.MaxShares))
	equal(s.T, "open shares", len(open), db.MaxShares)
	equal(s.T, "refusals", refused.Load(), 4)
	must(s.PutShare(ctx, host, open[0].ID, []byte("an update"), 0))
	must(s.WithdrawShare(ctx, host, open[0].ID))
	must(s.PutShare(ctx, host, "in its place", []byte("x"), 0))
}
