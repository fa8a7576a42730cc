package policy

import (
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// Confines reports whether the sandbox would continue beneath c, which is a sudo command or runs beneath one, as far as
// its text tells. sudoers has the last word.
func (p *Policy) Confines(c shell.Command) bool {
	if outer, ok := c.Elevator(); ok {
		c = outer
	}
	e, ok := shell.ReadElevation(c.Words)
	return ok && !e.NeedsHost() && p.site.Kernel.All()
}

// namesProgram reports whether a rule that matches the sudo command outer was written for the command inner beneath it.
// A rule such as "sudo *", which matches any other program in its place, was not.
func namesProgram(c *rule, outer shell.Command, inner []string) bool {
	const other = "any-other-program"
	text := outer.Text()
	if len(inner) == 0 {
		return !Match(c.Pattern, text+" "+other)
	}
	at := strings.LastIndex(text, strings.Join(inner, " "))
	if at < 0 {
		at = strings.LastIndex(text, inner[0])
	}
	return at > 0 && !Match(c.Pattern, text[:at]+other+text[at+len(inner[0]):])
}

// allowsAnyProgram reports an allow for the sudo command outer that does not name what sudo is to run.
func allowsAnyProgram(c *rule, outer shell.Command) bool {
	var inner []string
	commands := shell.Unwrap(outer.Words)
	if len(commands) > 1 && !strings.Contains(program(commands[1]), shell.Unknown) {
		inner = commands[1].Words
	}
	return c.Action == Allow && !namesProgram(c, outer, inner)
}

// judgeElevated judges a command beneath sudo, so that one rule serves for the line. Where a stack allows the sudo
// command by a rule that names this one, its catch-alls step aside. For a rule such as "sudo *", only look first does.
func (p *Policy) judgeElevated(r *Request, outer shell.Command) (v Verdict) {
	line := commandRequest(effect.Bash, outer)
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		q := &query{Request: r}
		allow := p.ruleNaming(s, &Request{Permission: effect.Bash, Command: outer}, elevator(outer))
		if allow != nil && allow.Action == Allow && Match(allow.Pattern, line.Resource) {
			q.waives = func(c *rule) string {
				if c.When == LookFirst || namesProgram(allow, outer, r.Command.Words) {
					return noteApproved
				}
				return ""
			}
		}
		own := p.verdict(s, q)
		if own.Note == noteApproved {
			own = allow.verdict(r)
		}
		if s == p.layers {
			v = own
		} else {
			v = stricter(v, own)
		}
	}
	if v.Action == 0 {
		v.Action, v.Note = Ask, "no rule matches"
	}
	return v
}

// decideElevating judges a sudo command beneath which the sandbox continues. Every limit holds there, so only rules
// about sudo itself, or about all that is unconfined, stand in its way.
func (p *Policy) decideElevating(r *Request) Verdict {
	v := Verdict{Request: *r, Action: Ask, Rule: builtIn(r.Permission, "*", Ask), Layer: defaultsName, builtIn: true}
	for _, s := range append([]*stack{p.layers}, p.ceilings...) {
		c := p.ruleNaming(s, r, elevator(r.Command))
		if all := s.catchAll(effect.Unconfined); c == nil && all != nil && all.Action == Deny {
			c = all
		}
		if c != nil && s == p.layers {
			v = c.verdict(r)
		} else if c != nil {
			v = stricter(v, c.verdict(r))
		}
	}
	v.Guard, v.PersonOnly = Elevating, v.Action == Ask
	return v
}

// A job is a kind of administrator's program. Such a program works in places that its line cannot name.
type job uint8

const (
	otherJob job = iota
	upkeep
	services
	accounts
	packages
)

const accountTools = `useradd usermod userdel adduser deluser groupadd groupmod groupdel addgroup delgroup gpasswd
	passwd chpasswd chage`

func among(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

func jobOf(program string) job {
	switch {
	case among("apt apt-get aptitude dpkg dpkg-reconfigure unattended-upgrade dnf yum rpm zypper pacman apk", program):
		return packages
	case among(accountTools, program):
		return accounts
	case among("systemctl service", program):
		return services
	case among(`logrotate nginx apachectl apache2ctl sshd certbot ldconfig locale-gen update-alternatives
		update-ca-certificates`, program):
		return upkeep
	}
	return otherJob
}

// An Elevation is an allowed sudo command, as it bears on what runs beneath it. It is plain data.
type Elevation struct {
	Key   string   // as in effect.Access.Elevator
	Words []string // sudo's own
	// Program is what sudo runs, if that is one of the system's programs.
	Program string
	Job     job
	Login   bool // it starts a login shell
	// Postgres says that it runs only PostgreSQL's clients, by way of a login shell or not.
	Postgres bool
	// ByRule says that a rule allowed it, and ByPerson that a person did.
	ByRule, ByPerson bool
	// Trusted says that its job may do what is guarded: a person or a rule named it, or it brings no code of its own.
	Trusted bool
	// Hashes says that a person has let the account tools beneath it read the password files.
	Hashes bool
	// Changes and Reads are the places that its line names.
	Changes, Reads []effect.Place
}

// HasJob reports whether its program's name gives it an administrator's reach.
func (e Elevation) HasJob() bool { return e.Job != otherJob }

// Confirmed returns e as it is after a yes to an ask that has Trusts set.
func (e Elevation) Confirmed() Elevation {
	if e.Job == packages {
		e.Trusted = true
	} else {
		e.Hashes = true
	}
	return e
}

// ElevationFor describes the sudo command that has been allowed, whose verdict was v before any answer.
func (p *Policy) ElevationFor(v Verdict) Elevation {
	outer := v.Request.Command
	e := Elevation{Words: outer.Words, ByPerson: v.Action == Ask, ByRule: v.Action == Allow}
	call, _ := shell.ReadElevation(outer.Words)
	program, args := call.SystemProgram()
	e.Program, e.Job = program, jobOf(program)
	e.Login, e.Postgres = startsOf(outer)
	named := !allowsAnyProgram(&rule{Rule: v.Rule}, outer)
	e.Trusted = e.ByPerson || named || e.Job == accounts && !slices.ContainsFunc(args, choosesSource) ||
		e.Job == packages && fromRepositories(args)
	return e
}

// startsOf tells whether a sudo command starts a login shell, as "sudo su -" does too, and whether all else that it
// runs is PostgreSQL's clients.
func startsOf(outer shell.Command) (login, postgres bool) {
	const clients = "psql pg_dump pg_dumpall pg_restore pg_isready createdb dropdb createuser vacuumdb"
	others := false
	for _, c := range shell.Unwrap(outer.Words) {
		if call, elevates := shell.ReadElevation(c.Words); elevates {
			login, others = login || call.Login, others || len(call.Assigns) > 0
		} else if len(c.Words) > 0 && among(clients, strings.TrimPrefix(c.Words[0], "/usr/bin/")) {
			postgres = true
		} else {
			others = true
		}
	}
	return login, postgres && !others
}

// choosesSource reports an account tool's option that has it copy from a place of the caller's choice, which could be
// the password files. The tools take abbreviations.
func choosesSource(word string) bool {
	long, isLong := strings.CutPrefix(word, "--")
	if !isLong {
		return strings.HasPrefix(word, "-") && strings.ContainsAny(word, "kPRQ")
	}
	name, _, _ := strings.Cut(long, "=")
	return name != "" && slices.ContainsFunc([]string{"skel", "prefix", "root", "conf"}, func(option string) bool {
		return strings.HasPrefix(option, name)
	})
}

// fromRepositories reports a package manager's arguments that name no file, address or setting, any of which could
// bring in code that the agent wrote.
func fromRepositories(args []string) bool {
	const flags = "-y -q -qq -yq -qy -f -a --yes --quiet --assume-yes --no-install-recommends --only-upgrade " +
		"--reinstall --purge --fix-broken --configure --remove --noconfirm --non-interactive"
	return !slices.ContainsFunc(args, func(word string) bool {
		return strings.HasPrefix(word, "-") && !among(flags, word) || strings.Contains(word, "/") ||
			among(".deb .rpm .apk .zst .xz", path.Ext(word)) || among("shell sh", word)
	})
}

// ReachOf says what a yes to a sudo command covers beyond the places that its line names, or "". If that takes in any
// file and any connection, it reports so.
func ReachOf(outer shell.Command) (text string, anywhere bool) {
	call, _ := shell.ReadElevation(outer.Words)
	switch program, _ := call.SystemProgram(); {
	case jobOf(program) == packages:
		return program + " may read and change any file, connect, and set up accounts and services", true
	case jobOf(program) == accounts:
		return program + " may read and change any file, connect, and set up accounts", true
	case jobOf(program) == upkeep:
		return program + " may read and change any file, connect, and signal services", true
	case jobOf(program) == services, OpensWayOut(shell.Command{Words: []string{program}}) && !shell.Elevates(program):
		return "what " + program + " has its daemon do is beyond the rules", false
	}
	return "", false
}

// Lift allows the ask v if e covers it. It never lifts a deny, or an ask that somebody wrote about this request.
func (p *Policy) Lift(e Elevation, v Verdict) Verdict {
	if v.Action != Ask {
		return v
	}
	if p.covers(e, v) {
		v.Action, v.PersonOnly, v.Note = Allow, false, noteApproved
		return v
	}
	if p.covers(e.Confirmed(), v) {
		reach := "account tools beneath this sudo may read the password hashes"
		if e.Job == packages {
			reach, _ = ReachOf(shell.Command{Words: e.Words})
		}
		v.Trusts, v.Note = true, "with yes, "+reach
	}
	return v
}

func (p *Policy) covers(e Elevation, v Verdict) bool {
	r := &v.Request
	caller := program(r.Command)
	if v.Guard == Leaving && r.Permission == effect.Network {
		aboutCommand := among("bash shell unconfined", v.Rule.Permission)
		return (v.builtIn || e.ByPerson && aboutCommand) && e.mayControl(r.Command)
	}
	if v.managed || v.firm || !v.builtIn && (!e.ByPerson || !v.Rule.CatchAll()) {
		return false
	}
	installs := e.Trusted && e.Job >= accounts
	everywhere := e.ByRule || e.Job != otherJob || v.Kind() == effect.Reads && e.startsWith(r.Resource)
	switch {
	case v.Guard == Planting:
		// An account tool can be told to copy any folder to any place, so it may bring only a home's own files.
		brings := installs && (e.Job == packages || r.Operation == effect.Remove || isHomeFile(r.Resource))
		return p.startsWithHost(r) && (brings || e.ByPerson && namedIn(e.Changes, r))
	case v.Secret() && isPasswordFile(r.Resource):
		// A script can preload any code into an account tool, so the caller's name alone is not enough.
		return r.Hashless || installs || e.Hashes && among(accountTools, caller)
	case v.Secret() && glob("/etc/sudoers*", r.Resource) && (installs || caller == "sudo"):
		return true
	case v.Secret():
		private := v.Rule.When == privateFile || v.Rule.When == privateHistory // A package manager calls etckeeper.
		return private && (everywhere || namedIn(e.Reads, r))
	}
	return everywhere && v.General() && !v.PersonOnly && v.Kind() != effect.Runs
}

// startsWith reports a file that the command reads only to start: a login shell's profile, or the settings in which
// Debian's wrapper for PostgreSQL's clients finds the port.
func (e Elevation) startsWith(file string) bool {
	const profiles = ".profile .bash_profile .bash_login .bashrc .bash_logout .zshenv .zprofile .zshrc .zlogin"
	return e.Login && among(profiles, path.Base(file)) ||
		e.Postgres && path.Base(file) == "postgresql.auto.conf" && glob("/var/lib/postgresql/*", file)
}

// mayControl reports whether client may talk to its daemon. That is so for the command that was named, and for the
// everyday work of systemctl where sudo's own command is the one that asks for it.
func (e Elevation) mayControl(client shell.Command) bool {
	name := program(client)
	if name == e.Program && e.Trusted && OpensWayOut(client) {
		return true
	}
	if e.Job == packages {
		return e.Trusted && among("systemctl dbus-send gdbus busctl", name)
	}
	if name != "systemctl" || e.Job != services {
		return false
	}
	const verbs = `start stop restart reload try-restart reload-or-restart try-reload-or-restart kill reset-failed
		daemon-reload daemon-reexec enable disable preset mask unmask status show is-active is-enabled is-failed
		is-system-running list-units list-unit-files`
	// After any other option, the next word may be its value and not the verb.
	const flags = `-q -l -a -f --quiet --full --all --force --now --failed --system --wait --no-block --no-pager
		--no-legend --no-reload --no-ask-password`
	args := client.Words[1:]
	verb := slices.IndexFunc(args, func(word string) bool { return !among(flags, word) && !glob("--*=*", word) })
	// A path would bring in a unit from anywhere, or have service run any script.
	call, _ := shell.ReadElevation(e.Words)
	_, own := call.SystemProgram()
	return verb >= 0 && among(verbs, args[verb]) && !strings.Contains(client.Text()+strings.Join(own, " "), "/")
}

// namedIn reports whether r is for the very file that a place names, or for the command's own new file beside it.
func namedIn(places []effect.Place, r *Request) bool {
	return slices.ContainsFunc(places, func(place effect.Place) bool {
		if place.Reach == effect.NewIn {
			return place.Name == path.Dir(r.Resource) && (r.Made || r.Operation == effect.Create)
		}
		return place.Name == r.Resource
	})
}

// isHomeFile reports a dot-file, or what is in a .ssh folder, apart from those in /etc.
func isHomeFile(name string) bool {
	hidden := strings.HasPrefix(path.Base(name), ".") || path.Base(path.Dir(name)) == ".ssh"
	return hidden && !fspath.Within(name, "/etc")
}

func isPasswordFile(name string) bool {
	// The account tools keep locks and copies beside these, such as shadow.lock and shadow+.
	return glob("/etc/shadow*", name) || glob("/etc/gshadow*", name)
}

// startsWithHost reports a guarded file that packages and new accounts bring. ambit's own files, the operator's, those
// of the kernel and sudoers are not among them.
func (p *Policy) startsWithHost(r *Request) bool {
	c, listed := p.lists(p.guarded, r)
	kept := []string{p.site.Home, "/proc", "/sys", "/etc/sudoers.d"}
	system := listed && among(startUpFiles, c.Pattern) || !listed && isTrustedProgram(r.Resource)
	return system && !r.Planting && r.Resource != "/etc/sudoers" &&
		!slices.ContainsFunc(kept, func(dir string) bool { return fspath.Within(r.Resource, dir) })
}
