package fleet

import (
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fixture"
)

// nameService takes the account out of /etc/passwd, and has getent run script.
func (h *fleetHost) nameService(script string) {
	testkit.Need(h.T, "/usr/bin/getent")
	h.Write("../etc/passwd", "")
	h.Write("../getent", "#!/bin/sh\n"+script+"\n")
	h.Shell("chmod +x ../getent")
}

// under is h with another HOME.
func (h *fleetHost) under(home string) *fleetHost {
	host := *h.Host
	host.Env = append(slices.Clone(h.Env), "USER=root", "HOME="+h.Root+"/"+home)
	return &fleetHost{ManagedHost: fixture.ManagedHost{Host: &host, T: h.T}, hub: h.hub, url: h.url}
}

func TestNoHomeHidesAnEnrolment(t *testing.T) {
	for name, c := range map[string]struct {
		enrolledUnder string
		directory     bool
	}{
		"another home": {"first", false}, "a directory": {"home", true}, "both": {"first", true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFleetHost(t, "{}")
			if c.directory {
				h.nameService("echo root:*:0:0::$ROOT/home:/bin/sh")
			}
			h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"permission": {}`))
			h.publish(2, fixture.DenyingRm)
			first := h.under(c.enrolledUnder)
			first.enrol()
			binds := func() {
				t.Helper()
				for _, home := range []string{"home", "first", "second"} {
					o := testkit.Finish(t, h.under(home).Command("exec", "--", "rm", "a.txt"))
					if h.Read("a.txt") == "" || !strings.Contains(o.Stderr, "hub:policy.json") {
						t.Fatalf("HOME=%s shed the hub's policy: %+v", home, o)
					}
				}
			}
			binds()
			if c.enrolledUnder != "home" { // an enrolment with no signpost gets one at the next sync
				h.Shell("rm " + h.data() + "/hub/folder.json")
				first.Expect(0, "Shipped", "hub", "sync")
				binds()
			}
			if c.directory {
				h.nameService("exit 1")
				first.Expect(0, "serial 2", "policy", "check")
				h.under("second").Expect(2, "Repair the name service", "exec", "--", "true")
			}
		})
	}
}

func TestNoHomeEscapesShippingOnAHostWithNoSigners(t *testing.T) {
	for name, c := range map[string]struct {
		enrolledUnder string
		directory     bool
	}{
		"the usual": {"home", false}, "another home": {"first", false},
		"a directory": {"home", true}, "both": {"first", true},
	} {
		t.Run(name, func(t *testing.T) {
			const entry = "echo root:*:0:0::$ROOT/home:/bin/sh"
			h := newFleetHost(t, "{}")
			h.Shell("rm " + fixture.EtcAmbit + "allowed_signers")
			if c.directory {
				h.nameService(entry)
			}
			h.under(c.enrolledUnder).enrol()
			for _, variable := range []string{"HOME", "XDG_DATA_HOME", "AMBIT_DATA_DIR"} {
				other := h.under("second")
				other.Env = append(other.Env, variable+"="+h.Root+"/"+variable)
				other.Expect(0, "", "exec", "--", "echo", "by-"+variable)
				other.Expect(0, "Shipped", "hub", "sync")
				testkit.Contains(t, h.hub.Admin("audit", "export"), "by-"+variable)
			}
			if c.directory { // An outage stops no work, and loses no record.
				h.nameService("exit 1")
				h.under("third").Expect(0, "audit records wait", "exec", "--", "echo", "in-an-outage")
				h.nameService(entry)
				h.under("third").Expect(0, "Shipped", "hub", "sync")
				testkit.Contains(t, h.hub.Admin("audit", "export"), "in-an-outage")
			}
		})
	}
}

func TestAnEnrolmentThatCannotBindIsRefused(t *testing.T) {
	h := newFleetHost(t, "{}")
	token := h.hub.Token("web")
	refused := func(says ...string) {
		t.Helper()
		o := h.tryEnrol(token, "--ca", "../ca.pem")
		if testkit.Contains(t, o.Stderr, says...); o.Code != 2 {
			t.Errorf("%+v", o)
		}
	}
	h.Write("../etc/passwd", "root:x:0:0::/dev/null:/bin/sh\n")
	refused("another HOME", "usermod -d")
	h.nameService("exit 2")
	refused("another HOME", "Give the account an entry")
	h.nameService("echo root:*:0:0::$ROOT/home:/bin/sh")
	if o := h.tryEnrol(token, "--ca", "../ca.pem"); o.Code != 0 {
		t.Errorf("the token was spent: %+v", o)
	}
}

func TestNoHomeMovesASignedRuleForAnAccountInADirectory(t *testing.T) {
	h := newFleetHost(t, "{}")
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"permission": {"read": {"~/vault/*": "deny"}}`))
	h.nameService("echo root:*:0:0::$ROOT/home:/bin/sh")
	if o := testkit.Finish(t, h.under("other").Command("policy", "explain", "read",
		h.Home+"/vault/a")); !strings.HasPrefix(o.Stdout, "deny") {
		t.Errorf("%+v", o)
	}
	h.enrol()
	h.nameService("exit 1")
	h.Expect(2, "rules on ~", "exec", "--", "true")
}

func TestEnrolmentHoldsWhateverTheVariablesSay(t *testing.T) {
	for _, enrolledIn := range []string{"", "first"} {
		t.Run("enrolled in "+enrolledIn, func(t *testing.T) {
			h := newFleetHost(t, `{"permission": "allow"}`)
			h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"permission": {}`))
			h.publish(2, fixture.DenyingRm)
			usual := slices.Clone(h.Env)
			folder := h.data()
			if enrolledIn != "" {
				folder = h.Root + "/" + enrolledIn
				h.Env = append(h.Env, "AMBIT_DATA_DIR="+folder)
			}
			h.enrol()
			if enrolledIn != "" { // an enrolment with no signpost gets one when it is next used
				h.Shell("rm -r " + h.data())
				h.Expect(0, "Shipped", "hub", "sync")
			}

			for _, variable := range []string{"AMBIT_DATA_DIR", "OPENCODE_DATA_DIR", "XDG_DATA_HOME", "HOME"} {
				h.Env = append(slices.Clone(usual), variable+"="+h.Root+"/"+variable)
				o := testkit.Finish(t, h.Command("exec", "--", "rm", "a.txt", "by-"+variable))
				if h.Read("a.txt") == "" || !strings.Contains(o.Stderr, "hub:policy.json") {
					t.Fatalf("%s shed the hub's policy: %+v", variable, o)
				}
				h.Expect(0, "Shipped", "hub", "sync")
				testkit.Contains(t, h.hub.Admin("audit", "export"), "by-"+variable, `"log":"`+h.Root+"/"+variable)
			}
			flags := h.hub.Admin("flag", "list")
			if strings.Contains(flags, "restart") || strings.Contains(flags, "rollback") {
				t.Errorf("the hub took the logs for one:\n%s", flags)
			}

			h.Expect(0, "Left the hub", "hub", "leave")
			h.Expect(0, "serial 2", "policy", "check")
			h.Shell("rm " + folder + "/hub/policy.json")
			h.Expect(2, "rollback is refused", "policy", "check")
		})
	}
}
