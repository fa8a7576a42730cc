package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"ambit/internal/model"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// routingFields are OpenRouter's. Those that can only restrict need no trust.
type routingFields struct {
	ZDR               bool               `key:"zdr" trust:"own"`
	DataCollection    dataCollection     `key:"data_collection" trust:"own"`
	Only              []string           `key:"only" trust:"own"`
	Ignore            []string           `key:"ignore" trust:"own"`
	Order             []string           `key:"order"`
	AllowFallbacks    *bool              `key:"allow_fallbacks" trust:"own"`
	RequireParameters bool               `key:"require_parameters" trust:"own"`
	Distillable       bool               `key:"enforce_distillable_text" trust:"own"`
	Quantizations     []string           `key:"quantizations" trust:"own"`
	MaxPrice          map[string]float64 `key:"max_price" trust:"own"`
	Sort              routingSort        `key:"sort"`
}

type dataCollection string

func (*dataCollection) words() []string { return []string{"allow", "deny"} }

func (c *dataCollection) read(d *decoder, n *node) { *c = dataCollection(d.choice(n, c.words()...)) }

// A routingSort is only a preference, so its longer form may be passed over.
type routingSort string

func (s *routingSort) read(d *decoder, n *node) {
	if n.kind == scalar {
		*s = routingSort(d.text(n))
	} else {
		d.ignore(n)
	}
}

// A route is one file's routing, for a provider or for one of its models.
type route struct {
	modelScope
	fields routingFields
}

// routing reads OpenRouter's "provider" object into Config.routes.
type routing struct{}

func (*routing) read(d *decoder, n *node) {
	if n.kind != object { // other services use the word for other things
		d.ignore(n)
		return
	}
	r := route{modelScope: d.modelScope(n.keyLine)}
	d.fields(n, reflect.ValueOf(&r.fields).Elem())
	d.doc.routes = append(d.doc.routes, r)
}

// A requestBody is what a file adds to each request.
type requestBody struct {
	Routing routing `key:"provider" trust:"own"`
}

// RoutingSource says where a provider's routing is set, if it has any.
func (c *Config) RoutingSource(provider string) (source policy.Source, found bool) {
	for _, r := range c.routes {
		if r.provider == provider {
			return r.source, true
		}
	}
	return source, false
}

// Routing returns what meets every file's routing for a model, or nil if there is none.
func (c *Config) Routing(provider, name string) (*model.Routing, error) {
	name, _, _ = strings.Cut(name, "#") // A variant is the same model.
	var routes []route
	for _, r := range c.routes {
		// An alias of a model keeps that model's routing, whichever file defines the alias.
		anyAlias := modelScope{provider: provider, tier: noTier}
		if r.provider == provider && (r.model == "" || c.reaches(anyAlias, []string{r.model}, name)) {
			routes = append(routes, r)
		}
	}
	slices.SortStableFunc(routes, func(a, b route) int { return cmp.Compare(a.rank(), b.rank()) })
	var merged model.Routing
	for _, r := range routes {
		if !r.narrow(&merged) {
			err := fmt.Errorf("the routing of %s (%s) has nothing in common with another that applies",
				quote(provider+"/"+name), r.source)
			return nil, hint.With(err, `Make the "only", "order" and "quantizations" lists overlap.`)
		}
	}
	if reflect.ValueOf(merged).IsZero() {
		return nil, nil
	}
	return &merged, nil
}

// rank orders preferences, of which the last wins: a model's over its provider's, and the machine's over all.
func (r route) rank() (rank int) {
	if r.model != "" {
		rank++
	}
	if r.tier == machineTier {
		rank += 2
	}
	return rank
}

// narrow adds r to m, and reports whether any provider is left.
func (r route) narrow(m *model.Routing) bool {
	f := r.fields
	m.ZDR = m.ZDR || f.ZDR
	m.RequireParameters = m.RequireParameters || f.RequireParameters
	m.Distillable = m.Distillable || f.Distillable
	m.Ignore = append(m.Ignore, f.Ignore...)
	m.Sort = cmp.Or(string(f.Sort), m.Sort)
	if f.DataCollection == "deny" {
		m.DataCollection = "deny"
	}
	for kind, price := range f.MaxPrice {
		if m.MaxPrice == nil {
			m.MaxPrice = map[string]float64{}
		}
		if earlier, set := m.MaxPrice[kind]; !set || price < earlier {
			m.MaxPrice[kind] = price
		}
	}
	// With no fallbacks, the order is the only providers that may be used.
	if m.AllowFallbacks != nil {
		if !intersect(&m.Order, f.Order) {
			return false
		}
	} else if len(f.Order) > 0 {
		m.Order = f.Order
	}
	if f.AllowFallbacks != nil && !*f.AllowFallbacks {
		m.AllowFallbacks = f.AllowFallbacks
	}
	return intersect(&m.Only, f.Only) && intersect(&m.Quantizations, f.Quantizations)
}

// intersect keeps what is in both lists, and reports whether anything is. An empty list stands for everything.
func intersect(list *[]string, other []string) bool {
	switch {
	case len(other) == 0:
		return true
	case len(*list) == 0:
		*list = other
	default:
		*list = slices.DeleteFunc(slices.Clone(other), func(name string) bool { return !slices.Contains(*list, name) })
	}
	return len(*list) > 0
}
