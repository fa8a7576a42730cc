package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"ambit/internal/model"
)

// TLS is what ambit trusts beside the system's certificate authorities.
type TLS struct {
	CA caFiles `key:"ca"`
}

// caFiles are absolute paths. Each layer adds its own.
type caFiles []string

func (c *caFiles) read(d *decoder, n *node) {
	for _, item := range items(n) {
		if d.is(item, scalar, "the path of a PEM file") {
			*c = append(*c, d.target(d.origin, item.text))
		}
	}
}

// An address is a setting that decides where a provider's key goes.
type address struct {
	text      string
	byProject bool
}

func (a *address) read(d *decoder, n *node) {
	text := d.text(n)
	switch {
	case d.origin.tier != projectTier:
		*a = address{text: text}
	case text != a.text:
		*a = address{text, true}
	}
}

type modelSpec struct {
	ID    servedName `key:"id,modelID"`
	Name  string     `key:"name"`
	Limit struct {
		Context int      `key:"context"`
		Output  int      `key:"output"`
		_       struct{} `ignore:"input"`
	} `key:"limit"`
	Cost       cost        `key:"cost"`
	Options    tuning      `key:"options,settings" trust:"own"`
	Body       requestBody `key:"body"`
	Disabled   modelSwitch `key:"disabled" trust:"own"`
	Status     modelSwitch `key:"status" trust:"own"`
	Modalities struct {
		Input []string `key:"input"`
		_     struct{} `ignore:"output"`
	} `key:"modalities"`
	Capabilities struct {
		Input []string `key:"input"`
		_     struct{} `ignore:"output,tools,temperature,reasoning"`
	} `key:"capabilities"`
	Variants variants `key:"variants" trust:"own"`

	listed bool
	tier   tier // see Model
}

func (m *modelSpec) read(d *decoder, n *node) {
	if !m.listed || d.origin.tier < m.tier {
		m.listed, m.tier = true, d.origin.tier
	}
	d.fields(n, reflect.ValueOf(m).Elem())
}

func (m modelSpec) merged() Model {
	input := slices.Concat(m.Modalities.Input, m.Capabilities.Input)
	isImage := func(kind string) bool { return strings.HasPrefix(kind, "image") }
	return Model{
		tier: m.tier, idTier: m.ID.tier,
		ID: m.ID.text, Name: m.Name, Context: m.Limit.Context, Output: m.Limit.Output,
		Price: m.Cost.price, Tuning: model.Tuning(m.Options),
		Blind: len(input) > 0 && !slices.ContainsFunc(input, isImage), Variants: m.Variants,
	}
}

// tuning is a model's options. They are open-ended in opencode, so one that ambit does not know is only a notice.
type tuning model.Tuning

func (t *tuning) read(d *decoder, n *node) {
	if !d.is(n, object, "an object") {
		return
	}
	for _, c := range n.children {
		d.within(c.key, func() { t.option(d, n, c) })
	}
}

// option reads c, which is one member of the object n.
func (t *tuning) option(d *decoder, n, c *node) {
	key := c.key
	if c.kind != scalar {
		key = ""
	}
	switch {
	case c.kind == null:
	case c.key == "provider":
		new(routing).read(d, c)
	case c.key == "extraBody":
		d.fields(c, reflect.ValueOf(new(requestBody)).Elem())
	case c.kind == object && slices.Contains([]string{"thinking", "thinkingConfig", "reasoning"}, c.key):
		t.read(d, c)
	case slices.Contains([]string{"reasoningEffort", "reasoning_effort", "effort", "thinkingLevel"}, key):
		t.Effort = d.text(c)
	case key == "reasoningSummary", key == "summary", key == "display":
		t.Summary = d.text(c)
	case key == "textVerbosity":
		t.Verbosity = d.text(c)
	case key == "type" && n.key == "thinking":
		t.Thinking = d.choice(c, "enabled", "adaptive", "between_tools", "disabled")
	case key == "budgetTokens", key == "budget_tokens", key == "thinkingBudget" && c.text != "-1",
		key == "max_tokens" && n.key == "reasoning":
		t.Budget = int(d.number(c, true))
	default:
		d.ignore(c)
	}
}

// A cost is a model's prices. A list of several tiers is not understood, and leaves the price unknown.
type cost struct{ price *model.Price }

func (c *cost) read(d *decoder, n *node) {
	if tiers := items(n); len(tiers) == 1 {
		c.price = readPrice(d, tiers[0], cmp.Or(c.price, &model.Price{}))
	} else {
		c.price = nil
		d.notice(n.keyLine, "ambit ignores %s", d.where())
	}
}

func readPrice(d *decoder, n *node, p *model.Price) *model.Price {
	if !d.is(n, object, "an object") {
		return nil
	}
	rates := map[string]**float64{
		"input": &p.Input, "output": &p.Output, "cache_read": &p.CacheRead, "read": &p.CacheRead,
		"cache_write": &p.CacheWrite, "write": &p.CacheWrite,
	}
	for _, c := range n.children {
		d.within(c.key, func() {
			switch rate := rates[c.key]; {
			case c.kind == null:
			case rate != nil:
				*rate = new(d.number(c, false))
			case c.key == "cache":
				readPrice(d, c, p)
			case c.key == "context_over_200k":
				p.Long = readPrice(d, c, cmp.Or(p.Long, &model.Price{}))
			default:
				d.notice(c.keyLine, "ambit ignores %s", d.where())
			}
		})
	}
	return p
}
