package mcpserve

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"ambit/internal/session/question"
	"ambit/internal/text/printable"
)

const (
	noPassword = "The command asked for a password, and ambit never takes one through an MCP client. " +
		"The user can run it in ambit itself, or give it NOPASSWD in sudoers."
	noElicitation = "This MCP client cannot put a question to its user, as it lacks elicitation. " +
		"The user can allow this with a rule in ambit's config on the host."
)

// ask puts an approval to the client's user.
func (a *adapter) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	client := a.client.Load()
	if q.Kind != question.Approval {
		return a.unasked(noPassword)
	}
	params := client.InitializeParams()
	if params == nil || params.Capabilities == nil || params.Capabilities.Elicitation == nil {
		return a.unasked(noElicitation)
	}
	choice := &jsonschema.Schema{Type: "string", Title: "Allow?"}
	for _, option := range q.Options {
		choice.Enum = append(choice.Enum, string(option.Choice))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.gone, cancel)()
	got, err := client.Elicit(ctx, &sdk.ElicitParams{Message: describe(q), RequestedSchema: &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{"answer": choice}, Required: []string{"answer"},
	}})
	if err != nil {
		return a.unasked("The MCP client did not put the question to its user: " + err.Error())
	}
	picked, _ := got.Content["answer"].(string)
	switch {
	case got.Action == "decline":
		return q.Choose(question.Deny), nil
	case got.Action == "accept" && q.Offers(question.Choice(picked)):
		return q.Choose(question.Choice(picked)), nil
	}
	return question.Answer{}, question.ErrNoAnswer
}

// unasked notes for the result why nobody answered.
func (a *adapter) unasked(why string) (question.Answer, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.notes, why) {
		a.notes = append(a.notes, why)
	}
	return question.Answer{}, question.ErrNoAnswer
}

// describe lays a question out as plain text. The command is indented, so that none of its lines passes for a row.
func describe(q question.Question) string {
	name, _ := os.Hostname()
	lines := []string{"On " + name + ": " + q.Heading()}
	for line := range strings.Lines(strings.TrimSuffix(q.Subject+"\n"+q.Diff, "\n")) {
		lines = append(lines, "    "+printable.Exact(strings.TrimSuffix(line, "\n")))
	}
	for _, row := range q.Rows {
		lines = append(lines, q.Padded(row)+printable.Line(row.Text))
	}
	return strings.Join(lines, "\n")
}
