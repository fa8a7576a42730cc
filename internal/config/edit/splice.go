package edit

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/tailscale/hujson"

	"ambit/internal/text"
)

// A source is a JSONC file's text with the places of its values. Changes are
// spliced into the text, so that every other byte of it stays.
type source struct {
	text []byte
	root *hujson.Value
}

func parseSource(text []byte) (source, error) {
	// What hujson cannot read is masked by text of the same length.
	placeholder := regexp.MustCompile(`\{(env|file):[^}"\n]*\}`)
	masked := placeholder.ReplaceAllFunc(text, func(b []byte) []byte { return bytes.Repeat([]byte("1"), len(b)) })
	if rest, marked := bytes.CutPrefix(masked, []byte("\ufeff")); marked {
		masked = append([]byte("   "), rest...)
	}
	root, err := hujson.Parse(append(masked, '\n'))
	if err != nil {
		if _, emptyErr := hujson.Parse(append(masked, "\nnull"...)); emptyErr != nil {
			return source{}, errors.New("it is not JSON in UTF-8")
		}
		if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
			text = slices.Concat(text, []byte("\n"))
		}
		return parseSource(slices.Concat(text, []byte("{\n}\n")))
	}
	if root.Value.Kind() != '{' {
		return source{}, errors.New("it does not hold an object")
	}
	return source{text, &root}, nil
}

// An item is a member of an object, or an element of a list.
type item struct {
	start int
	key   string
	value *hujson.Value
}

func itemsOf(v *hujson.Value) []item {
	var all []item
	switch c := v.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			m := &c.Members[i]
			all = append(all, item{m.Name.StartOffset, literal(&m.Name), &m.Value})
		}
	case *hujson.Array:
		for i := range c.Elements {
			all = append(all, item{start: c.Elements[i].StartOffset, value: &c.Elements[i]})
		}
	}
	return all
}

// comma is the offset of the comma after all[i], or -1.
func comma(all []item, i int) int {
	v := all[i].value
	if i == len(all)-1 && v.AfterExtra == nil {
		return -1
	}
	return v.EndOffset + len(v.AfterExtra)
}

func literal(v *hujson.Value) string {
	if v == nil || v.Value.Kind() != '"' {
		return ""
	}
	return v.Value.(hujson.Literal).String()
}

// member returns the value of the last member with one of the keys, or nil.
func member(v *hujson.Value, keys ...string) *hujson.Value {
	for _, it := range slices.Backward(itemsOf(v)) {
		if slices.Contains(keys, it.key) {
			return it.value
		}
	}
	return nil
}

func jsonText(s string) string {
	return text.JSONString(s)
}

func (s source) replace(v *hujson.Value, text string) []byte {
	return slices.Concat(s.text[:v.StartOffset], []byte(text), s.text[v.EndOffset:])
}

func (s source) raw(v *hujson.Value) string { return string(s.text[v.StartOffset:v.EndOffset]) }

// insert makes entry the item number at of container: on a line of its own, if its neighbour has one.
func (s source) insert(container *hujson.Value, at int, entry string) []byte {
	all := itemsOf(container)
	from, to, before, after := container.StartOffset+1, container.EndOffset-1, "", ""
	if at < len(all) {
		to, after = all[at].start, ","
	}
	if at > 0 {
		if from = comma(all, at-1) + 1; from > 0 {
			after = ","
		} else {
			from, before = all[at-1].value.EndOffset, ","
		}
	}
	end, lead := from, ""
	if i := lineEnd(s.text[from:to]); i >= 0 {
		end, lead = from+i, "\n"+s.indent(container.StartOffset)+"  "
		if len(all) > 0 {
			lead = "\n" + s.indent(all[max(at-1, 0)].start)
		}
		if s.text[end] == '\r' {
			lead = "\r" + lead
		}
	} else if at > 0 {
		lead = " "
	}
	return slices.Concat(s.text[:from], []byte(before), s.text[from:end], []byte(lead+entry+after), s.text[end:])
}

// lineEnd finds the first end of a line in white space and comments, or -1.
func lineEnd(gap []byte) int {
	for i := 0; i < len(gap); i++ {
		switch rest := gap[i:]; {
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, _ := bytes.Cut(rest[2:], []byte("*/"))
			i += len("/*") + len(comment) + len("*/") - 1
		case bytes.HasPrefix(rest, []byte("//")):
			comment, _, _ := bytes.Cut(rest, []byte("\n"))
			i += len(bytes.TrimRight(comment, "\r")) - 1
		case rest[0] == '\n' || bytes.HasPrefix(rest, []byte("\r\n")):
			return i
		}
	}
	return -1
}

func (s source) indent(offset int) string {
	line := s.text[bytes.LastIndexByte(s.text[:offset], '\n')+1 : offset]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

// remove drops item number at of container with its comma, and its line if nothing else is on it.
func (s source) remove(container *hujson.Value, at int) []byte {
	all := itemsOf(container)
	from, to := all[at].start, all[at].value.EndOffset
	head, tail := slices.Clone(s.text[:from]), slices.Clone(s.text[to:])
	if c := comma(all, at); c >= 0 {
		tail = slices.Delete(tail, c-to, c-to+1)
	} else if at > 0 {
		head = slices.Delete(head, comma(all, at-1), comma(all, at-1)+1)
	}
	bare := bytes.TrimRight(head, " \t")
	if !bytes.HasSuffix(bare, []byte("\n")) {
		return append(bare, tail...)
	}
	if line, rest, _ := bytes.Cut(tail, []byte("\n")); len(bytes.TrimSpace(line)) == 0 {
		return append(bare, rest...)
	}
	return append(head, bytes.TrimLeft(tail, " ")...)
}

// set gives the key at the end of path a value, making the objects above it.
func (s source) set(value string, path ...string) []byte {
	nest := func(keys []string) string {
		text := value
		for _, key := range slices.Backward(keys) {
			text = "{" + jsonText(key) + ": " + text + "}"
		}
		return text
	}
	v := s.root
	for i, key := range path {
		if v.Value.Kind() != '{' {
			return s.replace(v, nest(path[i:]))
		}
		next := member(v, key)
		if next == nil {
			return s.insert(v, len(itemsOf(v)), jsonText(key)+": "+nest(path[i+1:]))
		}
		v = next
	}
	return s.replace(v, value)
}
