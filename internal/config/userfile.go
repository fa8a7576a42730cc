package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// A Draft is a change to the user's ambit.json(c) that has been loaded, but not yet written.
type Draft struct {
	// Config is what the draft loads as, with only the restrictions of the project.
	Config *Config

	old  safefile.Content
	text []byte
}

// Save replaces the file in one step, unless it has changed since the draft was made.
func (d *Draft) Save() error {
	path := d.Config.Places.UserConfig
	if err := safefile.Write(path, d.old, d.text, nil); err != nil {
		return uneditable(path, err)
	}
	return nil
}

func uneditable(path string, err error) error {
	return hint.With(fmt.Errorf("cannot change %s: %w", path, cause(err)), "It is as it was. Correct that, or edit the file yourself.")
}

// draft loads the user's file as edit leaves it.
func draft(o Options, edit func(source) ([]byte, error)) (*Draft, error) {
	places, err := Locate(o)
	if err != nil {
		return nil, err
	}
	d := &Draft{}
	if d.old, err = safefile.Load(places.UserConfig, maxFileBytes); err != nil {
		return nil, uneditable(places.UserConfig, err)
	}
	if _, err := parseJSONC(places.UserConfig, d.old.Data); err != nil { // this holds the file to the limits
		return nil, hint.With(err, "Correct the file first.")
	}
	s, err := parseSource(d.old.Data)
	if err == nil {
		d.text, err = edit(s)
	}
	if err != nil {
		return nil, uneditable(places.UserConfig, err)
	}
	o.Project, o.draft = RestrictionsOnly, d.text
	if d.Config, err = Load(o); err != nil {
		return nil, err
	}
	return d, nil
}

// drafted reports whether path is the user's file, or a folder above it, while a draft stands in for that file.
func (l *loader) drafted(path string) bool {
	return l.draft != nil && fspath.Within(l.places.UserConfig, fspath.Real(path))
}

func (l *loader) read(path string) ([]byte, error) {
	if l.drafted(path) {
		return l.draft, nil
	}
	return readFile(path)
}

// DraftModel makes ref the user's model.
func DraftModel(o Options, ref string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) { return s.set(jsonText(ref), "model"), spellable(ref) })
}

// DraftProvider adds an OpenAI-compatible server with one of its models.
func DraftProvider(o Options, id, baseURL, model string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		key := "provider"
		if member(s.root, "providers") != nil {
			key = "providers"
		}
		entry := fmt.Sprintf(`{"options": {"baseURL": %s}, "models": {%s: {}}}`, jsonText(baseURL), jsonText(model))
		return s.set(entry, key, id), spellable(baseURL + " " + model)
	})
}

func spellable(text string) error {
	if hasPlaceholder(text) {
		return fmt.Errorf("%s would be read as a placeholder", quote(text))
	}
	return nil
}

// DraftAllow adds an allow rule: last among its permission's or, if early, ahead of their specific ones.
func DraftAllow(o Options, permission, pattern string, early bool) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) { return s.addAllow(permission, pattern, early), spellable(pattern) })
}

func (s source) addAllow(permission, pattern string, early bool) []byte {
	name, entry := jsonText(permission), jsonText(pattern)+`: "allow"`
	place := func(container *hujson.Value, patternOf func(item) string) int {
		all := itemsOf(container)
		at := len(all)
		for early && at > 0 && !(policy.Rule{Pattern: patternOf(all[at-1])}).CatchAll() {
			at--
		}
		return at
	}
	rules := member(s.root, "permission", "permissions")
	if rules == nil {
		return s.set(`"allow"`, "permission", permission, pattern)
	}
	switch rules.Value.Kind() {
	case 'n':
		return s.replace(rules, fmt.Sprintf("{%s: {%s}}", name, entry))
	case '[':
		at := place(rules, func(it item) string { return literal(member(it.value, "resource")) })
		return s.insert(rules, at, fmt.Sprintf(`{"action": %s, "resource": %s, "effect": "allow"}`, name, jsonText(pattern)))
	case '{':
	default:
		return s.replace(rules, fmt.Sprintf(`{"*": %s, %s: {%s}}`, s.raw(rules), name, entry))
	}
	own := member(rules, permission)
	switch {
	case own == nil:
		return s.insert(rules, len(itemsOf(rules)), name+": {"+entry+"}")
	case own.Value.Kind() != '{':
		return s.replace(own, fmt.Sprintf(`{"*": %s, %s}`, s.raw(own), entry))
	}
	return s.insert(own, place(own, func(it item) string { return it.key }), entry)
}

// DraftRemoval takes a top-level allow rule out.
func DraftRemoval(o Options, permission, pattern string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		for _, top := range slices.Backward(itemsOf(s.root)) {
			if top.key != "permission" && top.key != "permissions" {
				continue
			}
			for i, it := range slices.Backward(itemsOf(top.value)) {
				if top.value.Value.Kind() == '[' && literal(member(it.value, "effect")) == "allow" &&
					literal(member(it.value, "action")) == permission && literal(member(it.value, "resource")) == pattern {
					return s.remove(top.value, i), nil
				}
				for j, rule := range slices.Backward(itemsOf(it.value)) {
					if it.key == permission && rule.key == pattern && literal(rule.value) == "allow" {
						return s.remove(it.value, j), nil
					}
				}
			}
		}
		return nil, errors.New("it does not hold that rule in so many words")
	})
}

// UserLayer returns the place in c.Layers of the rules of the user's ambit.json(c), or -1.
func (c *Config) UserLayer() int {
	return slices.IndexFunc(c.Layers, func(l policy.Layer) bool { return fspath.Real(l.Rules[0].Source.File) == c.Places.UserConfig })
}
