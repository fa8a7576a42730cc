package acp

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
)

const pageSize = 200

func (s *server) ListSessions(ctx context.Context, r sdk.ListSessionsRequest) (sdk.ListSessionsResponse, error) {
	list := sdk.ListSessionsResponse{Sessions: []sdk.SessionInfo{}}
	if r.Cursor != nil && !regexp.MustCompile(`^\d{20} `).MatchString(*r.Cursor) {
		return list, rpcError(&hint.UsageError{Err: errors.New("the cursor is not one that session/list gave")})
	}
	all, err := s.stored(ctx)
	if err != nil {
		return list, rpcError(err)
	}
	dir := ""
	if r.Cwd != nil {
		dir, _ = s.folder(*r.Cwd)
	}
	all = slices.DeleteFunc(all, func(info transcript.Session) bool {
		// An encrypted session does not tell its folder.
		return info.Directory == "" || dir != "" && info.Directory != dir ||
			r.Cursor != nil && position(info) >= *r.Cursor
	})
	slices.SortFunc(all, func(a, b transcript.Session) int { return strings.Compare(position(b), position(a)) })
	if len(all) > pageSize {
		all = all[:pageSize]
		list.NextCursor = new(position(all[pageSize-1]))
	}
	for _, info := range all {
		list.Sessions = append(list.Sessions, sdk.SessionInfo{
			SessionId: sdk.SessionId(info.ID),
			Cwd:       info.Directory,
			Title:     &info.Title,
			UpdatedAt: new(info.Updated.Format(time.RFC3339)),
		})
	}
	return list, nil
}

// position sorts sessions by their last use. As a cursor it stays good while others are added or deleted.
func position(info transcript.Session) string {
	return fmt.Sprintf("%020d %s", max(info.Updated.UnixNano(), 0), info.ID)
}

func (s *server) stored(ctx context.Context) ([]transcript.Session, error) {
	places, err := config.Locate(s.opts.Config)
	if err != nil {
		return nil, err
	}
	saved, err := store.Open(ctx, places.Data)
	if err != nil {
		return nil, err
	}
	all, err := saved.List(ctx, 0)
	return all, errors.Join(err, saved.Close())
}
