package gate

import (
	"slices"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// elevation returns the sudo command beneath which an access happens, or nil.
func (s *callState) elevation(a effect.Access) *policy.Elevation {
	i := slices.IndexFunc(s.Elevations, func(e policy.Elevation) bool { return e.Key == a.Elevator })
	if i < 0 || a.Permission == effect.Unconfined {
		return nil
	}
	return &s.Elevations[i]
}

// noteElevation keeps what an allowed access means for the commands beneath a sudo: that they may start, or that a
// person now trusts them. The verdicts are as they were before any answer.
func (p *activeCall) noteElevation(a effect.Access, verdicts policy.Verdicts) {
	var e policy.Elevation
	if i := slices.IndexFunc(verdicts, func(v policy.Verdict) bool { return v.Kind() == effect.Elevates }); i >= 0 {
		e = p.call.Policy.ElevationFor(verdicts[i])
		line := p.doorLine(verdicts[i].Request.Command)
		e.Key = a.Elevator
		for _, part := range line.parts {
			if len(line.parts) == 2 && (part.writes || part.WorksBesideFiles()) { // sudo and one file tool
				e.Changes, e.Reads = part.places[effect.Changes], part.places[effect.Changes]
			}
			e.Reads = slices.Concat(e.Reads, part.places[effect.Reads])
		}
	} else if slices.ContainsFunc(verdicts, func(v policy.Verdict) bool { return v.Trusts }) {
		e = p.snapshot().elevation(a).Confirmed()
	} else {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	older := func(o policy.Elevation) bool { return o.Key == e.Key }
	p.state.Elevations = append(slices.DeleteFunc(slices.Clone(p.state.Elevations), older), e)
}

// posesAsJob reports a program that would get an administrator's reach by its name alone. With no secure_path, sudo
// finds it in the session's PATH.
func posesAsJob(a effect.Access, e *policy.Elevation) bool {
	return e != nil && e.HasJob() && a.Permission == effect.Bash && len(a.Names) > 0 && a.Names[0] == e.Program &&
		!sandbox.RunsLookShim(a) && !sandbox.OnlyRootCanChange(a.Path.Typed)
}

// isCourtesy reports a call to logind that a program beneath sudo does without. su and sudo would open a login session,
// and apt would hold off a shutdown.
func isCourtesy(a effect.Access) bool {
	return a.Elevator != "" && a.Address == "unix:/run/dbus/system_bus_socket" && len(a.Names) > 0 &&
		(shell.Elevates(a.Names[0]) || a.Names[0] == "apt" || a.Names[0] == "apt-get")
}

// doorLine reads a sudo command as the door has it.
func (p *activeCall) doorLine(sudo shell.Command) *commandLine {
	commands := shell.Unwrap(sudo.Words)
	for i := range commands {
		commands[i].Dirs = sudo.Dirs
	}
	return lineOf(p.call.Policy, shell.Line{Commands: commands}, false)
}

// doorCovers is what yes covers beneath a sudo that is asked about at the door. It is the same as before the start.
func (p *activeCall) doorCovers(q Question) (covers []effect.Cover) {
	for _, v := range q.Asks {
		if q.Running && p.command != nil && v.Kind() == effect.Elevates {
			covers = append(covers, p.startCovers(p.doorLine(v.Request.Command).parts, true)...)
		}
	}
	return covers
}

// elevatedDisk is the disk as it bears on another user's command. A file that ambit may not look at is a private one.
type elevatedDisk struct{ diskModes }

func (d elevatedDisk) Stat(name string) (policy.FileStat, bool) {
	if _, err := fspath.Lstat(name); isForbidden(err) {
		return policy.FileStat{Mode: 0o600}, true
	}
	return d.diskModes.Stat(name)
}

// Made does not go by the owner, which root can choose.
func (d elevatedDisk) Made(name string) bool { return fspath.BirthTime(name).After(d.began) }
