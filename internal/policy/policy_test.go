package policy

import (
	"encoding/gob"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

func testSite() Site {
	return Site{
		Home: "/h", Root: "/h/p", GitDirs: []string{"/h/p/.git"}, Data: "/h/data", Binary: "/opt/ambit",
		ConfigPaths: []string{"/h/.config/opencode"}, Kernel: Kernel{true, true, true, true},
	}
}

// layer reads rules written "permission|pattern|action", separated by ";".
func layer(rules string) Layer {
	l := Layer{Name: "test"}
	for text := range strings.FieldsFuncSeq(rules, func(r rune) bool { return r == ';' }) {
		fields := strings.Split(text, "|")
		r := Rule{Permission: fields[0], Pattern: fields[1], Source: Source{File: "test"}}
		if err := r.Action.UnmarshalText([]byte(fields[2])); err != nil {
			panic(err)
		}
		l.Rules = append(l.Rules, r)
	}
	return l
}

func over(site Site, layers ...Layer) Spec {
	return Spec{Site: site, Layers: append([]Layer{Defaults(site, true)}, layers...)}
}

// outcome is the action, with "!" if only a person can answer and "~" if look first defers it.
func outcome(vs Verdicts) string {
	v, _ := vs.Deciding()
	switch {
	case v.PersonOnly:
		return "ask!"
	case v.Deferred:
		return "ask~"
	}
	return v.Action.String()
}

func file(permission effect.Permission, name string, trust TrustLevel) Request {
	return Request{
		Permission: permission, Resource: strings.TrimSuffix(name, "/"),
		Folder: strings.HasSuffix(name, "/"), TrustLevel: trust,
	}
}

func TestFiles(t *testing.T) {
	const read, edit = effect.Read, effect.Edit
	for _, c := range []struct {
		name, rules string
		request     Request
		want        string
	}{
		{"project", "", file(edit, "/h/p/a", NoCommand), "allow"},
		{"outside", "", file(read, "/srv/a", NoCommand), "ask"},
		{"listing outside", "", file(read, "/srv/", NoCommand), "allow"},
		{"logs", "", file(read, "/var/log/syslog", NoCommand), "allow"},
		{"changing logs", "edit|*|allow", file(edit, "/var/log/syslog", NoCommand), "ask"},
		{"private key", "external_directory|*|allow", file(read, "/h/.ssh/id_ed25519", NoCommand), "ask!"},
		{"public key", "external_directory|*|allow", file(read, "/h/.ssh/id_ed25519.pub", NoCommand), "allow"},
		{"a named folder's contents", "read|secrets|deny", file(read, "/h/p/secrets/a/b", NoCommand), "deny"},
		{"no folder for an inner **", "read|/srv/**/*.key|deny", file(read, "/srv/a.key", NoCommand), "deny"},
		{"a trailing slash", "read|secrets/|deny", file(read, "/h/p/secrets/a", NoCommand), "deny"},
		{"an allow names no contents", "edit|*|deny;edit|src|allow", file(edit, "/h/p/src/a", NoCommand), "deny"},
		{"listing a folder whose contents are denied", "read|~/k/*|deny", file(read, "/h/k/", NoCommand), "deny"},
		{"a read allow opens no edit", "edit|*|allow;read|/srv/*|allow", file(edit, "/srv/a", NoCommand), "ask"},
		{
			"the name as typed", "read|*.env|deny",
			Request{Permission: read, Resource: "/h/p/a", Aliases: []string{"/h/p/.env"}}, "deny",
		},
		{
			"the name as typed softens nothing", "read|*|deny;read|ok|ask",
			Request{Permission: read, Resource: "/h/p/a", Aliases: []string{"/h/p/ok"}}, "deny",
		},
		{"data folder", "*|*|allow;read|/h/data/*|allow", file(read, "/h/data/ambit.db", NoCommand), "deny"},
		{"saved output", "", file(read, "/h/data/output/s/1", NoCommand), "allow"},
		{"changing saved output", "*|*|allow", file(edit, "/h/data/output/s/1", NoCommand), "deny"},

		{"hook", "*|*|allow", file(edit, "/h/p/.git/hooks/pre-commit", NoCommand), "ask!"},
		{"another repository's hook", "", file(edit, "/h/p/vendor/x/.git/hooks/a", AllowedByRule), "allow"},
		{"project config", "", file(edit, "/h/p/opencode.json", NoCommand), "ask!"},
		{"a broad allow names no guarded file", "edit|~/*|allow", file(edit, "/h/.bashrc", NoCommand), "ask!"},
		{"nor does a folder's", "edit|/srv/x/*|allow", file(edit, "/srv/x/opencode.json", NoCommand), "ask!"},
		{"nor a suffix", "edit|*.json|allow", file(edit, "/h/p/opencode.json", NoCommand), "ask!"},
		{
			"a rule for the guarded folder", "edit|/etc/systemd/system/*|allow",
			file(edit, "/etc/systemd/system/a.service", NoCommand), "allow",
		},
		{"a rule that names it", "edit|~/.bashrc|allow", file(edit, "/h/.bashrc", NoCommand), "allow"},
		{"a link above the config", "*|*|allow", file(edit, "/h/.config", AllowedByRule), "ask!"},
		{"a folder above the config", "*|*|allow", file(edit, "/h/.config/", AllowedByRule), "allow"},

		{"libraries", "*|*|deny", file(read, "/usr/lib/libc.so", AllowedByCatchAll), "allow"},
		{"a tool needs no libraries", "*|*|deny", file(read, "/usr/lib/libc.so", NoCommand), "deny"},
		{
			"a specific rule beneath a catch-all", "read|/etc/app/*|deny;read|*|deny",
			file(read, "/etc/app/a", AllowedByCatchAll), "deny",
		},
		{"/dev/null", "edit|*|deny", file(edit, "/dev/null", OnlyLooking), "allow"},
		{"cache", "external_directory|*|deny", creating(file(edit, "/h/.cache/go-build/a", OnlyLooking)), "allow"},
		{"cache's parent", "external_directory|*|deny", creating(file(edit, "/h/.cache/", OnlyLooking)), "allow"},
		{
			"cache under an edit deny", "edit|*|deny", creating(file(edit, "/h/.cache/go-build/a", AllowedByRule)),
			"deny",
		},
		{"not a cache", "external_directory|*|deny", file(edit, "/h/.cargo/bin/x", AllowedByRule), "deny"},
		{"allowed command, reading outside", "", file(read, "/srv/a", AllowedByCatchAll), "allow"},
		{"allowed command, a change outside", "", file(edit, "/srv/a", AllowedByRule), "ask"},
		{
			"allowed command, an opened folder", "external_directory|/srv/*|allow",
			file(edit, "/srv/a", AllowedByCatchAll), "allow",
		},
		{"typed command, a change outside", "", file(edit, "/srv/a", FullyTrusted), "allow"},
		{"allowed command, user's ask", "edit|*|ask", file(edit, "/h/p/a", AllowedByCatchAll), "ask"},
		{"approved command, user's ask", "edit|*|ask", file(edit, "/h/p/a", AllowedByRule), "allow"},
		{"approved command, user's ask, outside", "edit|*|ask", file(edit, "/srv/a", AllowedByRule), "ask"},
		{"look first, a change", "edit|*|allow", file(edit, "/h/p/a", OnlyLooking), "ask"},
		{"look first, a read", "", file(read, "/h/p/a", OnlyLooking), "allow"},
	} {
		if got := outcome(New(over(testSite(), layer(c.rules)), nil).Decide(c.request)); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func decideLine(t *testing.T, p *Policy, text string, unconfined bool) Verdicts {
	t.Helper()
	line, err := shell.Parse(text, "/h/p", "/h")
	if err != nil {
		t.Fatal(err)
	}
	var all Verdicts
	for _, c := range line.Commands {
		all = append(all, p.DecideCommand(c, unconfined)...)
	}
	return all
}

func TestCommands(t *testing.T) {
	for _, c := range []struct{ rules, ceiling, line, want string }{
		{"", "", "df -h", "ask~"},
		{"bash|*|ask", "", "df -h", "ask"},
		{"bash|rm|ask;bash|*|allow", "", "rm f", "allow"},
		{"bash|*|deny;bash|git *|allow", "", "git log $REF", "allow"},
		{"bash|*|deny;bash|git *|ask", "", "/tmp/git log", "deny"},
		{"bash|*|allow", "", "$tool a", "ask"},
		{"bash|*|deny;bash|* --version|allow", "", "$tool --version", "deny"},
		{"bash|*|allow;bash|cd /etc*|deny", "", "cd /etc", "deny"},
		{"bash|*|allow", "bash|rm *|deny", "env rm a", "deny"},
		{"bash|*|deny", "bash|ls *|allow", "ls", "deny"},

		{"*|*|allow", "", "sudo id", "ask!"},
		{"bash|* id|allow;bash|id|allow", "", "sudo id", "ask!"},
		{"bash|*|allow;bash|sudo id|allow", "", "sudo id", "allow"},
		{"bash|*|allow;unconfined|sudo *|allow", "", "sudo id", "allow"},
		{"bash|*|allow;bash|sudo *|allow;bash|rm *|deny", "", "sudo rm a", "deny"},
		{"bash|*|allow;edit|*|deny", "", "sudo id", "ask!"},
		{"bash|*|allow;edit|*|deny", "", "sudo umount /a", "deny"},
		{"bash|*|allow;unconfined|*|deny", "", "sudo id", "deny"},
		{"bash|*|allow;bash|sudo *|allow", "unconfined|*|deny", "sudo id", "deny"},
		{"bash|*|allow;bash|sudo *|allow", "", "sudo umount /a", "ask!"},
		{"bash|*|allow;bash|sudo -u root *|allow", "", "sudo -u root umount /a", "ask!"},
		{"bash|*|allow;bash|sudo *|allow", "", "sudo -e /etc/hosts", "ask!"},
		{"bash|sudo umount *|allow;bash|sudo *|allow", "", "sudo umount /a", "allow"},
		{"bash|sudo systemctl reload nginx|allow", "", "sudo systemctl reload nginx", "allow"},
		{"bash|*|deny;bash|sudo systemctl reload nginx|allow", "", "sudo systemctl reload nginx", "allow"},
		{"bash|*|deny;bash|sudo *|allow", "", "sudo rm a", "deny"},
		{"bash|*|deny;bash|sudo sh *|allow", "", "sudo sh -c 'rm a'", "deny"},
		{"bash|sudo rm a|allow;bash|rm *|ask", "", "sudo rm a", "ask"},
		{"bash|sudo rm a|allow", "bash|*|deny;bash|sudo *|allow", "sudo rm a", "deny"},
		{"bash|*|allow;edit|*|deny;bash|sudo *|ask", "", "sudo id", "ask!"},
		{"bash|*|allow;bash|sudo *|allow", "read|*.key|deny", "sudo id", "allow"},
		{"bash|sudo umount *|allow", "read|*.key|deny", "sudo umount /a", "deny"},
		{"bash|sudo umount *|allow", "read|*.key|deny;unconfined|sudo umount /a|allow", "sudo umount /a", "allow"},
	} {
		spec := over(testSite(), layer(c.rules))
		spec.Ceilings = SeparateCeilings(layer(c.ceiling))
		if got := outcome(decideLine(t, New(spec, nil), c.line, false)); got != c.want {
			t.Errorf("%q under %s, ceiling %s: %s, want %s", c.line, c.rules, c.ceiling, got, c.want)
		}
	}
}

// Where the kernel does not see a command, an ask stands in for a deny, and neither --auto nor an earlier Always
// answers it.
func TestAsksThatStandInForADeny(t *testing.T) {
	site := testSite()
	site.Kernel = Kernel{}
	guessing, readOnly := over(site, layer("bash|*|ask;bash|git push *|deny")), over(site)
	readOnly.Ceilings = []Ceiling{ReadOnly("plan", nil)}
	for line, spec := range map[string]Spec{"git $VERB": guessing, "git pu?h": guessing, "git gc": readOnly} {
		p := New(spec, nil).WithGrants([]Grant{{Permission: "bash", Prefix: "git ", Open: true}})
		if got := outcome(decideLine(t, p, line, false)); got != "ask!" {
			t.Errorf("%q: %s", line, got)
		}
	}
}

func TestNetworkDeniesBindWebFetch(t *testing.T) {
	for rules, want := range map[string]string{
		"webfetch|*|allow;network|*|deny": "deny", "webfetch|*|allow;network|a.test:443|deny": "deny",
		"*|*|deny;webfetch|*|allow": "allow",
	} {
		got := outcome(New(over(testSite(), layer(rules)), nil).Decide(Request{
			Permission: effect.WebFetch, Resource: "https://a.test/",
		}))
		if got != want {
			t.Errorf("%s: %s, want %s", rules, got, want)
		}
	}
}

func TestEachPartOfAnUnconfinedLineMustBeNamed(t *testing.T) {
	p := New(over(testSite(), layer("bash|*|allow;unconfined|systemctl *|allow")), nil)
	for line, want := range map[string]string{"systemctl status a": "allow", "systemctl status a; id": "ask!"} {
		if got := outcome(decideLine(t, p, line, true)); got != want {
			t.Errorf("%q: %s, want %s", line, got, want)
		}
	}
}

func TestControlSockets(t *testing.T) {
	const socket = "unix:/run/docker.sock"
	for _, c := range []struct{ rules, client, want string }{
		{"*|*|allow", "docker", "ask!"},
		{"network|unix:*|allow", "docker", "ask!"},
		{"network|" + socket + "|allow", "curl", "allow"},
		{"bash|docker *|allow", "docker", "allow"},
		{"bash|curl *|allow", "curl", "ask!"},
		{"network|*|deny", "docker", "deny"},
		{"network|*|deny;bash|docker *|allow", "docker", "allow"},
		{"network|unix:*|deny;bash|docker *|allow", "docker", "deny"},
	} {
		r := Request{
			Permission: effect.Network, Resource: socket, TrustLevel: AllowedByRule,
			Command: shell.Command{Words: []string{c.client, "ps"}},
		}
		if got := outcome(New(over(testSite(), layer(c.rules)), nil).Decide(r)); got != c.want {
			t.Errorf("%s under %s: %s, want %s", c.client, c.rules, got, c.want)
		}
	}
}

func TestPatternPrefixFollowsLinks(t *testing.T) {
	links := func(name string) string { return strings.Replace(name, "/h/p/data", "/mnt/d*", 1) }
	p := New(over(testSite(), layer("*|*|allow;read|data/*|deny")), links)
	for _, p := range []*Policy{p, New(p.Spec(), nil)} {
		for name, want := range map[string]string{"/mnt/d*/a": "deny", "/mnt/disk/a": "allow"} {
			if got := outcome(p.Decide(file(effect.Read, name, NoCommand))); got != want {
				t.Errorf("%s: %s, want %s", name, got, want)
			}
		}
	}
}

func TestASpecAlwaysEncodesAlike(t *testing.T) {
	encoded := func() string {
		var b strings.Builder
		p := New(over(testSite(), layer("*|*|allow")), func(name string) string { return "/mnt" + name })
		if err := gob.NewEncoder(&b).Encode(p.Spec()); err != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	if first := encoded(); encoded() != first {
		t.Error("two encodings of one policy differ")
	}
}

func TestSharingKeepsAPolicysOwnRulesAndLinks(t *testing.T) {
	moved := func(name string) string { return strings.Replace(name, "/h/.gitconfig", "/h/p/dotfile", 1) }
	other := New(over(testSite(), layer("*|*|allow")), nil)
	if twin := New(other.Spec(), nil).Sharing(other); twin.layers != other.layers || twin.guarded != other.guarded {
		t.Error("equal policies share no memory")
	}
	p := New(over(testSite(), layer("*|*|allow;edit|a|deny")), moved).Sharing(other)
	for name, want := range map[string]string{"/h/p/a": "deny", "/h/p/dotfile": "ask!", "/h/p/b": "allow"} {
		if got := outcome(p.Decide(file(effect.Edit, name, NoCommand))); got != want {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
}

func drawLayer(t *rapid.T, label string, actions ...Action) Layer {
	rule := rapid.Custom(func(t *rapid.T) Rule {
		return Rule{
			Permission: rapid.SampledFrom([]string{"*", "read", "edit", "external_directory"}).Draw(t, "permission"),
			Pattern: rapid.SampledFrom([]string{
				"*", "/**", "a", "*.env", "src/*", "/srv/*", "~/*", "/usr/*", "**/a",
			}).Draw(t, "pattern"),
			Action: rapid.SampledFrom(actions).Draw(t, "action"),
		}
	})
	return Layer{Rules: rapid.SliceOfN(rule, 0, 5).Draw(t, label)}
}

func everyRequest() []Request {
	var all []Request
	for _, name := range []string{
		"/h/p/a", "/h/p/.env", "/h/p/src/a", "/h/p/src/", "/srv/a", "/h/.bashrc", "/usr/a", "/h/.npm/a",
	} {
		for trust := NoCommand; trust <= AllowedByRule; trust++ {
			all = append(all, file(effect.Read, name, trust), file(effect.Edit, name, trust))
		}
	}
	return all
}

func TestCeilingsAndUntrustedLayersOnlyRestrict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := over(testSite(), drawLayer(t, "user", Allow, Ask, Deny))
		capped, cloned := base, base
		capped.Ceilings = SeparateCeilings(drawLayer(t, "ceiling", Allow, Ask, Deny))
		untrusted := drawLayer(t, "project", Ask, Deny)
		untrusted.Untrusted = true
		cloned.Layers = append(slices.Clone(base.Layers), untrusted)
		before := New(base, nil)
		for _, after := range []*Policy{New(capped, nil), New(cloned, nil)} {
			for _, r := range everyRequest() {
				if was, is := before.Decide(r), after.Decide(r); is.Action() < was.Action() {
					t.Fatalf("%s, trust level %d: %s became %s", r, r.TrustLevel, was.Action(), is.Action())
				}
			}
		}
	})
}

func TestNoGrantOrLaterCatchAllLiftsASpecificDeny(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		user := drawLayer(t, "user", Allow, Ask, Deny)
		later := drawLayer(t, "later", Allow, Ask, Deny)
		later.Rules = slices.DeleteFunc(later.Rules, func(r Rule) bool { return !r.CatchAll() })
		before := New(over(testSite(), user), nil)
		after := New(over(testSite(), user, later, layer("*|*|allow")), nil).WithGrants([]Grant{
			{Permission: "read", Prefix: "/", Open: true}, {Permission: "edit", Prefix: "/", Open: true},
		})
		for _, r := range everyRequest() {
			denied := slices.ContainsFunc(before.Decide(r), func(v Verdict) bool {
				return v.Action == Deny && !v.Rule.CatchAll()
			})
			if denied && r.TrustLevel == NoCommand && after.Decide(r).Action() != Deny {
				t.Fatalf("%s is no longer denied", r)
			}
		}
	})
}

func TestAlwaysOnAFolderLeavesSecretsAndGuardsAsking(t *testing.T) {
	p := New(over(testSite(), layer("edit|*|ask")), nil)
	grant, _ := p.GrantFor(p.Decide(file(effect.Edit, "/h/p/a", NoCommand))[0])
	p = p.WithGrants([]Grant{grant, {Permission: "read", Prefix: "/h/p/", Open: true}})
	for want, r := range map[string]Request{
		"allow": file(effect.Edit, "/h/p/src/b", NoCommand),
		"ask!":  file(effect.Edit, "/h/p/opencode.json", NoCommand),
		"ask":   file(effect.Read, "/h/p/.env", NoCommand),
	} {
		if got := outcome(p.Decide(r)); got != want {
			t.Errorf("%s: %s, want %s", r, got, want)
		}
	}
}

func BenchmarkDecideRead(b *testing.B) {
	p, r := New(over(testSite()), nil), file(effect.Read, "/h/p/src/pkg/file.go", AllowedByCatchAll)
	for b.Loop() {
		p.Decide(r)
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		New(over(testSite()), nil)
	}
}

func creating(r Request) Request {
	r.Operation = effect.Create
	return r
}
