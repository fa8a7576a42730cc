package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
	"ambit/internal/record/export"
	"ambit/internal/text/printable"
)

func (c *cli) policyCommand() *cobra.Command {
	return group("policy", "Explain, show, check, test and sign the rules",
		c.explainCommand(), c.showCommand(), c.checkCommand(), c.testCommand(), c.suggestCommand(), c.signCommand())
}

// A policyChoice is the --agent and --permission flags.
type policyChoice struct {
	agent string
	rules []string
}

func (c *cli) policy(cfg *config.Config, choice policyChoice) (*policy.Policy, error) {
	rules, err := host.NewRules(cfg, c.getenv, choice.rules)
	if err != nil {
		return nil, err
	}
	// A config that has no primary agent still has rules to ask about.
	def := config.Agent{}
	if choice.agent != "" || cfg.DefaultAgent != "" {
		if def, err = host.FindAgent(cfg, choice.agent); err != nil {
			return nil, err
		}
	}
	return rules.Policy(def.Name), nil
}

func (c *cli) showCommand() *cobra.Command {
	var choice policyChoice
	var asJSON, lists bool
	cmd := &cobra.Command{
		Use: "show", Short: "List the rules in force, lowest first, with their sources", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := c.config()
			if err != nil {
				return err
			}
			p, err := c.policy(cfg, choice)
			if err != nil {
				return err
			}
			shown := shownPolicy{
				Layers: withRules(p.Spec().Layers), Ceilings: withRules(slices.Concat(p.Spec().Ceilings...)),
			}
			shown.Perimeter = p.Spec().Perimeter
			if lists {
				shown.Lists = p.FixedLists()
			}
			if asJSON {
				return export.JSON(c.stdout, shown, true)
			}
			return c.printPolicy(shown)
		},
	}
	policyFlags(cmd, &choice.agent, &choice.rules)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&lists, "lists", false,
		"add the fixed lists: closed and guarded files, what programs need, caches")
	return cmd
}

type shownPolicy struct {
	Layers   []policy.Layer `json:"layers"`
	Ceilings []policy.Layer `json:"ceilings"`
	Lists    []policy.Layer `json:"lists,omitempty"`

	Perimeter perimeter.Perimeter `json:"perimeter,omitempty"`
}

func withRules(layers []policy.Layer) []policy.Layer {
	return slices.DeleteFunc(append([]policy.Layer{}, layers...), func(l policy.Layer) bool {
		return len(l.Rules) == 0
	})
}

func (c *cli) printPolicy(shown shownPolicy) error {
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "The last match wins. A ceiling can only make a verdict stricter.")
	section := func(title string, layer policy.Layer) {
		if layer.Untrusted {
			title += " (not trusted, so it only restricts)"
		}
		fmt.Fprintf(w, "\n%s\n", printable.Line(title))
		for _, r := range layer.Rules {
			where := r.Source.String()
			if layer.Default {
				where = string(r.When)
			}
			fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n",
				r.Action, printable.Line(r.Permission), printable.Line(r.Pattern), printable.Line(where))
		}
	}
	for _, layer := range shown.Layers {
		section(layer.Name, layer)
	}
	for _, layer := range shown.Ceilings {
		section("ceiling: "+layer.Name, layer)
	}
	for _, l := range shown.Perimeter {
		fmt.Fprintf(w, "\nperimeter: no connection outside\n  %s\t%s\n",
			printable.Line(l.String()), printable.Line(l.Source()))
	}
	for _, list := range shown.Lists {
		fmt.Fprintf(w, "\nlist: %s\n", list.Name)
		for _, r := range list.Rules {
			except := ""
			if r.Action == policy.Allow {
				except = "except"
			}
			fmt.Fprintf(w, "  %s\t%s\n",
				r.Permission, printable.Line(strings.TrimSpace(except+" "+r.Pattern+" "+string(r.When))))
		}
	}
	return w.Flush()
}

func (c *cli) checkCommand() *cobra.Command {
	var choice policyChoice
	var strict bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Report errors, rules that cannot apply, and settings that ambit ignores",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := c.config()
			if err != nil {
				return err
			}
			warnings, err := c.warnings(cfg, choice)
			if err != nil {
				return err
			}
			for _, w := range warnings {
				fmt.Fprintln(c.stdout, "warning:", printable.Line(w))
			}
			if cfg.Signed != nil {
				policies := append([]string{cfg.Signed.String()}, cfg.Signed.Passed...)
				fmt.Fprintln(c.stdout, "signed policy:", printable.Line(strings.Join(policies, "; passed over: ")))
			}
			for _, n := range cfg.Notices {
				fmt.Fprintln(c.stdout, "note:", printable.Line(n.Source.String()+": "+n.Message))
			}
			fmt.Fprintf(c.stdout, "files: %d, errors: 0, warnings: %d, notes: %d\n",
				len(cfg.Files), len(warnings), len(cfg.Notices))
			if strict && len(warnings) > 0 {
				return exitStatus(exitFailed)
			}
			return nil
		},
	}
	policyFlags(cmd, &choice.agent, &choice.rules)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 1 if there is a warning")
	return cmd
}

// warnings checks the chosen agent's policy, or every agent's.
func (c *cli) warnings(cfg *config.Config, choice policyChoice) ([]string, error) {
	agents := []string{choice.agent}
	if choice.agent == "" {
		agents = append(agents, slices.Sorted(maps.Keys(cfg.Agents))...)
	}
	var all []string
	seen := map[policy.Warning]bool{}
	for i, name := range agents {
		if i > 0 && len(cfg.Agents[name].Layers) == 0 {
			continue
		}
		p, err := c.policy(cfg, policyChoice{name, choice.rules})
		if err != nil {
			return nil, err
		}
		for _, w := range p.Check() {
			// Agents exist to override top-level rules, so that is not worth a warning.
			own := i == 0 || slices.ContainsFunc(cfg.Agents[name].Layers, func(l policy.Layer) bool {
				return slices.Contains(l.Rules, w.Rule)
			})
			if own && !seen[w] {
				seen[w] = true
				all = append(all, w.String())
			}
		}
	}
	return all, nil
}
