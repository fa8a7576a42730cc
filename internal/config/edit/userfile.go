// Package edit changes the files that package config reads.
//
// A change to the user's ambit.json(c) starts as a Draft. The change is spliced into the text, so comments and layout
// stay, and the result is loaded before anything is written. The caller can look at what it loads as, and then Save it.
//
// The package also writes the records in the data folder that steer loading: trust in a project, and a hub's files.
package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tailscale/hujson"

	"ambit/internal/config"
	"ambit/internal/host/files/safefile"
	"ambit/internal/policy"
	"ambit/internal/text/hint"
)

// A Draft is a change to the user's ambit.json(c) that has been loaded, but not yet written.
type Draft struct {
	// Config is what the draft loads as, with only the restrictions of the project.
	Config *config.Config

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
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // The message names the path once.
	}
	return hint.With(fmt.Errorf("cannot change %s: %w", path, err),
		"It is as it was. Correct that, or edit the file yourself.")
}

// draft loads the user's file as edit leaves it.
func draft(o config.Options, edit func(source) ([]byte, error)) (*Draft, error) {
	places, err := config.Locate(o)
	if err != nil {
		return nil, err
	}
	d := &Draft{}
	if d.old, err = safefile.Load(places.UserConfig, config.MaxFileBytes); err != nil {
		return nil, uneditable(places.UserConfig, err)
	}
	// This also checks the limits on size and depth.
	if err := config.CheckSyntax(places.UserConfig, d.old.Data); err != nil {
		return nil, hint.With(err, "Correct the file first.")
	}
	s, err := parseSource(d.old.Data)
	if err == nil {
		d.text, err = edit(s)
	}
	if err != nil {
		return nil, uneditable(places.UserConfig, err)
	}
	if d.Config, err = config.LoadDraft(o, d.text); err != nil {
		return nil, err
	}
	return d, nil
}

// SetModel makes ref the user's model.
func SetModel(o config.Options, ref string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) { return s.set(jsonText(ref), "model"), checkNoPlaceholder(ref) })
}

// AddProvider adds an OpenAI-compatible server with one of its models.
func AddProvider(o config.Options, id, baseURL, model string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		key := "provider"
		if member(s.root, "providers") != nil {
			key = "providers"
		}
		entry := fmt.Sprintf(`{"options": {"baseURL": %s}, "models": {%s: {}}}`, jsonText(baseURL), jsonText(model))
		return s.set(entry, key, id), checkNoPlaceholder(baseURL + " " + model)
	})
}

func checkNoPlaceholder(text string) error {
	if config.HasPlaceholder(text) {
		return fmt.Errorf("%.200q would be read as a placeholder", text)
	}
	return nil
}

// AddAllow adds an allow rule. It goes last among the rules for its permission. If early is set, it goes before the
// specific ones.
func AddAllow(o config.Options, permission, pattern string, early bool) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		return s.addAllow(permission, pattern, early), checkNoPlaceholder(pattern)
	})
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
		return s.insert(rules, at,
			fmt.Sprintf(`{"action": %s, "resource": %s, "effect": "allow"}`, name, jsonText(pattern)))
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

// RemoveAllow takes a top-level allow rule out.
func RemoveAllow(o config.Options, permission, pattern string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		for _, top := range slices.Backward(itemsOf(s.root)) {
			if top.key != "permission" && top.key != "permissions" {
				continue
			}
			for i, it := range slices.Backward(itemsOf(top.value)) {
				if top.value.Value.Kind() == '[' && literal(member(it.value, "effect")) == "allow" &&
					literal(member(it.value, "action")) == permission &&
					literal(member(it.value, "resource")) == pattern {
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

// SetChannel maps a channel to a folder.
func SetChannel(o config.Options, id, dir string) (*Draft, error) {
	return draft(o, func(s source) ([]byte, error) {
		if channels, at := s.channel(id); at >= 0 {
			return s.replace(itemsOf(channels)[at].value, jsonText(dir)), checkNoPlaceholder(dir)
		}
		return s.set(jsonText(dir), "discord", "channels", id), checkNoPlaceholder(dir)
	})
}

// RemoveChannels takes every mention of the channels out of the user's file.
func RemoveChannels(o config.Options, ids ...string) (*Draft, error) {
	return draft(o, func(s source) (_ []byte, err error) {
		for _, id := range ids {
			for channels, at := s.channel(id); at >= 0; channels, at = s.channel(id) {
				if s, err = parseSource(s.remove(channels, at)); err != nil {
					return nil, err
				}
			}
		}
		return s.text, nil
	})
}

// channel finds the last entry for id, or gives -1.
func (s source) channel(id string) (channels *hujson.Value, at int) {
	for _, top := range slices.Backward(itemsOf(s.root)) {
		if channels = member(top.value, "channels"); top.key != "discord" || channels == nil {
			continue
		}
		for i, it := range slices.Backward(itemsOf(channels)) {
			if found, _ := config.ParseDiscordID(it.key); found == id {
				return channels, i
			}
		}
	}
	return nil, -1
}
