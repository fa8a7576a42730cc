package conversation

import (
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// view is the workspace as r's conversation knows it, under r's rules.
func (s *Session) view(r *role) *tool.View {
	v := s.workspace.View(r.session)
	v.Secrecy = func(path fspath.Path) tool.Secrecy {
		return secrecy(s.profile(r).Policy.WithGrants(s.gate.Grants()), path)
	}
	return v
}

func secrecy(p *policy.Policy, path fspath.Path) tool.Secrecy {
	verdicts, err := gate.Judge(p, effect.Effect{Permission: effect.Read, Path: path})
	if err != nil || verdicts.Action() == policy.Deny {
		return tool.Denied
	}
	found := tool.Open
	for _, v := range verdicts.With(policy.Ask) {
		if v.Secret() || v.Request.Permission == effect.Read && !v.Rule.CatchAll() {
			return tool.Secret
		}
		found = tool.Asked
	}
	return found
}

// viewSummarised is for an agent's OnSummary.
func (s *Session) viewSummarised(conversation string) { s.workspace.View(conversation).Summarised() }
