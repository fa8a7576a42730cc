package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ambit/internal/model"
)

// Override returns the model that a person chose, else the usual one. A choice that is only "#variant" applies to the
// usual one.
func Override(chosen, usual string) string {
	if !strings.HasPrefix(chosen, "#") {
		return cmp.Or(chosen, usual)
	}
	usual, _, _ = strings.Cut(usual, "#")
	return usual + chosen
}

// efforts are the variants that every model has, beside "default" and "thinking".
func efforts() []string { return []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"} }

// checkVariant refuses a variant that the model lacks.
func (s *server) checkVariant(name string) error {
	own := s.models[name].Variants
	known := slices.Concat(slices.Sorted(maps.Keys(own)), efforts(), []string{"thinking", "default"})
	known = slices.DeleteFunc(known, func(id string) bool { return own[id].Disabled })
	if s.variant == "" || slices.Contains(known, s.variant) {
		return nil
	}
	return configError("Leave it out, or choose one of: "+strings.Join(known, ", ")+".",
		"the model %s/%s has no variant %q", s.id, name, s.variant)
}

// tuning lays the chosen variant over the model's own options.
func (s *server) tuning(name string) model.Tuning {
	t := s.models[name].Tuning
	if v, ok := s.models[name].Variants[s.variant]; ok {
		return model.Tuning{
			Effort: cmp.Or(v.Effort, t.Effort), Thinking: cmp.Or(v.Thinking, t.Thinking),
			Budget:  cmp.Or(v.Budget, t.Budget),
			Summary: cmp.Or(v.Summary, t.Summary), Verbosity: cmp.Or(v.Verbosity, t.Verbosity),
		}
	}
	messages := s.protocolOf(name) == messagesAPI
	if s.variant == "" || s.variant == "default" {
		return t
	}
	if t.Thinking == "disabled" {
		t.Thinking = ""
	}
	switch {
	case s.variant == "thinking":
		t.Thinking = cmp.Or(t.Thinking, "enabled")
	case s.variant == "none" && messages:
		t.Thinking, t.Effort = "disabled", ""
	case messages: // There an effort does not turn thinking on by itself.
		t.Thinking, t.Effort = cmp.Or(t.Thinking, "adaptive"), s.variant
	default:
		t.Effort = s.variant
	}
	return t
}
