package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
	"ambit/internal/record/export"
	"ambit/internal/text/printable"
)

// An explanation is a verdict with the rules that it overrode.
type explanation struct {
	policy.Verdict
	Overrode []policy.Rule `json:"overrode"`
}

func (c *cli) explainCommand() *cobra.Command {
	var choice policyChoice
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "explain PERMISSION RESOURCE",
		Short: "Give the gate's verdict on a call, and the rule that decides it",
		Example: `  ambit policy explain bash 'git status > notes.txt'
  ambit policy explain --agent plan edit /etc/hosts`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := c.config()
			if err != nil {
				return err
			}
			p, err := c.policy(cfg, choice)
			if err != nil {
				return err
			}
			verdicts, err := judge(cfg.Places, p, args[0], strings.Join(args[1:], " "))
			if err != nil {
				return err
			}
			for _, w := range p.Shadowed(policy.Rule.Urgent) {
				fmt.Fprintln(c.stderr, "warning:", printable.Line(w.String()))
			}
			if asJSON {
				return c.explainJSON(p, verdicts)
			}
			c.explainText(p, verdicts)
			return nil
		},
	}
	policyFlags(cmd, &choice.agent, &choice.rules)
	cmd.SetFlagErrorFunc(textOrFlag)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// judge describes a call as its tool would, and hands it to the gate's own code.
func judge(places config.Places, p *policy.Policy, name, resource string) (policy.Verdicts, error) {
	if err := config.CheckPermission(name); err != nil {
		return nil, usage(err)
	}
	e := effect.Effect{Permission: policy.Canonical(name), Resource: resource}
	if e.Permission == effect.WebFetch {
		return judgeFetch(p, resource)
	}
	path := "."
	if e.Permission.OnPath() {
		path = fspath.ExpandHome(resource, places.Home)
	}
	var err error
	if e.Path, err = fspath.Resolve(places.Dir, path); err != nil {
		return nil, usage(err)
	}
	verdicts, err := gate.Judge(p, e)
	return verdicts, usage(err)
}

// judgeFetch has the tool plan the call, as it is the tool that gives a URL the form that rules see.
func judgeFetch(p *policy.Policy, url string) (policy.Verdicts, error) {
	arguments, err := json.Marshal(struct {
		URL string `json:"url"`
	}{url})
	if err != nil {
		return nil, err
	}
	plan, err := new(tool.Workspace).WebFetch(nil).Plan(arguments)
	if err != nil {
		return nil, usage(err)
	}
	verdicts, err := gate.Judge(p, plan.Effects...)
	return verdicts, usage(err)
}

func explain(p *policy.Policy, v policy.Verdict) explanation {
	overrode := slices.DeleteFunc(p.Matching(v.Request), func(r policy.Rule) bool {
		return r == v.Rule || r.Source.File == "built-in" && r.Permission == "*"
	})
	v.Request.Resource = shell.Display(v.Request.Resource)
	return explanation{v, append([]policy.Rule{}, overrode...)}
}

func (c *cli) explainJSON(p *policy.Policy, verdicts policy.Verdicts) error {
	var out struct {
		Action policy.Action `json:"action"`
		*explanation
		Requests []explanation `json:"requests"`
	}
	out.Action, out.Requests = verdicts.Action(), []explanation{}
	if v, ok := verdicts.Deciding(); ok {
		out.explanation = new(explain(p, v))
	}
	for _, v := range verdicts {
		out.Requests = append(out.Requests, explain(p, v))
	}
	return export.JSON(c.stdout, out, false)
}

func (c *cli) explainText(p *policy.Policy, verdicts policy.Verdicts) {
	deciding, _ := verdicts.Deciding()
	headline := deciding.Action.String()
	switch {
	case deciding.PersonOnly:
		headline += " (only a person can answer; --auto does not)"
	case deciding.Action == policy.Ask &&
		!slices.ContainsFunc(verdicts.With(policy.Ask), func(v policy.Verdict) bool { return !v.Deferred }):
		headline += " (look first: it starts, and asks at its first change, connection or signal)"
	}
	fmt.Fprintln(c.stdout, headline)
	for _, v := range verdicts {
		fmt.Fprintf(c.stdout, "\n%s: %s\n  by        %s\n",
			printable.Line(v.Request.String()), v.Action, printable.Line(v.Because()))
		for _, r := range slices.Backward(explain(p, v).Overrode) {
			fmt.Fprintf(c.stdout, "  overrides %s\n", printable.Line(r.String()+" ("+r.Source.String()+")"))
		}
	}
}
