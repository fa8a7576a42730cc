package tool

import (
	"context"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/policy/effect"
)

var (
	//go:embed plan_enter.md
	planEnterDescription string
	//go:embed plan_exit.md
	planExitDescription string
)

// PlanEnter switches the session to the plan agent.
func PlanEnter(enter func(context.Context) error) Tool {
	return Tool{
		Tool: model.Tool{
			Name:        "plan_enter",
			Description: planEnterDescription,
			Schema:      json.RawMessage(`{"type":"object","properties":{}}`),
		},
		Permission: effect.PlanEnter,
		Plan: func(json.RawMessage) (*Plan, error) {
			return &Plan{
				Effects: []effect.Effect{{Permission: effect.PlanEnter, Resource: "*"}},
				Run: func(ctx context.Context, _ Pass) (Result, error) {
					if err := enter(ctx); err != nil {
						return Result{}, err
					}
					return Result{Output: "You are in plan mode. Investigate, then call plan_exit with the plan."}, nil
				},
			}, nil
		},
	}
}

// PlanExit asks the user to approve a plan, and if they do, leaves plan mode.
func PlanExit(interview Interviewer, leave func(context.Context) error) Tool {
	const schema = `{"type":"object","properties":{"plan":{"type":"string","description":"Markdown"}}}`
	return Tool{
		Tool:       model.Tool{Name: "plan_exit", Description: planExitDescription, Schema: json.RawMessage(schema)},
		Permission: effect.PlanExit,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args struct{ Plan string }
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			query := Query{Header: "Plan", Question: "Carry out this plan?", Plan: args.Plan, Options: List[Option]{
				{"Approve", "leave plan mode and start"}, {"Keep planning", "change nothing yet"},
			}}
			return &Plan{
				Effects: []effect.Effect{{Permission: effect.PlanExit, Resource: "*"}},
				Run: func(ctx context.Context, _ Pass) (Result, error) {
					answers, err := interview(ctx, query)
					if err != nil {
						return Result{}, err
					}
					result := Result{
						Output: "The user did not approve the plan, so you are still in plan mode. " +
							"They said: " + strings.Join(answers, ", "),
					}
					result.Display.Summary = "not approved"
					approvals := []string{"approve", "y", "yes"}
					if len(answers) == 1 && slices.Contains(approvals, strings.ToLower(answers[0])) {
						result.Output = "The user approved the plan, and plan mode is over. Carry it out."
						result.Display.Summary = "approved"
						err = leave(ctx)
					}
					return result, err
				},
			}, nil
		},
	}
}
