package host

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/grantrule"
	"ambit/internal/text/hint"
)

// An Agent's policy has the limits and saved rules that there were when it was made.
// So after Limit, SaveGrant or RemoveRule, the caller makes its agents anew.

// Limit binds the session to rules from a less trusted sender, which can only make a verdict stricter.
func (s *Session) Limit(flags []string) error {
	layer, err := s.rules.limit(flags)
	if err != nil {
		return err
	}
	alone := policy.New(policy.Spec{Site: s.rules.site, Layers: []policy.Layer{layer}}, fspath.Real)
	for _, w := range alone.Shadowed(policy.Rule.Urgent) {
		s.opts.Notice("warning: " + w.String())
	}
	return nil
}

// Grants lists the session's Always answers.
func (s *Session) Grants() []policy.Grant { return s.gate.Grants() }

// Revoke takes back an Always answer.
func (s *Session) Revoke(author string, g policy.Grant) error {
	// Revoking comes first: a log that cannot be written must not keep a grant alive.
	return errors.Join(s.gate.Revoke(g), s.Note(author, "revoke grant", g.String()))
}

// SavedRules lists the specific allows in the user's ambit.json(c), which is where grants are saved.
func (s *Session) SavedRules() []policy.Rule {
	cfg := s.machine.Config()
	i := cfg.UserLayer()
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cfg.Layers[i].Rules), func(r policy.Rule) bool {
		return r.Action != policy.Allow || r.CatchAll()
	})
}

// RemoveRule takes one of SavedRules out of the file, and out of force.
func (s *Session) RemoveRule(o config.Options, author string, r policy.Rule) error {
	draft, err := edit.RemoveAllow(o, r.Permission, r.Pattern)
	if err != nil {
		return err
	}
	if err := draft.Save(); err != nil {
		return err
	}
	for _, g := range s.Grants() {
		if g.Permission == r.Permission && g.Pattern() == r.Pattern {
			err = s.gate.Revoke(g)
		}
	}
	s.machine.useUserRules(draft.Config)
	return errors.Join(err, s.Note(author, "remove rule", r.String()+" from "+draft.Config.Places.UserConfig))
}

// SaveGrant turns an Always answer into a rule in the user's ambit.json(c), if a rule can say just that.
func (a *Agent) SaveGrant(o config.Options, author string, g policy.Grant) error {
	s := a.session
	pattern, err := grantrule.Pattern(g)
	if err != nil {
		return err
	}
	before, err := config.Load(config.Options{
		Dir: o.Dir, Getenv: o.Getenv, FindPolicy: o.FindPolicy, Project: config.RestrictionsOnly,
	})
	if err != nil {
		return err
	}
	var objection error
	for _, early := range []bool{false, true} {
		draft, err := edit.AddAllow(o, g.Permission, pattern, early)
		if err != nil {
			return err
		}
		if err := a.checkSaved(g, before, draft.Config); err != nil {
			objection = cmp.Or(objection, err)
			continue
		}
		detail := fmt.Sprintf("%s %q: allow in %s", g.Permission, pattern, draft.Config.Places.UserConfig)
		if err := s.Note(author, "save rule", detail); err != nil {
			return err
		}
		if err := draft.Save(); err != nil {
			return err
		}
		s.machine.useUserRules(draft.Config)
		return s.gate.Revoke(g) // the rule does the grant's work now
	}
	return hint.Withf(objection, "Nothing was saved, and the grant still holds for this session. "+
		"You can write a rule yourself in %s.", s.machine.Tilde(before.Places.UserConfig))
}

// withUserRules is cfg with the rules of the user's own file as they are in fresh. No other file is read anew.
func withUserRules(cfg, fresh *config.Config) *config.Config {
	next := *cfg
	next.Layers = slices.Clone(cfg.Layers)
	if i := cfg.UserLayer(); i >= 0 {
		next.Layers = slices.Delete(next.Layers, i, i+1)
	}
	if i := fresh.UserLayer(); i >= 0 {
		next.Layers = slices.Insert(next.Layers, min(i, len(next.Layers)), fresh.Layers[i])
	}
	return &next
}

func (m *Machine) useUserRules(fresh *config.Config) {
	m.config.change(func(cfg *config.Config) *config.Config { return withUserRules(cfg, fresh) })
}

// checkSaved refuses a saved rule that would lift more than g does, or that would decide nothing for this agent.
func (a *Agent) checkSaved(g policy.Grant, before, after *config.Config) error {
	if after.UserLayer() < 0 {
		return errors.New("the saved rule would not be read")
	}
	// Later layers are left out, since they differ between projects and could hide what the rule lifts.
	upTo := after.UserLayer()
	old := slices.Clone(after.Layers[:upTo])
	if i := before.UserLayer(); i >= 0 {
		old = append(old, before.Layers[i])
	}
	if err := grantrule.CheckNoWider(g, a.session.rules.site, old, after.Layers[:upTo+1]); err != nil {
		return err
	}
	spec, cfg := a.Policy().Spec(), a.session.machine.Config()
	spec.Layers = slices.Concat(spec.Layers[:1], withUserRules(cfg, after).Layers, spec.Layers[1+len(cfg.Layers):])
	return grantrule.CheckDecides(g, spec)
}
