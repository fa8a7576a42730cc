package acp

import (
	"encoding/json"
	"path/filepath"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/record/page"
	"ambit/internal/text/printable"
)

func kindOf(tool string) sdk.ToolKind {
	switch tool {
	case "read":
		return sdk.ToolKindRead
	case "edit", "write":
		return sdk.ToolKindEdit
	case "grep", "glob":
		return sdk.ToolKindSearch
	case "bash":
		return sdk.ToolKindExecute
	case "webfetch":
		return sdk.ToolKindFetch
	case "plan_enter", "plan_exit":
		return sdk.ToolKindSwitchMode
	}
	return sdk.ToolKindOther
}

func title(tool, what string) string {
	if tool == "bash" && what != "" {
		return printable.Line(what)
	}
	return printable.Line(strings.TrimSpace(tool + " " + what))
}

func (s *link) begun(id sdk.ToolCallId, c transcript.Call) sdk.SessionUpdate {
	kind := kindOf(c.Tool)
	options := []sdk.ToolCallStartOpt{sdk.WithStartKind(kind), sdk.WithStartStatus(sdk.ToolCallStatusPending)}
	if json.Valid([]byte(c.Input)) {
		options = append(options, sdk.WithStartRawInput(json.RawMessage(c.Input)))
	}
	if c.Title != "" && c.Display.Hosts == "" && (kind == sdk.ToolKindRead || kind == sdk.ToolKindEdit) {
		name, _, _ := strings.Cut(c.Title, transcript.CheckedBy)
		options = append(options, sdk.WithStartLocations([]sdk.ToolCallLocation{{Path: s.absolute(name)}}))
	}
	return sdk.StartToolCall(id, title(c.Tool, c.Title), options...)
}

func (s *link) absolute(name string) string {
	places := s.workspace.Config().Places
	if name = fspath.ExpandHome(name, places.Home); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(places.Dir, name)
}

// block keeps text as text in an editor that renders Markdown.
func block(text string) []sdk.ToolCallContent {
	return []sdk.ToolCallContent{sdk.ToolContent(sdk.TextBlock(page.Fenced("", printable.Text(text))))}
}

// diffs gives each hunk of one file's unified diff as old and new text, which is what editors draw a diff from.
func (s *link) diffs(diff string, escape func(string) string) []sdk.ToolCallContent {
	header, hunks, ok := strings.Cut(diff, "\n@@")
	_, name, named := strings.Cut(header, "\n+++ ")
	if !ok || !named {
		return nil
	}
	var content []sdk.ToolCallContent
	for hunk := range strings.SplitSeq(hunks, "\n@@") {
		var before, after strings.Builder
		for _, line := range strings.Split(hunk, "\n")[1:] {
			if line == "" || line[0] == '\\' {
				continue
			}
			if line[0] != '+' {
				before.WriteString(line[1:] + "\n")
			}
			if line[0] != '-' {
				after.WriteString(line[1:] + "\n")
			}
		}
		content = append(content,
			sdk.ToolDiffContent(s.absolute(name), escape(after.String()), escape(before.String())))
	}
	return content
}
