package tool

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/policy/effect"
)

//go:embed task.md
var taskDescription string

// A Subagent is an agent that the task tool can start.
type Subagent struct {
	Name, Description string
	Hidden            bool // it can be started, but the model is not told of it
}

// A Delegate runs a subagent to its answer, in a session of its own.
type Delegate func(ctx context.Context, agent, title, prompt string) (answer, session string, err error)

// Task hands jobs to subagents.
func (w *Workspace) Task(agents []Subagent, delegate Delegate) Tool {
	const schema = `{"type":"object","properties":{"description":{"type":"string","description":"3-5 words"},` +
		`"prompt":{"type":"string"},"subagent_type":{"type":"string"}},` +
		`"required":["description","prompt","subagent_type"]}`
	var listing strings.Builder
	for _, a := range agents {
		if !a.Hidden {
			fmt.Fprintf(&listing, "\n- %s: %s", a.Name, clip(strings.Join(strings.Fields(a.Description), " "), 400))
		}
	}
	return Tool{
		Tool: model.Tool{
			Name: "task", Description: taskDescription + listing.String(), Schema: json.RawMessage(schema),
		},
		Permission: effect.Task,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args struct {
				Description, Prompt string
				Agent               string `json:"subagent_type"`
			}
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			if strings.TrimSpace(args.Prompt) == "" {
				return nil, errors.New(`"prompt" is required`)
			}
			if !slices.ContainsFunc(agents, func(a Subagent) bool { return a.Name == args.Agent }) {
				return nil, fmt.Errorf("there is no subagent %q; subagent_type is one of:%s",
					args.Agent, listing.String())
			}
			title := cmp.Or(args.Description, clip(args.Prompt, 60))
			return &Plan{
				Title:   args.Agent + ": " + title,
				Effects: []effect.Effect{{Permission: effect.Task, Resource: args.Agent}},
				Run: func(ctx context.Context, _ Pass) (Result, error) {
					answer, session, err := delegate(ctx, args.Agent, title, args.Prompt)
					output := w.newDocument()
					_, _ = io.WriteString(output, answer)
					var result Result
					result.Output, result.Display.OutputFile = output.Finish()
					result.Display.Session = session
					if err == nil && result.Output == "" {
						result.Output = "The subagent gave no answer."
					}
					return result, err
				},
			}, nil
		},
	}
}
