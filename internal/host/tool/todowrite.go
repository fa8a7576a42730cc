package tool

import (
	"cmp"
	"context"
	_ "embed" // for the description
	"encoding/json"
	"fmt"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/policy/effect"
)

const (
	maxTodos    = 100
	maxTodoSize = 1000
)

//go:embed todowrite.md
var todoWriteDescription string

// TodoWrite is the tool with which the model keeps its task list.
func (w *Workspace) TodoWrite() Tool {
	const schema = `{"type":"object","properties":{"todos":{"type":"array","items":{"type":"object","properties":{` +
		`"content":{"type":"string"},` +
		`"status":{"type":"string","enum":["pending","in_progress","completed","cancelled"]},` +
		`"priority":{"type":"string","enum":["high","medium","low"]}},` +
		`"required":["content","status"]}}},"required":["todos"]}`
	return Tool{
		Tool: function("todowrite", todoWriteDescription, schema), Permission: effect.TodoWrite,
		Plan: planTodoWrite,
	}
}

func planTodoWrite(arguments json.RawMessage) (*Plan, error) {
	var args struct {
		Todos List[struct{ Content, Status, Priority String }] `json:"todos"`
	}
	if err := Decode(arguments, &args); err != nil {
		return nil, err
	}
	if args.Todos == nil {
		return nil, missing("todos")
	}
	if len(args.Todos) > maxTodos {
		return nil, fmt.Errorf("the list has more than %d todos; merge some", maxTodos)
	}
	todos, open := make([]transcript.Todo, len(args.Todos)), 0
	for i, t := range args.Todos {
		content := strings.TrimSpace(string(t.Content))
		if content == "" || len(content) > maxTodoSize {
			return nil, fmt.Errorf("todo %d needs a content of 1 to %d bytes", i+1, maxTodoSize)
		}
		spellings := strings.NewReplacer("-", "_", " ", "_", "canceled", "cancelled", "done", "completed")
		status := cmp.Or(spellings.Replace(strings.ToLower(string(t.Status))), "pending")
		switch status {
		case "pending", "in_progress":
			open++
		case "completed", "cancelled":
		default:
			return nil, fmt.Errorf("todo %d has the status %q; use pending, in_progress, completed or cancelled",
				i+1, clip(status, 40))
		}
		todos[i] = transcript.Todo{
			Content: content, Status: status, Priority: clip(strings.ToLower(string(t.Priority)), 20),
		}
	}
	summary := fmt.Sprintf("%d of %d open", open, len(todos))
	run := func(context.Context, Pass) (Result, error) {
		return Result{
			Output: "List saved: " + summary + ".", Display: transcript.Display{Summary: summary, Todos: todos},
		}, nil
	}
	return &Plan{
		Title:   count(len(todos), "todo"),
		Effects: []effect.Effect{{Permission: effect.TodoWrite, Resource: "*"}},
		Run:     run,
	}, nil
}
