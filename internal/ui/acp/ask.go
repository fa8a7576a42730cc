package acp

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/page"
	"ambit/internal/session/question"
	"ambit/internal/text/printable"
)

// choose puts a permission request, and returns the index of the option that was picked. Any other reply is no answer.
func (s *link) choose(ctx context.Context, call sdk.ToolCallUpdate, options []sdk.PermissionOption) (int, error) {
	reply, err := s.conn.RequestPermission(ctx, sdk.RequestPermissionRequest{
		SessionId: s.id, ToolCall: call, Options: options,
	})
	if picked := reply.Outcome.Selected; err == nil && picked != nil && ctx.Err() == nil {
		i := slices.IndexFunc(options, func(o sdk.PermissionOption) bool { return o.OptionId == picked.OptionId })
		if i >= 0 {
			return i, nil
		}
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return 0, errors.Join(question.ErrNoAnswer, err)
}

// ask is a question.Asker.
func (s *link) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	switch q.Kind {
	case question.Approval:
		return s.approve(ctx, q)
	case question.Interview:
		return s.interview(ctx, q)
	default: // Editors log the protocol, so no password goes over it.
		return question.Answer{}, question.ErrNoAnswer
	}
}

func permissionOption(o question.Option) sdk.PermissionOption {
	option := sdk.PermissionOption{OptionId: sdk.PermissionOptionId(o.Choice), Name: o.Label}
	switch o.Choice {
	case question.Always:
		option.Kind = sdk.PermissionOptionKindAllowAlways
	case question.Deny:
		option.OptionId, option.Kind = "reject", sdk.PermissionOptionKindRejectOnce
	default:
		option.Kind = sdk.PermissionOptionKindAllowOnce
	}
	return option
}

func (s *link) approve(ctx context.Context, q question.Question) (question.Answer, error) {
	lines := []string{q.Heading(), "", q.Subject, ""}
	for _, row := range q.Rows {
		lines = append(lines, q.Padded(row)+printable.Line(row.Text))
	}
	heading, diffs := title(q.Tool, q.Subject), s.diffs(q.Diff, printable.Exact)
	if q.Hosts != "" { // An editor would take the file for one of its own.
		heading, diffs = title(q.Tool, "["+q.Hosts+"] "+q.Subject), nil
		if q.Diff != "" {
			diffs = block(printable.Exact(q.Diff))
		}
	}
	if q.Guard != "" {
		heading = "GUARDED: " + heading
	}
	content := slices.Concat(diffs, block(printable.Exact(strings.Join(lines, "\n"))))

	var options []sdk.PermissionOption
	for _, option := range q.Options {
		options = append(options, permissionOption(option))
	}
	picked, err := s.choose(ctx, sdk.ToolCallUpdate{
		ToolCallId: s.callID(q.Session, q.Call),
		Title:      sdk.PatchSet(heading),
		Kind:       sdk.PatchSet(kindOf(q.Tool)),
		Content:    sdk.PatchSet(content),
	}, options)
	return question.Answer{Picked: []int{picked}}, err
}

// interview asks the model's question as a permission request, the only kind of choice that every editor can show.
func (s *link) interview(ctx context.Context, q question.Question) (question.Answer, error) {
	const inWords = "(will answer in their next message, so end your turn with the question)"
	if len(q.Options) == 0 {
		return question.Answer{Text: inWords}, nil
	}
	var options []sdk.PermissionOption
	lines := []string{q.Document, q.Title}
	for i, option := range q.Options {
		options = append(options, sdk.PermissionOption{
			OptionId: sdk.PermissionOptionId(strconv.Itoa(i)),
			Name:     printable.Line(option.Label),
			Kind:     sdk.PermissionOptionKindAllowOnce,
		})
		lines = append(lines, "- "+option.Label+"  "+option.Detail)
	}
	options = append(options, sdk.PermissionOption{
		OptionId: "other", Name: "Something else", Kind: sdk.PermissionOptionKindRejectOnce,
	})
	id, heading := sdk.ToolCallId(transcript.NewID("ask")), printable.Line(q.Title)
	body := printable.Text(strings.TrimSpace(strings.Join(lines, "\n")))
	content := []sdk.ToolCallContent{sdk.ToolContent(sdk.TextBlock(page.Fenced("markdown", body)))}
	s.update(sdk.StartToolCall(id, heading, sdk.WithStartContent(content)))
	defer s.update(sdk.UpdateToolCall(id, sdk.WithUpdateStatus(sdk.ToolCallStatusCompleted)))
	picked, err := s.choose(ctx,
		sdk.ToolCallUpdate{ToolCallId: id, Title: sdk.PatchSet(heading), Content: sdk.PatchSet(content)}, options)
	if err == nil && picked < len(q.Options) {
		return question.Answer{Picked: []int{picked}}, nil
	}
	return question.Answer{Text: inWords}, err
}
