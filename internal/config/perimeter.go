package config

import "ambit/internal/policy/perimeter"

// perimeters keeps every layer's list, so that none can widen another's.
type perimeters perimeter.Perimeter

func (p *perimeters) read(d *decoder, n *node) {
	l := perimeter.List{
		File: d.origin.name, Line: n.line, Entries: []perimeter.Entry{},
		Untrusted: !d.origin.trusted, Managed: d.origin.tier == machineTier,
	}
	for _, item := range items(n) {
		if !d.is(item, scalar, `a list of text, such as ["local", "10.0.0.0/8"]`) {
			continue
		}
		if !d.origin.trusted && HasPlaceholder(item.text) {
			d.withholdAll(item) // without the entry, the list is only stricter
			continue
		}
		text := d.text(item)
		entry, err := perimeter.Parse(text)
		if n.kind == scalar && (text == "true" || text == "false") {
			d.fail(item.line, `perimeter must be a list, such as ["local"], not %s`, text)
		} else if err != nil {
			d.fail(item.line, "perimeter entry %s: %v", quote(text), err)
		}
		l.Entries = append(l.Entries, entry)
	}
	*p = append(*p, l)
}
