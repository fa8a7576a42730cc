//go:build linux

package fleet

import (
	"strings"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestNothingRunsWithoutAValidSignedPolicy(t *testing.T) {
	h := fixture.NewManagedHost(t, `{"permission": "allow"}`)
	refused := func(cause string) {
		t.Helper()
		for _, args := range [][]string{{"run", "go"}, {"exec", "--no-project-config", "--", "touch", "ran"},
			{"policy", "explain", "bash", "ls"}} {
			h.Expect(2, cause, args...)
		}
	}
	policy := fixture.EtcAmbit + "policy.json"
	refused("policy.json is missing")
	h.Write(policy, "{}")
	refused("policy.json.sig is missing")
	h.Sign(policy, fixture.Policy(5, fixture.DenyingRm))
	h.Expect(0, "serial 5, signed by ops@example.com", "policy", "check")
	h.Write(policy, fixture.Policy(5, `"permission": "allow"`))
	refused("altered")
	h.Sign(policy, fixture.Policy(4, fixture.DenyingRm))
	refused("older than one already seen")
	h.Sign(policy, "{"+fixture.DenyingRm+"}")
	refused("older than one already seen")
	h.Sign(policy, `{"serial": 6, "expires": "2020-01-01T00:00:00+01:00"}`)
	refused("expired at 2019-12-31T23:00:00Z")
	h.Sign(policy, fixture.Policy(6, `"permission": {"bash": {"{env:NEVER} *": "deny"}}`))
	refused("cannot use {env:}")
	h.Sign(policy, `{"serial": 6, "expiry": "2020-01-01"}`)
	refused(`did you mean "expires"`)
	h.Sign(policy, fixture.Policy(6, fixture.DenyingRm))
	h.Shell("ssh-keygen -q -N '' -t ed25519 -f ../other; echo ops $(cat ../other.pub) > ../etc/ambit/allowed_signers")
	refused("not among the allowed signers")
	h.Write(fixture.EtcAmbit+"allowed_signers", "# nobody\n")
	refused("lists no key")
	h.Shell("ln -sf nowhere ../etc/ambit/allowed_signers")
	refused("cannot be read")
	if h.Shell("ls") != "a.txt\n" || len(h.Model.Requests()) > 0 {
		t.Error("something ran")
	}
}

func TestSignedPolicyIsABaseAndACeiling(t *testing.T) {
	h := fixture.NewManagedHost(t,
		`{"permission": {"bash": {"rm *": "allow"}}, "sandbox": "off", "perimeter": ["local", "192.0.2.0/24"]}`,
		fakemodel.Call("bash", `{"command": "rm a.txt"}`))
	h.Write(fixture.EtcAmbit+"ambit.json",
		`{"policies": [{"action": "tool.use", "resource": "bash:*", "effect": "allow"}]}`)
	h.Sign(fixture.EtcAmbit+"policy.json",
		"\ufeff// the fleet's\r\n"+fixture.Policy(7, `"sandbox": "required", "perimeter": ["local"],
		"policies": [{"action": "tool.use", "resource": "bash:dd *", "effect": "deny"}],
		"permission": {"bash": {"rm *": "deny", "uptime": "allow"}, "read": {"~/vault/*": "deny"}}`))
	h.Env = append(h.Env, `OPENCODE_PERMISSION={"bash": {"rm *": "allow"}}`, "OPENCODE_DISABLE_PROJECT_CONFIG=1")
	h.Expect(0, "", "run", "--auto", "--permission", "bash:rm a.txt:allow", "go")
	if told := h.Told(); h.Read("a.txt") == "" || !strings.Contains(told[0], "/etc/ambit/policy.json") {
		t.Errorf("the deny did not hold: %q", told)
	}
	account := h.Root + "/account"
	h.Write("../etc/passwd", "root:x:0:0::"+account+":/bin/sh\n")
	for _, c := range [][3]string{
		{"bash", "uptime", "allow"}, {"bash", "dd if=a", "deny"}, {"network", "192.0.2.1:443", "deny"},
		{"read", h.Home + "/vault/a", "deny"}, {"read", account + "/vault/a", "deny"},
	} {
		if o := testkit.Finish(t, h.Command("policy", "explain", c[0], c[1])); !strings.HasPrefix(o.Stdout, c[2]) {
			t.Errorf("%s: %+v", c, o)
		}
	}
	if log := h.Shell("cat ../home/.local/share/ambit/audit/*"); !strings.Contains(log, `"serial":7`) ||
		!strings.Contains(log, `"enforcement":"full"`) {
		t.Errorf("the start's record lacks the serial or the sandbox:\n%s", log)
	}
}

func TestPolicySign(t *testing.T) {
	h := fixture.NewManagedHost(t, "{}")
	verifies := func() {
		t.Helper()
		h.Shell("ssh-keygen -Y verify -n ambit-policy -I ops@example.com -f ../etc/ambit/allowed_signers -s " +
			"p.json.sig < p.json; rm p.json.sig")
	}
	for text, cause := range map[string]string{
		`{"permission": {"bash": "dney"}}`: "p.json:1",
		`{"expires": "2020-01-01"}`:        "expired",
		`{"serial": 1.5}`:                  "whole number",
		"":                                 "JSON object",
	} {
		h.Write("p.json", text)
		if h.Expect(2, cause, "policy", "sign", "p.json", "--key", "../key"); h.Read("p.json.sig") != "" {
			t.Errorf("%s was signed", text)
		}
	}
	h.Write("p.json", fixture.Policy(1, fixture.DenyingRm))
	h.Expect(0, "Wrote p.json.sig", "policy", "sign", "p.json", "--key", "../key")
	verifies()
	h.Expect(2, "is a public key", "policy", "sign", "p.json", "--key", "../key.pub")
	testkit.Need(t, "ssh-agent")
	h.Shell("ssh-agent sh -c 'ssh-add -q ../key && " + testkit.Binary() + " policy sign p.json --key ../key.pub'")
	verifies()
	h.Shell("ssh-keygen -q -p -a 1 -P '' -N sesame-1 -f ../key")
	term := testkit.OnTerminal(t, h.Host.Command("policy", "sign", "p.json", "--key", "../key"))
	term.Expect("Passphrase for")
	if term.Type("sesame-1\n"); term.Wait() != 0 {
		t.Fatal(term.Output())
	}
	verifies()
}

func TestExpiryStopsASession(t *testing.T) {
	h := fixture.NewManagedHost(t, `{"permission": "allow"}`,
		fakemodel.Call("bash", `{"command": "sleep 60"}`), fakemodel.Call("bash", `{"command": "touch late"}`))
	h.Sign(fixture.EtcAmbit+"policy.json", `{"expires": "`+time.Now().Add(5*time.Second).Format(time.RFC3339)+`"}`)
	h.Expect(0, "", "run", "go")
	if told := h.Told(); len(told) != 2 || !strings.Contains(told[0], "expired") ||
		!strings.Contains(told[1], "expired") || h.Shell("ls") != "a.txt\n" {
		t.Errorf("the model was told %q", told)
	}
}

func TestTheMachineRequiresOrForbidsEphemeralSessions(t *testing.T) {
	const typed = "PLANTED"
	h := fixture.NewManagedHost(t, `{"storage": {"ephemeral": false}}`, fakemodel.Say("first"), fakemodel.Say("second"))
	h.Shell("rm ../etc/ambit/allowed_signers")
	h.Write(fixture.EtcAmbit+"ambit.json", `{"storage": {"ephemeral": "required"}}`)
	h.Expect(0, "is ephemeral", "run", "--ephemeral=false", typed)
	if found := h.Shell("grep -rl " + typed + " ../home || true"); found != "" {
		t.Errorf("the prompt is in %s", found)
	}

	h.Write(fixture.EtcAmbit+"ambit.json", `{"storage": {"ephemeral": "forbidden"}}`)
	h.Expect(2, "forbids ephemeral", "run", "--ephemeral", "unsent")
	h.Write("../home/.config/ambit/ambit.json", `{"storage": {"ephemeral": true}}`)
	h.Expect(2, "forbids ephemeral", "run", "unsent")
	h.Write("../home/.config/ambit/ambit.json", `{}`)
	h.Expect(0, "second", "run", typed)
	h.Shell("grep -rq " + typed + " ../home")
}
