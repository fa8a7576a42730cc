package acp

import (
	"fmt"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/record/store"
)

func TestListFiltersBeforeItPages(t *testing.T) {
	home, other := fspath.Real(t.TempDir()), fspath.Real(t.TempDir())
	env := map[string]string{"HOME": home, "AMBIT_DATA_DIR": home + "/data"}
	s := &server{opts: Options{Config: config.Options{
		Dir: home, Unenrolled: true, Getenv: func(name string) string { return env[name] },
	}}}
	// The oldest session is the only one of its folder, and the others were all used at the same moment.
	now := time.Now()
	old := transcript.Session{ID: "ses_old", Directory: home, Updated: now.Add(-time.Hour)}
	all := []store.FullSession{{Session: old}}
	for i := range pageSize + 5 {
		info := transcript.Session{ID: fmt.Sprint("ses_", i), Directory: other, Updated: now}
		all = append(all, store.FullSession{Session: info})
	}
	saved, err := store.Open(t.Context(), env["AMBIT_DATA_DIR"])
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	if err := saved.Add(t.Context(), all); err != nil {
		t.Fatal(err)
	}
	list := func(r sdk.ListSessionsRequest) sdk.ListSessionsResponse {
		got, err := s.ListSessions(t.Context(), r)
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	if got := list(sdk.ListSessionsRequest{Cwd: &home}); len(got.Sessions) != 1 || got.NextCursor != nil {
		t.Errorf("the folder's list is %+v", got)
	}
	first := list(sdk.ListSessionsRequest{})
	second := list(sdk.ListSessionsRequest{Cursor: first.NextCursor})
	seen := map[sdk.SessionId]bool{}
	for _, info := range append(first.Sessions, second.Sessions...) {
		seen[info.SessionId] = true
	}
	if len(first.Sessions) != pageSize || len(second.Sessions) != 6 || len(seen) != len(all) ||
		second.NextCursor != nil {
		t.Errorf("pages of %d and %d name %d sessions", len(first.Sessions), len(second.Sessions), len(seen))
	}
	if _, err := s.ListSessions(t.Context(), sdk.ListSessionsRequest{Cursor: new("x")}); err == nil {
		t.Error("a made-up cursor was taken")
	}
}
