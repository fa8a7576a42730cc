package host

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/policy"
	"ambit/internal/policy/effect"
)

// briefedPatterns is the most patterns that one list of the briefing names.
const briefedPatterns = 12

// Briefing tells the model what it would otherwise spend steps to find out: the host, and what the rules let it do.
// It recommends nothing that the policy denies. Its date is that of the session's start, so that prefix caches hit.
func (a *Agent) Briefing() string {
	s, p := a.session, a.Policy()
	places := s.machine.Config().Places
	where := places.Dir
	if len(places.GitDirs) > 0 {
		where += " (in a git repository)"
	}
	lines := []string{
		fmt.Sprintf("Host: %s, %s. User: %s. Folder: %s. Date: %s. Time zone: %s.",
			s.machine.Host, osName(), s.machine.User, where,
			s.started.Format(time.DateOnly), s.started.Format("MST, -07:00")),
		servicesLine(p),
		rootLine(p),
		lookingLine(p),
		ruleLine("Commands", p.Outline(effect.Bash)),
		ruleLine("Reading files", readOutline(p)),
		ruleLine("Changing files", changeOutline(p)),
		ruleLine("Files outside the project", outsideOutline(p)),
		ruleLine("Connections", p.Outline(effect.Network)),
	}
	switch {
	case s.opts.Person != nil:
	case s.opts.Auto:
		lines = append(lines, "What asks is approved, except sudo and the like: nobody is here to answer.")
	default:
		lines = append(lines, "Nobody is here to answer, so what asks is refused.")
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

// readOutline adds the built-in question about files that hold secrets.
func readOutline(p *policy.Policy) policy.Outline {
	o := p.Outline(effect.Read)
	secret := p.Decide(policy.Request{Permission: effect.Read, Resource: p.Spec().Site.Root + "/.env"})
	if o.Otherwise == policy.Allow && secret.Action() == policy.Ask {
		o.Asked = append([]string{"secrets"}, o.Asked...)
	}
	return o
}

// changeOutline adds the built-in allow for a git work tree, which an outline leaves out.
func changeOutline(p *policy.Policy) policy.Outline {
	o := p.Outline(effect.Edit)
	root := p.Spec().Site.Root
	inProject := p.Decide(policy.Request{Permission: effect.Edit, Resource: root + "/any file"})
	if o.Otherwise != policy.Allow && inProject.Action() == policy.Allow {
		o.Allowed = append([]string{root + "/*"}, o.Allowed...)
	}
	return o
}

// outsideOutline adds the folders that the defaults open for reading.
func outsideOutline(p *policy.Policy) policy.Outline {
	o := p.Outline(effect.External)
	for _, dir := range []string{"/etc", "/var/log"} {
		reading := p.Decide(policy.Request{Permission: effect.Read, Resource: dir + "/any file"})
		if o.Otherwise != policy.Allow && reading.Action() == policy.Allow {
			o.Allowed = append(o.Allowed, "reading "+dir)
		}
	}
	return o
}

func ruleLine(subject string, o policy.Outline) string {
	words := map[policy.Action]string{policy.Allow: "free", policy.Ask: "ask the user", policy.Deny: "denied"}
	line := subject + ": " + words[o.Otherwise]
	if o.LookFirst {
		line = subject + ": free while they only look, then " + words[policy.Ask]
	}
	for _, list := range []struct {
		action   policy.Action
		patterns []string
	}{{policy.Allow, o.Allowed}, {policy.Ask, o.Asked}, {policy.Deny, o.Denied}} {
		if shown := list.patterns[:min(len(list.patterns), briefedPatterns)]; len(shown) > 0 {
			line += "; " + words[list.action] + " for " + strings.Join(shown, ", ")
		}
		if len(list.patterns) > briefedPatterns {
			line += " and more"
		}
	}
	return line + "."
}

// servicesLine names the init system, with the commands that look at a service.
func servicesLine(p *policy.Policy) string {
	for _, system := range []struct {
		name, sign string
		commands   []string
	}{
		{"systemd", "/run/systemd/system", []string{"systemctl status NAME", "journalctl -u NAME -n 30"}},
		{"OpenRC", "/run/openrc", []string{"rc-service NAME status"}},
		{"runit", "/run/runit", []string{"sv status NAME"}},
		{"SysV init", "/run/initctl", []string{"service NAME status"}},
	} {
		if _, err := os.Lstat(system.sign); err != nil {
			continue
		}
		line := "Services run under " + system.name
		usable := slices.DeleteFunc(system.commands, func(command string) bool {
			return p.OnCommand(strings.Fields(command)...) == policy.Deny
		})
		if len(usable) > 0 {
			line += ": look at one with " + strings.Join(usable, " or ")
		}
		return line + "."
	}
	return "No service manager is running."
}

// lookingLine names the usual first looks. Left alone, small models reach for programs that servers no longer have.
func lookingLine(p *policy.Policy) string {
	var looks []string
	for _, look := range []struct{ what, command string }{
		{"ports", "ss -ltnp"}, {"processes", "ps aux"}, {"disks", "df -h"},
		{"a file or a log of any length", "cat FILE"},
	} {
		if p.OnCommand(strings.Fields(look.command)...) != policy.Deny {
			looks = append(looks, look.command+" for "+look.what)
		}
	}
	if len(looks) == 0 {
		return ""
	}
	return "Use " + strings.Join(looks, "; ") + "."
}

// rootLine says how to get root. It goes by groups, because asking sudo would log a failed attempt at every start.
func rootLine(p *policy.Policy) string {
	if os.Geteuid() == 0 {
		return "You are root, and need no sudo."
	}
	if !sudoInstalled() {
		return "You are not root, and there is no sudo."
	}
	if p.OnCommand("sudo", "any command") == policy.Deny {
		return "You are not root, and the rules do not give you sudo for every command."
	}
	if inAdminGroup() {
		return "You have sudo: put it before a command that needs root."
	}
	return "You may have sudo: try it before a command that needs root."
}

func sudoInstalled() bool {
	places := []string{"/usr/bin/sudo", "/usr/local/bin/sudo", "/run/wrappers/bin/sudo"}
	return slices.ContainsFunc(places, func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	})
}

// inAdminGroup reports membership of a group to which distributions give sudo.
func inAdminGroup() bool {
	own, _ := os.Getgroups() // with none, the answer is no
	for line := range strings.Lines(startOf("/etc/group", 1<<20)) {
		fields := strings.Split(line, ":")
		if len(fields) > 2 && slices.Contains([]string{"sudo", "wheel", "admin"}, fields[0]) {
			if id, err := strconv.Atoi(fields[2]); err == nil && slices.Contains(own, id) {
				return true
			}
		}
	}
	return false
}

func osName() string {
	for line := range strings.Lines(startOf("/etc/os-release", 4096)) {
		if name, ok := strings.CutPrefix(line, "PRETTY_NAME="); ok {
			return strings.Trim(name, "\"'\n")
		}
	}
	return runtime.GOOS
}

// startOf returns the start of a system file, or "" if it cannot be read.
func startOf(name string, limit int64) string {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, limit))
	return string(data)
}
