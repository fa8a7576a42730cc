package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/policy/suggest"
	"ambit/internal/record/audit"
	"ambit/internal/record/export"
	"ambit/internal/text/printable"
)

func (c *cli) suggestCommand() *cobra.Command {
	var choice policyChoice
	var asJSON bool
	var since string
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Turn past approvals into the narrowest rules that would have covered them",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			var history suggest.History
			if history.Since, err = parseSince(since); err != nil {
				return err
			}
			cfg, err := c.config()
			if err != nil {
				return err
			}
			p, err := c.policy(cfg, choice)
			if err != nil {
				return err
			}
			for r, err := range c.records() {
				if errors.As(err, new(*audit.DamageError)) { // a refusal may be missing, or an approval forged
					return fmt.Errorf("no rules can be drawn from an audit log that does not verify: %w\n"+
						"Run `ambit audit verify` for all the faults", err)
				} else if err != nil {
					return err
				}
				history.Add(r)
			}
			if history.Withheld > 0 {
				return usagef("Add --identity FILE.",
					"%d audit records are encrypted, and may hold refusals that a rule must not cover",
					history.Withheld)
			}
			rules := history.Rules(p)
			if asJSON {
				return export.JSON(c.stdout, rules, true)
			}
			return c.printSuggestions(rules)
		},
	}
	policyFlags(cmd, &choice.agent, &choice.rules)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&since, "since", "", "count only approvals since this `time`: an age such as 30d, or a date")
	return cmd
}

// printSuggestions prints a config file's text and nothing else, so that all of it can be pasted.
func (c *cli) printSuggestions(rules []suggest.Rule) error {
	if len(rules) == 0 {
		fmt.Fprintln(c.stderr, "Nothing to suggest: no approval by a person is left that a rule could safely cover.")
		return nil
	}
	quote := func(text string) string {
		var b strings.Builder
		_ = export.JSON(&b, text, false) // a string always encodes
		return strings.TrimSpace(b.String())
	}
	var b strings.Builder
	var sources []string
	b.WriteString("{\n  \"permission\": {\n")
	for i, r := range rules {
		if i == 0 || rules[i-1].Permission != r.Permission {
			fmt.Fprintf(&b, "    %s: {\n", quote(string(r.Permission)))
		}
		more := i+1 < len(rules)
		closes := !more || rules[i+1].Permission != r.Permission
		fmt.Fprintf(&b, "      %s: \"allow\"%s // %d approval%s%s\n",
			quote(r.Pattern), wordIf(!closes, ","), r.Count, wordIf(r.Count > 1, "s"),
			wordIf(len(r.Covers) > 1, fmt.Sprintf(", %d different", len(r.Covers))))
		if closes {
			fmt.Fprintf(&b, "    }%s\n", wordIf(more, ","))
		}
		sources = append(sources, printable.Line(r.AskedBy))
	}
	if _, err := fmt.Fprint(c.stdout, b.String(), "  }\n}\n"); err != nil {
		return err
	}
	slices.Sort(sources)
	fmt.Fprintf(c.stderr, "Nothing was changed. The last match wins, so paste these after the rules that asked (%s).\n",
		strings.Join(slices.Compact(sources), ", "))
	return nil
}
