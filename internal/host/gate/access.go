package gate

import (
	"net/netip"
	"slices"
	"strings"

	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// judge gives the verdicts on what a running command is about to do.
func (c *callState) judge(p *policy.Policy, a effect.Access) policy.Verdicts {
	if a.Judged {
		return c.judgeUnsaved(p, a, nil)
	}
	e := c.elevation(a)
	verdicts := c.judgeByRules(p, a, e)
	for i := 0; e != nil && i < len(verdicts); i++ {
		verdicts[i] = p.Lift(*e, verdicts[i])
	}
	return c.judgeUnsaved(p, a, verdicts)
}

func (c *callState) judgeByRules(p *policy.Policy, a effect.Access, e *policy.Elevation) policy.Verdicts {
	r := policy.Request{Permission: a.Permission, Resource: a.Address, Host: a.Host}
	if a.Permission.OnPath() {
		r = accessRequest(a, c.Began, c.repositories)
	}
	r.TrustLevel, r.Scratch, r.Inert, r.Server = c.TrustLevel, a.Scratch, a.Inert, c.server
	r.Changing, r.Listens, r.Hashless = a.ForChange, a.Listens, a.Hashless
	if r.Elevation = e; e != nil {
		r.Disk = elevatedDisk{diskModes{c.Began}}
	}
	if len(a.Names) > 0 {
		r.Command.Words = append([]string{a.Names[0]}, a.Args...)
	}
	if sandbox.PlantsShim(a) {
		a.Barred = "ambit's stand-ins for sudo and other programs are never open to the agent"
	}
	if posesAsJob(a, e) {
		a.Barred = "PATH leads to a " + e.Program + " that is not root's own; call it by its path"
	}
	switch {
	case a.Barred != "":
		if r.Resource == "" {
			r.Resource = a.Path.Real
		}
		return policy.Verdicts{policy.Closed(r, a.Barred)}
	case a.Permission == effect.Bash && sandbox.RunsShim(a):
		return nil // the door judges it, in one question
	case a.Permission == effect.Bash && sandbox.RunsLookShim(a):
		return nil // it goes to the door, or starts the real program
	case a.Permission == effect.Look:
		return judgeLook(p, a)
	case a.Permission == effect.Bash:
		return policy.Verdicts{p.DecideExec(a.Names, a.Args)}
	case a.Permission == effect.Unconfined:
		verdicts := judgeDoor(p, r.Command.Words, a)
		if byPath := p.DecideExec(a.Names, a.Args); byPath.Action > verdicts.Action() {
			verdicts = append(verdicts, byPath)
		}
		return c.allowWrappedCommands(verdicts)
	case a.Permission == effect.Signal, a.Listens && onThisHost(a.Address):
		return policy.Verdicts{p.DecideUnruled(r)}
	case a.Permission == effect.Network:
		setConnection(&r, a)
	}
	return p.Decide(r)
}

// onThisHost reports an address that no other host can reach.
func onThisHost(address string) bool {
	at, err := netip.ParseAddrPort(address)
	return err == nil && at.Addr().IsLoopback() || strings.HasPrefix(address, "unix:")
}

// allowWrappedCommands applies an answer about a sudo command to the commands that it wraps. The question showed the
// here-document, but the door cannot see it, and would ask again about the unknown commands in it.
func (c *callState) allowWrappedCommands(verdicts policy.Verdicts) policy.Verdicts {
	leaving := slices.IndexFunc(verdicts, func(v policy.Verdict) bool {
		return v.Request.Permission == effect.Unconfined
	})
	if leaving < 0 || verdicts[leaving].Action != policy.Ask || !c.settled(verdicts[leaving:leaving+1]) {
		return verdicts
	}
	for i, v := range verdicts {
		if v.Action == policy.Ask && v.Kind() == effect.Runs && v.General() && !v.PersonOnly {
			verdicts[i].Action, verdicts[i].Note = policy.Allow, "answered already"
		}
	}
	return verdicts
}

// judgeDoor judges a sudo command as ambit will run it.
func judgeDoor(p *policy.Policy, argv []string, a effect.Access) policy.Verdicts {
	j := lineJudge{files: disk{}, policy: p, site: p.Spec().Site}
	for _, c := range shell.Unwrap(argv) {
		c.Dirs = []string{a.Path.Real}
		j.verdicts = append(j.verdicts, p.DecideAtDoor(c, a.Confined)...)
		if c.Elevated {
			j.arguments(c)
		}
	}
	if !slices.ContainsFunc(j.verdicts, func(v policy.Verdict) bool {
		return v.Request.Permission == effect.Unconfined
	}) {
		r := policy.Request{Permission: effect.Unconfined}
		return policy.Verdicts{policy.Closed(r, "the door is only for sudo and its kin")}
	}
	for i, v := range j.verdicts {
		j.verdicts[i].Deferred = false
		if v.Guard == policy.Leaving && v.Note == "" {
			j.verdicts[i].Note = a.Why
		}
	}
	return j.verdicts
}
