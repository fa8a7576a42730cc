package gate

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
	"ambit/internal/policy/shell"
)

// sudoLook judges a sudo command of a line if it seems only to look, and reports whether it did. The first of commands
// is sudo, and the next is what it runs. The question waits for the door, which sees the real arguments.
func (j *lineJudge) sudoLook(commands []shell.Command) bool {
	outer := commands[0]
	if j.unconfined || !j.site.Kernel.All() || outer.Elevated || len(commands) < 2 || !commands[1].Elevated ||
		len(outer.Words) == 0 || program(outer.Words) != "sudo" {
		return false
	}
	words := []string{"sudo"}
	for _, word := range outer.Words[1:] {
		words = append(words, strings.NewReplacer(shell.Unknown, "1", "*", "1").Replace(word))
	}
	if _, ok := look.Parse(words); !ok {
		return false
	}
	verdicts := j.policy.DecideSudoLook(outer, commands[1])
	asRoot := &verdicts[len(verdicts)-1]
	asRoot.Deferred = asRoot.Action == policy.Ask
	j.verdicts = append(j.verdicts, verdicts...)
	return true
}

// judgeLook judges a look that is about to run where the kernel does not watch it. So it asks the rules beforehand
// about each socket that the look would use, and each file that it would show.
func judgeLook(p *policy.Policy, a effect.Access) policy.Verdicts {
	l, ok := look.Parse(a.Args)
	if !ok {
		return policy.Verdicts{policy.Closed(policy.Request{Permission: effect.Bash}, "it does more than look")}
	}
	verdicts := p.DecideLook(l, a.Path.Real)
	if a.Elevator != "" { // Its sudo has been allowed already, but a deny of looking as root holds.
		command := l
		command.Sudo = nil
		verdicts = slices.DeleteFunc(verdicts, func(v policy.Verdict) bool {
			return v.Action != policy.Deny || v.Rule.Permission != string(effect.SudoLook)
		})
		verdicts = append(verdicts, p.DecideLook(command, a.Path.Real)...)
	}
	for _, name := range socketsOf(l.Daemon) {
		r := policy.Request{Permission: effect.Network, Resource: "unix:" + name, Aliases: []string{"unix:/var" + name}}
		verdicts = append(verdicts, p.DecideLookSocket(r)...)
	}
	units := unitFiles(l, p.Spec().Site.Home)
	if i := slices.IndexFunc(units, holdsAmbitsKeys); i >= 0 && l.Verbatim {
		const why = "ambit's own units may hold its keys; name other units, or single properties with show -p"
		return append(verdicts, policy.Closed(policy.Request{Permission: effect.Read, Resource: units[i]}, why))
	}
	for _, name := range slices.Concat(units, filesOf(l)) {
		file := fspath.Path{Typed: name, Real: name}
		if !strings.HasPrefix(name, "/proc/") { // A link there is only read, and never followed.
			file.Real = fspath.Real(name)
		}
		r := FileRequest(effect.Read, file)
		r.TrustLevel = policy.AllowedByRule
		for _, v := range p.Decide(r) {
			// Of the built-in asks only those about secrets are left, and they matter only if the text is shown.
			if v.Action == policy.Deny || v.Action == policy.Ask && (!v.BuiltIn() || l.Verbatim) {
				verdicts = append(verdicts, v)
			}
		}
	}
	return verdicts
}

func socketsOf(daemon look.Daemon) []string {
	const bus = "/run/dbus/system_bus_socket"
	switch own := fmt.Sprint("/run/user/", os.Geteuid()); daemon {
	case look.SystemBus:
		return []string{bus}
	case look.Systemd:
		return []string{bus, "/run/systemd/private"}
	case look.UserSystemd:
		return []string{own + "/bus", own + "/systemd/private"}
	case look.Docker:
		return []string{"/run/docker.sock"}
	}
	return nil
}

// filesOf lists what a look shows, apart from units. It also names files in folders that ambit may not list.
func filesOf(l look.Look) (files []string) {
	for _, pattern := range l.Files {
		if files = append(files, matching(pattern)...); !hasWildcard(pattern) {
			files = append(files, pattern)
		}
	}
	if l.Journal {
		for _, dir := range slices.Concat(matching("/var/log/journal/*"), matching("/run/log/journal/*")) {
			files = slices.Concat(files, matching(dir+"/*.journal*"), []string{dir + "/system.journal"})
		}
	}
	if l.Crontab {
		owner := "root"
		if me, err := user.Current(); err == nil && l.Sudo == nil {
			owner = me.Username
		} else if l.Sudo == nil {
			owner = os.Getenv("USER")
		}
		for _, dir := range []string{"/var/spool/cron/crontabs/", "/var/spool/cron/tabs/", "/var/spool/cron/"} {
			if isFolder(dir) {
				files = append(files, dir+cmp.Or(l.CronUser, owner))
				break
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// matching is filepath.Glob, which finds nothing on a mount that does not answer.
func matching(pattern string) []string {
	if fspath.CheckMounts(filepath.Dir(pattern)) != nil {
		return nil
	}
	names, _ := filepath.Glob(pattern) // A malformed pattern matches nothing.
	return names
}
