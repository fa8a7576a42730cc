package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"ambit/internal/policy"
	"ambit/internal/testkit"
)

func TestAnOpenWithNoDescriptorToSpareChangesNothing(t *testing.T) {
	python := testkit.Need(t, "/usr/bin/python3")
	r := newRig(t, supervisedHost(t), allowAll)
	r.write("kept", "precious")
	r.write("t.py", `import os
try:
    while True: os.dup(0)
except OSError: pass
for name in ("kept", "new") * 3:
    try: os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    except OSError as e: assert e.errno == 24
`)
	r.works("(ulimit -n 16; "+python+" t.py); cat kept; ls", "preciouskept\nt.py")
}

func TestTruncateHeedsTheLimitOnSize(t *testing.T) {
	python := testkit.Need(t, "/usr/bin/python3")
	r := newRig(t, supervisedHost(t), allowAll)
	r.write("f", "")
	r.works("ulimit -f 8; "+python+` -c 'import os; os.truncate("f", 100); `+
		`os.truncate("f", 9000)' 2>&1 | grep -o 'too large' || true; wc -c <f`,
		"too large\n100")
}

func TestATreeDeeperThanAPathCanBe(t *testing.T) {
	descend := "for i in $(seq 30); do mkdir -p " + strings.Repeat("d", 200) + "; cd -P d*; done; "
	r := newRig(t, supervisedHost(t), allowAll+"; read|*.key|deny; edit|*.key|deny")
	r.works("("+descend+"echo deep >f; cat f); du -a . | wc -l; chmod -R g+w .; rm -r d*; ls | wc -l", "deep\n32\n0")
	r.prepare(descend + "echo " + canary + " >a.key")
	r.refuses(descend+"cat a.key", `"*.key": deny`)
	r.refuses("rm -rf d*", `"*.key": deny`)
	r.prepare("rm -rf d*")
}

// A moved folder is walked only where a rule could tell its two places apart.
func TestMovingAFolderCostsNoDeny(t *testing.T) {
	for _, c := range []struct{ rules, setup, move, why string }{
		{"read|*/a/secret|deny", "", "mv a b", "deny"},
		{"read|a/secret|deny", "", "mv a b", "deny"},
		{"edit|*secret|deny", "", "mv a b", "deny"},
		{"edit|~/project/b/secret|deny", "", "mv a b", "deny"},
		{"edit|~/*/b/s*|deny", "", "mv a b", "deny"},
		{"", "mkdir containers; mv a/secret containers/auth.json", "mv containers b", "only a person"},
		{"", "mkdir .aws; mv a/secret .aws/credentials", "mv .aws b", "only a person"},
		{
			"",
			"mkdir -p node_modules/x; touch node_modules/x/opencode.json",
			"mv node_modules/x b",
			string(policy.Planting),
		},
		{
			"",
			"git config core.hooksPath b/hooks; mkdir a/hooks; touch a/hooks/pre-commit",
			"mv a b",
			string(policy.Planting),
		},
	} {
		t.Run(c.move+" "+c.rules, func(t *testing.T) {
			r := gitRig(t)
			r.write("a/secret", canary)
			r.prepare("true; " + c.setup)
			r.rules += ";" + c.rules
			r.refuses(c.move, c.why)
		})
	}
	r := gitRig(t)
	r.write("a/b/.env", canary)
	r.auto, r.rules = false, "bash|*|allow"
	r.works("mv a c; ls -A c/b", ".env")
	r.refuses("cat c/b/.env", "*.env")
}

func TestListingStopsOnlyIfARuleRestrictsIt(t *testing.T) {
	r := newRig(t, supervisedHost(t), allowAll+"; read|shut/*|deny")
	r.write("shut/"+canary, "")
	r.refuses("ls shut", "deny")
	r.rules = allowAll + "; external_directory|*|deny"
	r.refuses("ls $OUT", "deny")
	r.rules = allowAll
	r.works("ls shut", canary)
}

func TestADeadMountStopsOnlyTheProcessThatTouchesIt(t *testing.T) {
	if !testkit.InMountns(t) {
		return
	}
	r := newRig(t, supervisedHost(t), allowAll)
	r.write("a", "hello")
	testkit.DeadMount(t, r.base+"/outside/nfs")
	must(os.Symlink(r.base+"/outside/nfs/x", r.root+"/link"))
	for _, touch := range []string{
		"cat $OUT/nfs/x", "cat link", "mkdir $OUT/nfs/d", "mv a $OUT/nfs/a", "env $OUT/nfs/program",
	} {
		// The sibling works while several wait, and a plain SIGTERM ends those that do.
		r.works("for i in 1 2 3; do timeout 0.5 "+touch+" & done; sleep 0.2; cat a >b; mv b c; cat c; rm c; wait",
			"hello")
	}
}
