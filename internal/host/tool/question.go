package tool

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/policy/effect"
)

//go:embed question.md
var questionDescription string

const maxOptions = 20

// A Query is one question for the user, who may also answer in their own words.
type Query struct {
	Question string
	Header   string
	Options  List[Option]
	Multiple Bool
	Plan     string `json:"-"` // Markdown to show first
}

// An Option is a ready answer.
type Option struct{ Label, Description string }

// UnmarshalJSON also takes a bare label, as small models write it.
func (o *Option) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &o.Label)
	}
	type plain Option
	return json.Unmarshal(data, (*plain)(o))
}

// An Interviewer puts a Query to the user. It returns the labels chosen or the
// user's own words, and nothing if they declined.
type Interviewer func(ctx context.Context, q Query) ([]string, error)

// Question lets the model ask the user.
func Question(interview Interviewer) Tool {
	const schema = `{"type":"object","properties":{"questions":{"type":"array","items":{"type":"object",` +
		`"properties":{"question":{"type":"string"},"header":{"type":"string"},` +
		`"options":{"type":"array","items":{"type":"object",` +
		`"properties":{"label":{"type":"string"},"description":{"type":"string"}},"required":["label"]}},` +
		`"multiple":{"type":"boolean"}},"required":["question"]}}},"required":["questions"]}`
	return Tool{
		Tool:       model.Tool{Name: "question", Description: questionDescription, Schema: json.RawMessage(schema)},
		Permission: effect.Question,
		Plan: func(arguments json.RawMessage) (*Plan, error) {
			var args struct{ Questions List[Query] }
			if err := Decode(arguments, &args); err != nil {
				return nil, err
			}
			n := len(args.Questions)
			invalid := func(q Query) bool { return q.Question == "" || len(q.Options) > maxOptions }
			if n == 0 || n > maxOptions || slices.ContainsFunc(args.Questions, invalid) {
				return nil, fmt.Errorf(`give 1 to %d "questions", each with a "question" and at most %[1]d "options"`,
					maxOptions)
			}
			return &Plan{
				Title:   args.Questions[0].Question,
				Effects: []effect.Effect{{Permission: effect.Question, Resource: "*"}},
				Run: func(ctx context.Context, _ Pass) (Result, error) {
					var lines, all []string
					for _, q := range args.Questions {
						answers, err := interview(ctx, q)
						if err != nil {
							return Result{}, errors.Join(errors.New("the user did not answer"), err)
						}
						answer := cmp.Or(strings.Join(answers, ", "), "(declined to answer)")
						lines, all = append(lines, q.Question+"\nThe user: "+answer), append(all, answer)
					}
					result := Result{Output: strings.Join(lines, "\n\n")}
					result.Display.Summary = strings.Join(all, "; ")
					return result, nil
				},
			}, nil
		},
	}
}
