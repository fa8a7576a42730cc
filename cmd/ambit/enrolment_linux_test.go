package main

import (
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// nameService takes the account out of /etc/passwd, and has getent run script.
func (h *fleetHost) nameService(script string) {
	testkit.Need(h.t, "/usr/bin/getent")
	h.Write("../etc/passwd", "")
	h.Write("../getent", "#!/bin/sh\n"+script+"\n")
	h.Shell("chmod +x ../getent")
}

// under is h with another HOME.
func (h *fleetHost) under(home string) *fleetHost {
	host := *h.Host
	host.Env = append(slices.Clone(h.Env), "USER=root", "HOME="+h.Root+"/"+home)
	return &fleetHost{managedHost: managedHost{&host, h.t}, hub: h.hub, url: h.url}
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
			h.sign(etcAmbit+"policy.json", edition(1, `"permission": {}`))
			h.publish(2, denyingRm)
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
				first.expect(0, "Shipped", "hub", "sync")
				binds()
			}
			if c.directory {
				h.nameService("exit 1")
				first.expect(0, "serial 2", "policy", "check")
				h.under("second").expect(2, "Repair the name service", "exec", "--", "true")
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
		if contains(t, o.Stderr, says...); o.Code != 2 {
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
	h.sign(etcAmbit+"policy.json", edition(1, `"permission": {"read": {"~/vault/*": "deny"}}`))
	h.nameService("echo root:*:0:0::$ROOT/home:/bin/sh")
	if o := testkit.Finish(t, h.under("other").Command("policy", "explain", "read", h.Home+"/vault/a")); !strings.HasPrefix(o.Stdout, "deny") {
		t.Errorf("%+v", o)
	}
	h.enrol()
	h.nameService("exit 1")
	h.expect(2, "rules on ~", "exec", "--", "true")
}
