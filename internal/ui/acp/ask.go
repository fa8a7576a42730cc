package acp

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/record/page"
	"ambit/internal/text/printable"
)

// choose puts a permission request, and returns the option that was picked. Any other reply is no answer.
func (s *session) choose(ctx context.Context, call sdk.ToolCallUpdate, options []sdk.PermissionOption) (sdk.PermissionOption, error) {
	reply, err := s.conn.RequestPermission(ctx, sdk.RequestPermissionRequest{SessionId: s.id, ToolCall: call, Options: options})
	if picked := reply.Outcome.Selected; err == nil && picked != nil && ctx.Err() == nil {
		if i := slices.IndexFunc(options, func(o sdk.PermissionOption) bool { return o.OptionId == picked.OptionId }); i >= 0 {
			return options[i], nil
		}
	}
	if ctx.Err() != nil {
		return sdk.PermissionOption{}, ctx.Err()
	}
	return sdk.PermissionOption{}, errors.Join(gate.ErrNoAnswer, err)
}

// Approve implements gate.Asker.
func (s *session) Approve(ctx context.Context, q gate.Question) (gate.Answer, error) {
	lines := []string{q.Heading(), "", q.Title, ""}
	for _, row := range q.Rows {
		lines = append(lines, q.Padded(row)+printable.Line(row.Text))
	}
	heading := title(q.Tool, q.Title)
	if q.Guard() != "" {
		heading = "GUARDED: " + heading
	}
	content := append(s.diffs(q.Diff, printable.Exact), block(printable.Exact(strings.Join(lines, "\n")))...)

	options := []sdk.PermissionOption{
		{OptionId: "once", Name: "Once", Kind: sdk.PermissionOptionKindAllowOnce},
		{OptionId: "always", Name: "Always, for this session", Kind: sdk.PermissionOptionKindAllowAlways},
	}
	if slices.Contains(q.Choices, gate.Everything) {
		options = append(options, sdk.PermissionOption{
			OptionId: "everything", Name: "Everything that this command does", Kind: sdk.PermissionOptionKindAllowOnce,
		})
	}
	options = append(options, sdk.PermissionOption{OptionId: "reject", Name: "Deny", Kind: sdk.PermissionOptionKindRejectOnce})
	picked, err := s.choose(ctx, sdk.ToolCallUpdate{
		ToolCallId: s.callID(q.Session, q.Call), Title: sdk.PatchSet(heading), Kind: sdk.PatchSet(kindOf(q.Tool)), Content: sdk.PatchSet(content),
	}, options)
	switch picked.OptionId {
	case "once":
		return gate.Answer{Choice: gate.Once}, nil
	case "always":
		return gate.Answer{Choice: gate.Always}, nil
	case "everything":
		return gate.Answer{Choice: gate.Everything}, nil
	}
	return gate.Answer{}, err
}

// Password implements gate.Asker. Editors log the protocol, so no secret goes over it.
func (s *session) Password(context.Context, string, string) (string, error) {
	return "", gate.ErrNoAnswer
}

// Interview implements tool.Interviewer with the one choice that every editor can show.
func (s *session) Interview(ctx context.Context, q tool.Query) ([]string, error) {
	const inWords = "(will answer in their next message, so end your turn with the question)"
	if len(q.Options) == 0 {
		return []string{inWords}, nil
	}
	var options []sdk.PermissionOption
	lines := []string{q.Plan, q.Question}
	for i, option := range q.Options {
		options = append(options, sdk.PermissionOption{
			OptionId: sdk.PermissionOptionId(strconv.Itoa(i)), Name: printable.Line(option.Label), Kind: sdk.PermissionOptionKindAllowOnce,
		})
		lines = append(lines, "- "+option.Label+"  "+option.Description)
	}
	options = append(options, sdk.PermissionOption{OptionId: "other", Name: "Something else", Kind: sdk.PermissionOptionKindRejectOnce})
	id, heading := sdk.ToolCallId(transcript.NewID("ask")), printable.Line(q.Question)
	content := []sdk.ToolCallContent{sdk.ToolContent(sdk.TextBlock(page.Fenced("markdown", printable.Text(strings.TrimSpace(strings.Join(lines, "\n"))))))}
	s.update(sdk.StartToolCall(id, heading, sdk.WithStartContent(content)))
	defer s.update(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(sdk.ToolCallStatusCompleted)))
	picked, err := s.choose(ctx, sdk.ToolCallUpdate{ToolCallId: id, Title: sdk.PatchSet(heading), Content: sdk.PatchSet(content)}, options)
	if i := slices.IndexFunc(options, func(o sdk.PermissionOption) bool { return o.OptionId == picked.OptionId }); i >= 0 && i < len(q.Options) {
		return []string{q.Options[i].Label}, nil
	}
	return []string{inWords}, err
}
