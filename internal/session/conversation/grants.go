package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/text/hint"
)

// Grants lists the session's Always answers.
func (s *Session) Grants() []policy.Grant { return s.gate.Grants() }

// Revoke takes back an Always answer.
func (s *Session) Revoke(author string, g policy.Grant) error {
	// Revoking comes first: a log that cannot be written must not keep a grant alive.
	return errors.Join(s.gate.Revoke(g), s.note(author, "revoke grant", g.String()))
}

// note puts something that a person did on record.
func (s *Session) note(author, what, detail string) error {
	return s.app.Log.Append(audit.Entry{Session: s.loop.Session, Event: &audit.Event{What: what, Detail: detail, Person: author}})
}

// SavedRules lists the specific allows in the user's ambit.json(c), which is where grants are saved.
func (s *Session) SavedRules() []policy.Rule {
	cfg := s.app.ruleConfig()
	i := cfg.UserLayer()
	if i < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(cfg.Layers[i].Rules), func(r policy.Rule) bool { return r.Action != policy.Allow || r.CatchAll() })
}

// RemoveRule takes one of SavedRules out of the file, and out of force.
func (s *Session) RemoveRule(ctx context.Context, o config.Options, author string, r policy.Rule) error {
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
	return errors.Join(err, s.adopt(ctx, draft.Config), s.note(author, "remove rule", r.String()+" from "+draft.Config.Places.UserConfig))
}

// SaveGrant turns an Always answer into a rule in the user's ambit.json(c), if a rule can say just that.
func (s *Session) SaveGrant(ctx context.Context, o config.Options, author string, g policy.Grant) error {
	pattern, err := RulePattern(g)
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
		if err := s.vet(g, before, draft.Config); err != nil {
			if objection == nil {
				objection = err
			}
			continue
		}
		if err := s.note(author, "save rule", fmt.Sprintf("%s %q: allow in %s", g.Permission, pattern, draft.Config.Places.UserConfig)); err != nil {
			return err
		}
		if err := draft.Save(); err != nil {
			return err
		}
		return errors.Join(s.adopt(ctx, draft.Config), s.gate.Revoke(g)) // the rule does the grant's work now
	}
	return hint.Withf(objection, "Nothing was saved, and the grant still holds for this session. You can write a rule yourself in %s.", s.app.Tilde(before.Places.UserConfig))
}

// RulePattern returns the pattern that matches what g grants and no more, or why no rule can have one.
func RulePattern(g policy.Grant) (string, error) {
	pattern := g.Pattern()
	// A rule for a command holds whatever it is fed, and one for a folder outside holds for changes too.
	forOneLine := !g.Open && g.Text != ""
	forReading := g.Permission == string(effect.External) && !g.Changing
	if g.CoversOnly || g.Shallow || forOneLine || forReading {
		return "", hint.With(fmt.Errorf("no rule can say just this: %s", g),
			"Nothing was saved, and the grant still holds for this session. `ambit policy suggest` proposes rules from your answers.")
	}
	if strings.ContainsAny(g.Prefix, "*?") || !utf8.ValidString(pattern) || (policy.Rule{Pattern: pattern}).CatchAll() {
		return "", hint.With(fmt.Errorf("no rule can say just %s %q: in a rule, * and ? stand for any text", g.Permission, pattern),
			"Nothing was saved, and the grant still holds for this session.")
	}
	return pattern, nil
}

// ruleConfig is the config with the signed policy now in force, and the rules that a person has saved or removed since it was loaded.
func (a *App) ruleConfig() *config.Config {
	if cfg := a.edited.Load(); cfg != nil {
		return cfg
	}
	return a.Config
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

func (s *Session) adopt(ctx context.Context, fresh *config.Config) error {
	s.app.amend(func(cfg *config.Config) *config.Config { return withUserRules(cfg, fresh) })
	return s.become(context.WithoutCancel(ctx), s.Agent(), s.Model().Ref)
}

// vet refuses a saved rule that would lift more than g does, or that would decide nothing here.
func (s *Session) vet(g policy.Grant, before, after *config.Config) error {
	if after.UserLayer() < 0 {
		return errors.New("the saved rule would not be read")
	}
	// Later layers are left out, since they differ between projects and could hide what the rule lifts.
	upTo := after.UserLayer()
	old := slices.Clone(after.Layers[:upTo])
	if i := before.UserLayer(); i >= 0 {
		old = append(old, before.Layers[i])
	}
	elsewhere := s.rules.site // the rule will hold in other projects too
	elsewhere.Root, elsewhere.GitDirs = "/"+filler, nil
	for _, site := range []policy.Site{s.rules.site, elsewhere} {
		if err := liftsMore(g, site, old, after.Layers[:upTo+1]); err != nil {
			return err
		}
	}
	spec := s.Policy().Spec()
	top := withUserRules(s.app.ruleConfig(), after).Layers
	spec.Layers = slices.Concat(spec.Layers[:1], top, spec.Layers[1+len(s.app.ruleConfig().Layers):])
	for _, v := range decide(policy.New(spec, fspath.Real), g, sample(g)) {
		if v.Request.Permission == effect.Permission(g.Permission) && v.Action == policy.Ask {
			return fmt.Errorf("a saved rule would change nothing here, because of %s", v.Because())
		}
	}
	return nil
}

// liftsMore finds a deny, or a specific or guarded ask, that holds under old with g but not under saved.
func liftsMore(g policy.Grant, site policy.Site, old, saved []policy.Layer) error {
	compile := func(layers []policy.Layer) *policy.Policy {
		return policy.New(policy.Spec{Site: site, Layers: append([]policy.Layer{policy.Defaults(site, true)}, layers...)}, fspath.Real)
	}
	withGrant, withRule := compile(old).WithGrants([]policy.Grant{g}), compile(saved)
	for _, text := range samples(g, withGrant) {
		is := decide(withRule, g, text)
		for i, was := range decide(withGrant, g, text) {
			binding := was.Action == policy.Deny || was.Action == policy.Ask && (!was.Rule.CatchAll() || was.Guard != "")
			if binding && i < len(is) && is[i].Action < was.Action {
				return fmt.Errorf("as a rule, %s %q would also lift %s, for %s", g.Permission, g.Pattern(), was.Because(), was.Request)
			}
		}
	}
	return nil
}
