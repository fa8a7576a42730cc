package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// A judge checks effects against one central policy.
//
// It also refuses what a deny might cover. Under a deny of "git push *", that is `$PROGRAM x` and `git $VERB`. Under a
// deny of edits, it is `> $FILE`. If the policy denies anything, it is sudo, unless a rule names sudo.
type judge struct {
	policy *policy.Policy
	rules  []policy.Rule
	files  lexical
}

// newJudge leaves out the built-in default rules, because they ask and only the host can ask a person.
func newJudge(layers, ceilings []policy.Layer) *judge {
	j := &judge{policy: policy.New(policy.Spec{
		Site: policy.Site{Home: home, Root: project}, Layers: layers, Ceilings: policy.SeparateCeilings(ceilings...),
	}, nil)}
	for _, layer := range slices.Concat(layers, ceilings) {
		j.rules = append(j.rules, layer.Rules...)
	}
	j.files = newLexical(j.policy, j.rules)
	return j
}

// A denial is a rule's refusal of a call. Any other error means that a call could not be judged.
type denial struct{ policy.Verdict }

func (d denial) Error() string {
	r := d.Request
	advice := ""
	if r.Permission.OnPath() {
		if r.Resource = asWritten(r.Resource); !strings.HasPrefix(r.Resource, "/") {
			advice = "; the hub judges an absolute path more exactly"
		}
	}
	return fmt.Sprintf("%s is denied by the rule %s%s", r, d.Because(), advice)
}

// check returns nil if no rule denies the effects.
func (j *judge) check(effects []effect.Effect) error {
	verdicts, err := gate.JudgeOn(j.files, j.policy, effects...)
	if err != nil {
		return err
	}
	if denied := verdicts.With(policy.Deny); len(denied) > 0 {
		return denial{denied[0]}
	}
	// The gate asks a person when it cannot tell whether a deny applies. This client may ask nobody, so such a call is
	// denied.
	for _, v := range verdicts {
		words := v.Request.Command.Words
		switch {
		case v.Action != policy.Ask:
		case v.Rule.Action == policy.Deny:
			return denial{v}
		case v.Request.Permission == effect.Bash && len(words) > 0 && strings.Contains(words[0], shell.Unknown):
			if rule, ok := j.denyFor(effect.Bash); ok {
				return denial{policy.Verdict{
					Request: v.Request,
					Rule:    rule,
					Note:    "what it runs cannot be told from its text, so write the command out",
				}}
			}
		case v.Request.Permission.OnPath():
			if rule, ok := j.denyFor(v.Request.Permission); ok {
				return denial{policy.Verdict{
					Request: v.Request,
					Rule:    rule,
					Note:    "the file cannot be told from the text, so write its name out",
				}}
			}
		}
	}
	return nil
}

// denyFor returns a rule that denies something under the permission, or under any if that is "".
func (j *judge) denyFor(permission effect.Permission) (policy.Rule, bool) {
	for _, r := range j.rules {
		if r.Action == policy.Deny &&
			(permission == "" || policy.Match(string(policy.Canonical(r.Permission)), string(permission))) {
			return r, true
		}
	}
	return policy.Rule{}, false
}

// checkCode judges a tool that runs a program of the model's, which could do whatever a rule denies.
func (j *judge) checkCode(name string) error {
	if err := j.check([]effect.Effect{{Permission: effect.Permission(name), Resource: "*"}}); err != nil {
		return err
	}
	rule, denies := j.denyFor("")
	allowsByName := func(r policy.Rule) bool { return r.Permission == name && r.Action != policy.Deny }
	if !denies || slices.ContainsFunc(j.rules, allowsByName) {
		return nil
	}
	return denial{policy.Verdict{
		Request: policy.Request{Permission: effect.Permission(name), Resource: "*"}, Rule: rule,
		Note: fmt.Sprintf("code cannot be held to it, so call the tools directly, or have the policy allow %q by name",
			name),
	}}
}

// paths resolves names as a tool would from the start folder.
func (j *judge) paths(names []string) ([]fspath.Path, error) {
	if len(names) > maxEffects {
		return nil, errors.New("it names more than 1,000 files")
	}
	paths := make([]fspath.Path, len(names))
	for i, name := range names {
		var err error
		if paths[i], err = j.files.Resolve(project, name); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
