package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/look"
	"ambit/internal/policy/shell"
)

// guardFile makes a change that could plant code need a person, unless the rule that allows it names it.
func (p *Policy) guardFile(v Verdict) Verdict {
	r := &v.Request
	c, guarded := p.lists(p.guarded, r)
	if !guarded && (r.Planting || isTrustedProgram(r.Resource)) {
		c, guarded = &rule{Rule: builtIn(effect.Edit, r.Resource, Ask), layer: p.guarded.rules[0].layer}, true
	}
	if !guarded && !r.Folder {
		// A link in the place of a folder above a guarded file would stand in for that file.
		c = p.guarded.beneath(r.Resource)
		guarded = c != nil
	}
	if !guarded || v.Action == Deny || r.Inert || r.Scratch || p.isCache(r) && !r.Planting || p.isHookTemplate(r) {
		return v
	}
	if v.Action == Allow {
		if p.namesFile(p.lastMatch(p.layers, &query{Request: r}), r) {
			return v
		}
		v = c.verdict(r)
	}
	v.Guard, v.PersonOnly = Planting, true
	return v
}

// isTrustedProgram reports the place of a program that, by its name alone, runs outside the sandbox or may do what is
// guarded.
func isTrustedProgram(file string) bool {
	switch dir, name := path.Split(file); dir {
	case "/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/", "/run/wrappers/bin/":
		return slices.Contains(look.Programs(), name) || slices.Contains(look.LinkReaders(), name) ||
			among("journalctl env id whoami groups true", name) || shell.Elevates(name) || jobOf(name) >= services
	}
	return false
}

// isHookTemplate reports what git makes for each new submodule and never runs: a folder for hooks, and samples in it.
func (p *Policy) isHookTemplate(r *Request) bool {
	return slices.ContainsFunc(p.site.GitDirs, func(dir string) bool {
		module, ok := strings.CutPrefix(r.Resource, dir+"/modules/")
		inHooks := path.Base(path.Dir(module)) == "hooks"
		return ok && (r.Folder && path.Base(module) == "hooks" || inHooks && path.Ext(module) == ".sample")
	})
}

// namesFile reports whether c is an allow that was written for this guarded file. A pattern that also matches ordinary
// files around it, such as "~/*" or "*.json", was not.
func (p *Policy) namesFile(c *rule, r *Request) bool {
	name := r.Resource
	if c == nil || c.Action != Allow || c.catchAll || c.layer.Default {
		return false
	}
	for dir := name; dir != "/"; {
		dir = path.Dir(dir)
		extension := path.Ext(strings.TrimPrefix(path.Base(name), "."))
		other := Request{Permission: effect.Edit, Resource: path.Join(dir, "any file"+extension)}
		_, guarded := p.lists(p.guarded, &other)
		hooks := r.Planting && path.Base(dir) == "hooks"
		if !guarded && !hooks && c.matches(p.subject(&other, other.Resource)) {
			return false
		}
	}
	return true
}

// A control is a kind of socket that does whatever its client asks, with the programs that are its own clients.
type control struct {
	sockets, clients string // lists, separated by spaces
}

func controls() []control {
	return []control{
		{"*/docker.sock */docker/*.sock */containerd.sock* */podman.sock */crio.sock */buildkitd.sock *:2375 *:2376",
			"docker docker-compose podman nerdctl ctr crictl buildctl"},
		{"*/systemd/private */systemd/io.systemd.* */system_bus_socket /run/user/*/bus @/tmp/dbus-* /tmp/dbus-* " +
			"*/run/initctl",
			"systemctl systemd-run systemd-analyze loginctl hostnamectl timedatectl localectl machinectl networkctl " +
				"resolvectl busctl dbus-send gdbus nmcli firewall-cmd"},
		{"*/tmux-*/* */screen/S-*/*", "tmux screen"},
		{
			"*/lxd/unix.socket* */incus/unix.socket* */libvirt/*-sock */snapd.socket */supervisor.sock",
			"lxc incus virsh snap supervisorctl",
		},
		{"*/.X11-unix/*", ""},
	}
}

func (p *Policy) decideNetwork(r *Request) Verdict {
	if v, denied := p.perimeterDeny(r); denied {
		return v
	}
	v := p.judge(&query{Request: r, waives: p.waiver(r, effect.Network)})
	address := strings.TrimPrefix(r.Resource, "unix:")
	for _, kind := range controls() {
		matches := func(pattern string) bool { return glob(pattern, address) }
		if r.Scratch || !slices.ContainsFunc(strings.Fields(kind.sockets), matches) {
			continue
		}
		if v.Action == Deny && !v.Rule.CatchAll() {
			return v
		}
		client := ""
		if name := program(r.Command); slices.Contains(strings.Fields(kind.clients), name) {
			client = name
		}
		return p.decideLeaving(r, client)
	}
	// A connection to the session's own server need not pause if that server is under look first too, because the
	// server pauses at its own effects. A server that may act could be a tunnel.
	if r.TrustLevel == OnlyLooking && v.Action == Allow && !p.isNeeded(r) && r.Server != OnlyLooking {
		return p.Pause(*r)
	}
	v.Note = cmp.Or(resolverNote(v), p.pendingNote(r))
	return p.guardKeySocket(v)
}

// decideFetch judges a URL by the webfetch rules, and by the denies under network too.
func (p *Policy) decideFetch(r *Request) Verdicts {
	verdicts := Verdicts{p.grant(p.judge(&query{Request: r}))}
	if u, err := url.Parse(r.Resource); err == nil && u.Host != "" {
		host := u.Host
		if u.Port() == "" {
			host += map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		}
		dial := Request{Permission: effect.Network, Resource: host}
		verdicts[0].Note = cmp.Or(verdicts[0].Note, p.pendingNote(&dial))
		verdicts = append(verdicts, p.DecideDial(dial)...)
	}
	return verdicts
}

// DecideDial returns the denies, written under network, of a connection that a tool of ambit's own would make.
func (p *Policy) DecideDial(r Request) Verdicts {
	if v, denied := p.perimeterDeny(&r); denied {
		return Verdicts{v}
	}
	skips := func(c *rule) bool { return c.name != string(effect.Network) }
	return Verdicts{p.judge(&query{Request: &r, skips: skips})}.With(Deny)
}

func program(c shell.Command) string {
	if len(c.Words) == 0 {
		return ""
	}
	return path.Base(c.Words[0])
}

// elevator returns c's program if that runs a command as another user, as sudo does.
func elevator(c shell.Command) string {
	if name := program(c); shell.Elevates(name) {
		return name
	}
	return ""
}

// decideLeaving judges an unconfined run or a control socket. A specific bash rule for client counts as a rule that
// names the request.
func (p *Policy) decideLeaving(r *Request, client string) Verdict {
	v := p.ruleNaming(p.layers, r, client).verdict(r)
	if v.Action == 0 {
		v = Verdict{Request: *r, Action: Ask, Rule: builtIn(r.Permission, "*", Ask), Layer: defaultsName, builtIn: true}
		if c := p.layers.catchAllDeny(); c != nil {
			v = c.verdict(r)
			v.Note = "outside the sandbox this deny would not hold. To allow it, add to \"permission\": " + lineToAdd(r)
		}
	}
	for _, ceiling := range p.ceilings {
		if c := p.ruleNaming(ceiling, r, client); c != nil {
			v = stricter(v, c.verdict(r))
		} else if i := slices.IndexFunc(ceiling.rules, isDeny); i >= 0 && v.Action != Deny {
			v = ceiling.rules[i].verdict(r)
			v.Note = "outside the sandbox this limit would not hold. Only " + v.Layer + " can allow it, with: " +
				lineToAdd(r)
		}
	}
	v = p.enforcePerimeter(v, client)
	v.Guard, v.PersonOnly = Leaving, v.Action == Ask
	return v
}

func isDeny(c *rule) bool { return c.Action == Deny }

func lineToAdd(r *Request) string {
	pattern := r.Resource
	if r.Permission == effect.Unconfined {
		pattern = grantFor(r, true).Pattern()
	}
	return fmt.Sprintf(`%q: {%q: "ask"}`, r.Permission, pattern)
}

// ruleNaming returns the rule of s that names a way out of the sandbox, or nil.
func (p *Policy) ruleNaming(s *stack, r *Request, client string) *rule {
	names := func(c *rule) bool { return !c.layer.Default && (!c.layer.Untrusted || c.Action == Deny) }
	found := p.lastMatch(s, &query{Request: r, skips: func(c *rule) bool {
		if r.Permission == effect.Bash {
			return true
		}
		if r.Permission == effect.Unconfined {
			return !names(c) || c.name != string(effect.Unconfined)
		}
		return !names(c) || c.catchAll || c.Action != Deny &&
			(p.matchesSpelling(c, r, anyAddress(r.Resource)) ||
				r.Host != "" && p.matchesSpelling(c, r, anyAddress(r.Host)))
	}})
	if found != nil || client == "" {
		return found
	}
	if e := r.Elevation; e != nil && (client == e.Program || client == "systemctl" && e.Job >= services) {
		line := commandRequest(effect.Unconfined, shell.Command{Words: e.Words})
		line.needsProgram = true
		if c := p.ruleNaming(s, &line, elevator(line.Command)); c != nil && c.Action != Deny {
			return c
		}
	}
	asBash := commandRequest(effect.Bash, r.Command)
	c := p.lastMatch(s, &query{Request: &asBash, skips: func(c *rule) bool {
		return r.needsProgram && !c.catchAll && allowsAnyProgram(c, r.Command)
	}})
	if c == nil || !names(c) || c.catchAll {
		return nil
	}
	if first, _, _ := strings.Cut(c.Pattern, " "); path.Base(strings.TrimRight(first, "*")) != client {
		return nil
	}
	return c
}

// anyAddress is an address that only a pattern for every socket, or every port of a host, matches.
func anyAddress(like string) string {
	if strings.HasPrefix(like, "unix:") {
		return "unix:/run/any socket"
	}
	return like[:strings.LastIndexByte(like, ':')+1] + "any port"
}

// catchAllDeny returns a catch-all deny for files or the network, or nil.
func (s *stack) catchAllDeny() *rule {
	for _, permission := range []effect.Permission{
		effect.Read, effect.Edit, effect.External, effect.Network, effect.Unconfined,
	} {
		if c := s.catchAll(permission); c != nil && c.Action == Deny {
			return c
		}
	}
	return nil
}
