package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"ambit/internal/text"
)

const maxFrontMatter = 256 << 10

// parseAgentFile gives the file as the config that it stands for: {"agent": {name: {...}}}.
func parseAgentFile(path, name string, data []byte) (*node, error) {
	text, err := toText(path, data)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(text), "\n")
	spec, body, err := splitFrontMatter(path, lines)
	if err != nil {
		return nil, err
	}
	if i := strayRules(lines[body:]); i >= 0 {
		return nil, errorAt(path, body+i+1,
			"these rules are outside the front matter, which must open the file between two --- lines")
	}
	if prompt := strings.TrimSpace(strings.Join(lines[body:], "\n")); prompt != "" {
		spec.children = append(spec.children,
			&node{kind: scalar, key: "prompt", text: prompt, verbatim: true, line: body + 1, keyLine: body + 1})
	}
	spec.key, spec.line, spec.keyLine = name, 1, 1
	return &node{kind: object, children: []*node{{kind: object, key: "agent", children: []*node{spec}}}}, nil
}

// splitFrontMatter gives the front matter, which may be empty, and the index of the first line after it.
func splitFrontMatter(path string, lines []string) (front *node, body int, err error) {
	first := max(0, slices.IndexFunc(lines, func(l string) bool { return strings.TrimSpace(l) != "" }))
	if opening := strings.TrimSpace(lines[first]); opening != "---" && opening != "---yaml" {
		return &node{kind: object}, 0, nil
	}
	size := slices.IndexFunc(lines[first+1:], func(l string) bool {
		return strings.TrimRightFunc(l, unicode.IsSpace) == "---"
	})
	if size < 0 {
		return nil, 0, errorAt(path, first+1, "the front matter that starts here has no closing --- line")
	}
	body = first + size + 2
	lines[first] = "" // The earlier lines stay, so that YAML's line numbers are the file's.
	front, err = parseFrontMatter(path, lines[:body-1])
	return front, body, err
}

// strayRules finds rules that a misplaced --- line has left in the prompt. Code blocks may hold examples.
func strayRules(lines []string) int {
	var fence text.Fence
	for i, line := range lines {
		fenced := fence.Next(line) != text.Prose
		key, value, isPair := strings.Cut(line, ":")
		if fenced || !isPair || (key != "permission" && key != "permissions" && key != "tools") {
			continue
		}
		value = strings.TrimSpace(value)
		nested := value == "" && i+1 < len(lines) && strings.Contains(lines[i+1], ":") &&
			(strings.HasPrefix(lines[i+1], " ") || strings.HasPrefix(lines[i+1], "- action"))
		if nested || value == "deny" || value == "ask" || strings.HasPrefix(value, "{") {
			return i
		}
	}
	return -1
}

func parseFrontMatter(path string, lines []string) (*node, error) {
	if len(strings.Join(lines, "\n")) > maxFrontMatter {
		return nil, errorAt(path, 1, "the front matter is larger than the limit of %d KiB", maxFrontMatter>>10)
	}
	doc, err := parseYAML(lines)
	if err != nil {
		doc, err = parseYAML(quoteColons(lines))
	}
	if err != nil {
		return nil, cmp.Or(oddSpaceError(path, lines), yamlError(path, lines, err))
	}
	if len(doc.Content) == 0 {
		return &node{kind: object}, nil
	}
	n, err := (&yamlTree{path: path}).node(doc.Content[0], 0)
	switch {
	case err != nil:
	case n.kind != object:
		err = cmp.Or(oddSpaceError(path, lines),
			errorAt(path, n.line, "the front matter must be lines of `key: value`, not %s", n))
	// A key that starts with an odd space was meant to be indented under another key.
	case n.anywhere(func(c *node) bool { return strings.IndexFunc(c.key, unicode.IsSpace) == 0 }):
		err = oddSpaceError(path, lines)
	}
	return n, err
}

// oddSpaceError names the first line that has, where YAML needs a space, a character that only looks like one.
func oddSpaceError(path string, lines []string) error {
	layout := regexp.MustCompile(`^(?: *-?|[^:]*:)([^\PZ ])`)
	for i, line := range lines {
		if match := layout.FindStringSubmatch(line); match != nil {
			odd, kind := []rune(match[1])[0], "special"
			if odd == '\u00a0' {
				kind = "no-break"
			}
			return errorAt(path, i+1,
				"this line is laid out with a %s space (%U), as text from a web page often is; YAML needs plain spaces",
				kind, odd)
		}
	}
	return nil
}

func parseYAML(lines []string) (*yaml.Node, error) {
	var doc, more yaml.Node
	stream := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n") + "\n"))
	if err := stream.Decode(&doc); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	err := stream.Decode(&more)
	switch {
	case errors.Is(err, io.EOF):
		return &doc, nil
	case err == nil:
		return nil, fmt.Errorf("yaml: line %d: a second document starts", more.Line)
	}
	return nil, err
}

// quoteColons quotes values such as `description: Use when: x` and `argument-hint: [a] [b]`. YAML refuses them, but
// real files have them.
func quoteColons(lines []string) []string {
	lines = slices.Clone(lines)
	for i, line := range lines {
		key, value, _ := strings.Cut(line, ": ")
		value = strings.TrimSpace(value)
		if key == "argument-hint" ||
			strings.Contains(value+" ", ": ") && !strings.ContainsAny(key, " \t#\"'") &&
				!strings.ContainsAny(value[:1], `"'[{|>&#`) {
			lines[i] = key + ": '" + strings.ReplaceAll(value, "'", "''") + "'"
		}
	}
	return lines
}

func yamlError(path string, lines []string, err error) error {
	line, what := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(what, "line %d:", &line); err == nil {
		_, what, _ = strings.Cut(what, ": ")
	}
	starred := func(l string) bool { return strings.HasPrefix(strings.TrimSpace(l), "*") }
	if i := slices.IndexFunc(lines, starred); i >= 0 &&
		(i+1 == line || strings.Contains(what, "anchor")) {
		line, what = i+1, `a pattern that starts with * needs quotes, as in "*": deny`
	} else if line >= 1 && line <= len(lines) && strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t") {
		what = "YAML is indented with spaces, not tabs"
	}
	return errorAt(path, line, "the front matter is not valid YAML: %s", what)
}

// A yamlTree counts values as it converts them, since aliases can multiply them.
// Long text counts as several.
type yamlTree struct {
	path   string
	values int
}

func (t *yamlTree) node(y *yaml.Node, depth int) (*node, error) {
	if t.values += 1 + len(y.Value)/16; depth > maxDepth || t.values > maxValues {
		return nil, tooComplex(t.path, y.Line, depth)
	}
	n := &node{line: y.Line}
	switch y.Kind {
	case yaml.AliasNode:
		return t.node(y.Alias, depth+1)
	case yaml.MappingNode:
		n.kind = object
		return n, t.members(n, y, depth)
	case yaml.SequenceNode:
		n.kind = list
		for _, item := range y.Content {
			child, err := t.node(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	default:
		if y.Tag != "!!null" {
			n.kind, n.text = scalar, y.Value
		}
	}
	return n, nil
}

func (t *yamlTree) members(n *node, y *yaml.Node, depth int) error {
	var merged []*node
	for pair := range slices.Chunk(y.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode || key.Style&yaml.TaggedStyle != 0 || key.Anchor != "" {
			return errorAt(t.path, key.Line,
				"this key starts with a character that is special in YAML; put it in quotes")
		}
		t.values += len(key.Value) / 16
		child, err := t.node(pair[1], depth+1)
		switch {
		case err != nil:
			return err
		case key.Tag == "!!merge" && child.kind == object:
			merged = append(merged, child.children...)
		case key.Tag == "!!merge":
			return errorAt(t.path, key.Line, "<< takes one mapping")
		default:
			child.key, child.keyLine = key.Value, key.Line
			n.children = append(n.children, child)
		}
	}
	n.children = append(merged, n.children...)
	return nil
}
