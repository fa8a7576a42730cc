package link

import (
	"context"
	"slices"

	"ambit/internal/host"
	"ambit/internal/policy"
)

// A Rule is one that a person has written, as a host words it.
type Rule struct {
	Text, Source string
	Limit        bool // no other rule or answer lifts it
}

// Rules lists those that hold for g on the host, of which the last match wins.
func (c *Client) Rules(ctx context.Context, g host.Guest) ([]Rule, error) {
	r, err := c.request(ctx, request{Op: opRules, Guest: g})
	rules := r.Rules[:min(len(r.Rules), maxListed)]
	for i, rule := range rules {
		rules[i].Text, rules[i].Source = cleanLine(rule.Text), cleanLine(rule.Source)
	}
	return rules, err
}

func (s *Served) rules(ctx context.Context, g host.Guest) (rules []Rule, _ error) {
	a, err := s.agent(ctx, g, false)
	if err != nil {
		return nil, err
	}
	add := func(layers []policy.Layer, limit bool) {
		for _, layer := range layers {
			for _, r := range layer.Rules {
				if !layer.Default {
					rules = append(rules, Rule{r.String(), s.machine.Tilde(r.Source.String()), limit})
				}
			}
		}
	}
	spec := a.Policy().Spec()
	add(spec.Layers, false)
	add(slices.Concat(spec.Ceilings...), true)
	return redacted(s.session.Redactor(), rules), nil
}
