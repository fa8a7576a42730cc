package config

import (
	"slices"

	"ambit/internal/model"
)

// A Variant is a named set of a model's options, chosen as in "provider/model#name".
type Variant struct {
	model.Tuning
	Disabled bool
}

// variants are {"name": options} in version 1, and [{"id": "name", "settings": options}] in version 2.
type variants map[string]Variant

func (all *variants) read(d *decoder, n *node) {
	if n.kind == scalar || n.anywhere(limitsRouting) {
		d.ignore(n)
		return
	}
	if *all == nil {
		*all = variants{}
	}
	for _, entry := range n.children {
		name := entry.key
		if n.kind == list {
			i := slices.IndexFunc(entry.children, func(c *node) bool { return c.key == "id" })
			if i < 0 {
				d.fail(entry.line, `each of %s needs an "id"`, d.where())
				continue
			}
			name = d.text(entry.children[i])
		}
		v := (*all)[name]
		d.within(name, func() { v.readOptions(d, entry) })
		(*all)[name] = v
	}
}

func (v *Variant) readOptions(d *decoder, n *node) {
	for _, c := range n.children {
		d.within(c.key, func() {
			switch c.key {
			case "id":
			case "disabled":
				v.Disabled = d.boolean(c)
			case "settings", "body":
				v.readOptions(d, c)
			case "provider", "extraBody": // Routing belongs to the model, whichever variant is chosen.
				d.ignore(c)
			default:
				(*tuning)(&v.Tuning).option(d, n, c)
			}
		})
	}
}
