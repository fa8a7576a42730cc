package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/policy"
)

// A decoder lays one file over what earlier files set: objects merge, and anything else is replaced.
type decoder struct {
	*loader
	origin *origin
	path   []string // the keys above the value being read
}

// A reader is a setting with a shape or a way of merging of its own.
type reader interface {
	read(d *decoder, n *node)
}

func (d *decoder) source(line int) policy.Source {
	return policy.Source{File: d.origin.name, Line: line}
}

func (d *decoder) fail(line int, format string, args ...any) {
	d.report(errorAt(d.origin.name, line, format, args...))
}

func (d *decoder) notice(line int, format string, args ...any) {
	d.doc.Notices = append(d.doc.Notices, Notice{d.source(line), fmt.Sprintf(format, args...)})
}

// where names the value being read.
func (d *decoder) where() string {
	if len(d.path) == 0 {
		return "the config"
	}
	const most = 100
	var keys []string
	for i, key := range d.path {
		if i == 8 {
			return strings.Join(keys, ".") + "..."
		}
		keys = append(keys, key[:min(len(key), most)])
	}
	return strings.Join(keys, ".")
}

func (d *decoder) within(key string, read func()) {
	d.path = append(d.path, key)
	read()
	d.path = d.path[:len(d.path)-1]
}

// is reports whether n is of the wanted kind, which a message calls what.
func (d *decoder) is(n *node, want kind, what string) bool {
	if n.kind != want {
		d.fail(n.line, "%s must be %s, not %s", d.where(), what, n)
	}
	return n.kind == want
}

func (d *decoder) text(n *node) string {
	if !d.is(n, scalar, "text") || n.verbatim {
		return n.text
	}
	return d.expand(n.text, n.line)
}

// choice reads one of a closed set of words, or gives "".
func (d *decoder) choice(n *node, choices ...string) string {
	if !d.is(n, scalar, "one of "+strings.Join(choices, ", ")) {
		return ""
	}
	word := d.text(n)
	if err := oneOf(word, choices...); err != nil {
		d.fail(n.line, "%s: %v", d.where(), err)
		return ""
	}
	return word
}

func (d *decoder) boolean(n *node) bool {
	if !d.is(n, scalar, "true or false") {
		return false
	}
	switch strings.ToLower(d.text(n)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(n.line, "%s must be true or false, not %s", d.where(), n)
	}
	return false
}

func (d *decoder) number(n *node, whole bool) float64 {
	what := "a number, 0 or more"
	if whole {
		what = "a whole number, 0 or more"
	}
	if !d.is(n, scalar, what) {
		return 0
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(d.text(n)), 64)
	if err != nil || math.IsNaN(f) || f < 0 || whole && f != math.Trunc(f) {
		d.fail(n.line, "%s must be %s, not %s", d.where(), what, n)
		return 0
	}
	return min(f, math.MaxInt32)
}

// items returns the elements of a list. Any other value counts as a list of one.
func items(n *node) []*node {
	if n.kind == list {
		return n.children
	}
	return []*node{n}
}

func (d *decoder) value(n *node, v reflect.Value) {
	if n.kind == null {
		return
	}
	if r, ok := v.Addr().Interface().(reader); ok {
		r.read(d, n)
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(d.text(n))
	case reflect.Bool:
		v.SetBool(d.boolean(n))
	case reflect.Int:
		v.SetInt(int64(d.number(n, true)))
	case reflect.Float64:
		v.SetFloat(d.number(n, false))
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(n, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), len(items(n)), len(items(n))))
		for i, item := range items(n) {
			d.value(item, v.Index(i))
		}
	case reflect.Map:
		d.entries(n, v)
	case reflect.Struct:
		d.fields(n, v)
	default:
		panic("config: no way to read a " + v.Type().String())
	}
}

func (d *decoder) entries(n *node, v reflect.Value) {
	if !d.is(n, object, "an object") {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, child := range n.children {
		if child.kind == null {
			continue
		}
		key := reflect.ValueOf(d.expand(child.key, child.keyLine))
		entry := reflect.New(v.Type().Elem()).Elem()
		if earlier := v.MapIndex(key); earlier.IsValid() {
			entry.Set(earlier)
		}
		d.within(child.key, func() { d.value(child, entry) })
		v.SetMapIndex(key, entry)
	}
}

func (d *decoder) fields(n *node, v reflect.Value) {
	if !d.is(n, object, "an object") {
		return
	}
	keys := d.keysOf(v.Type())
	for _, child := range n.children {
		d.within(child.key, func() {
			i := slices.IndexFunc(keys, func(k key) bool { return k.name == child.key })
			if i < 0 {
				d.unknown(child, keys)
				return
			}
			d.field(child, keys[i], v)
		})
	}
}

func (d *decoder) field(n *node, k key, parent reflect.Value) {
	if k.ignored {
		d.ignore(n)
	}
	if n.kind == null || k.ignored {
		return
	}
	v := parent.FieldByIndex(k.index)
	// Needing trust is the default, so that a new key fails closed.
	_, custom := reflect.Zero(reflect.PointerTo(v.Type())).Interface().(reader)
	judged := k.trust == "own" || v.Kind() == reflect.Struct && !custom
	if !d.origin.trusted && (!judged || n.kind == scalar && HasPlaceholder(n.text)) {
		d.withholdAll(n)
	} else {
		d.value(n, v)
	}
}

func (d *decoder) unknown(n *node, keys []key) {
	if n.key == "$schema" || strings.HasPrefix(n.key, "//") || strings.HasSuffix(n.key, "comment") {
		return
	}
	var names []string
	for _, k := range keys {
		if !k.ignored {
			names = append(names, k.name)
		}
	}
	switch guess := nearestWord(n.key, names); {
	case guess != "":
		d.fail(n.keyLine, "unknown key %s; did you mean %q?", quote(n.key), guess)
	case holdsRules(n) && unmetRestriction(d.path, n) == "":
		d.fail(n.keyLine, `%s holds a rule, but rules are read only beneath "permission" or "permissions"`, d.where())
	default:
		d.ignore(n)
	}
}

// holdsRules reports whether an unknown key is a restriction in the wrong place.
func holdsRules(n *node) bool {
	return n.anywhere(func(c *node) bool {
		return c.text == "deny" || c.key == "deny" ||
			(c.text == "ask" || c.text == "false" && c == n) && slices.Contains(permissionNames(), n.key) ||
			c.text == "ask" && slices.Contains(permissionNames(), c.key)
	})
}
