package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/policy"
	"ambit/internal/text/printable"
)

const caseForm = `The file is a JSON list of cases such as ` +
	`{"permission": "bash", "resource": "rm -rf /", "expect": "deny"}, each with an optional "agent" and "name".`

// A policyCase is one expected verdict.
type policyCase struct {
	Name       string
	Agent      string
	Permission string
	Resource   string
	Expect     policy.Action
	at         policy.Source
}

func (c *cli) testCommand() *cobra.Command {
	var choice policyChoice
	cmd := &cobra.Command{
		Use:   "test FILE",
		Short: "Check a file of expected verdicts, and exit 1 if one differs",
		Args:  cobra.ExactArgs(1),
		Long:  "Check a file of expected verdicts, and exit 1 if one differs.\n\n" + caseForm,
		RunE: func(_ *cobra.Command, args []string) error {
			cases, err := readCases(args[0])
			if err != nil {
				return usagef(caseForm, "%w", err)
			}
			cfg, err := c.config()
			if err != nil {
				return err
			}
			return c.testCases(cfg, choice, cases)
		},
	}
	policyFlags(cmd, &choice.agent, &choice.rules)
	return cmd
}

func (c *cli) testCases(cfg *config.Config, choice policyChoice, cases []policyCase) error {
	policies := map[string]*policy.Policy{}
	failed := 0
	for _, test := range cases {
		agent := cmp.Or(test.Agent, choice.agent)
		if policies[agent] == nil {
			p, err := c.policy(cfg, policyChoice{agent, choice.rules})
			if err != nil {
				return fmt.Errorf("%s: %w", test.at, err)
			}
			policies[agent] = p
		}
		verdicts, err := judge(cfg.Places, policies[agent], test.Permission, test.Resource)
		if err != nil {
			return fmt.Errorf("%s: %w", test.at, err)
		}
		if v, decided := verdicts.Deciding(); v.Action != test.Expect {
			failed++
			line := fmt.Sprintf("%s: %s: expected %s, got %s",
				test.at, cmp.Or(test.Name, fmt.Sprintf("%s %q", test.Permission, test.Resource)), test.Expect, v.Action)
			if decided {
				line += " by " + v.Because()
			}
			fmt.Fprintln(c.stdout, printable.Line(line))
		}
	}
	fmt.Fprintf(c.stdout, "%d passed, %d failed\n", len(cases)-failed, failed)
	if failed > 0 {
		return exitStatus(exitFailed)
	}
	return nil
}

func readCases(file string) ([]policyCase, error) {
	data, err := config.ReadJSONC(file)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if open, _ := decoder.Token(); open != json.Delim('[') {
		return nil, fmt.Errorf("%s is not a list", file)
	}
	var cases []policyCase
	for line, counted := 1, 0; decoder.More(); {
		start := int(decoder.InputOffset())
		start += slices.IndexFunc(data[start:], func(b byte) bool { return b > ' ' && b != ',' })
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		test := policyCase{at: policy.Source{File: file, Line: line}}
		err := decoder.Decode(&test)
		if err == nil && (test.Permission == "" || test.Resource == "" || test.Expect == 0) {
			err = errors.New(`a case needs "permission", "resource" and "expect"`)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", test.at, err)
		}
		cases = append(cases, test)
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s has no cases", file)
	}
	return cases, nil
}
