package sandbox

import (
	"maps"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// knownDifferences are the tests of Go's own that end otherwise in the sandbox, each with the reason.
func knownDifferences() map[string]string {
	return map[string]string{
		"os/exec.TestFindExecutableVsNoexec": "It skips, because a command may not mount a file system.",
	}
}

// endings gives PASS, FAIL or SKIP for each test in a suite's output.
func endings(output string) map[string]string {
	found := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^\s*--- (PASS|FAIL|SKIP): (\S+) \(`).FindAllStringSubmatch(output, -1) {
		found[m[2]] = m[1]
	}
	return found
}

// Go's tests of files and processes check many corners of the calls that the supervisor makes for a command.
func TestGosOwnSuitesEndAsTheyDoBare(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds and runs three suites")
	}
	unshare := testkit.Need(t, "unshare")
	if !testkit.InMountns(t) {
		return
	}
	goEnv, err := exec.Command("go", "env", "GOROOT", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	root, cache, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	// A deny of each kind is in force, so that no call is let through unseen.
	h := testkit.NewHost(t, `{"permission": {"*": "allow", "read": {"*.never": "deny"}, "edit": {"*.never": "deny"},
		"bash": {"never *": "deny"}, "network": "deny"}}`)
	h.Env = append(h.Env, "GOROOT="+root, "GOCACHE="+cache, "GOTOOLCHAIN=local", "GOFLAGS=-trimpath", "CGO_ENABLED=0")
	h.Shell(`mkdir path; cp -rL "$GOROOT/src/os" .; cp -rL "$GOROOT/src/path/filepath" path; chmod -R u+w os path
		go test -vet=off -c -o ../suites/ os os/exec path/filepath`)
	for _, suite := range []string{"os", "os/exec", "path/filepath"} {
		t.Run(suite, func(t *testing.T) {
			run := func(prefix ...string) string {
				own := []string{"--pid", "--uts", "--fork", "--kill-child", "--mount-proc"}
				tests := []string{h.Root + "/suites/" + path.Base(suite) + ".test", "-test.v", "-test.timeout=4m"}
				tests = append(tests, "-test.skip=^TestNonPollable$") // Its busy loops take as long as all the others.
				// The shell is process 1, which signals treat in a way of its own.
				argv := slices.Concat(own, []string{"sh", "-c", `"$@" 2>&1 | cat`, "sh"}, prefix, tests)
				cmd := exec.CommandContext(t.Context(), unshare, argv...)
				cmd.Dir, cmd.Env = h.Path(suite), h.Env
				o := testkit.Finish(t, cmd)
				return o.Stdout + o.Stderr
			}
			bareOutput, output := run(), run(testkit.Binary(), "exec", "--")
			bare, confined := endings(bareOutput), endings(output)
			if passed := strings.Count(bareOutput, "--- PASS"); passed < 40 {
				t.Fatalf("only %d tests passed bare:\n%s", passed, bareOutput)
			}
			t.Logf("%d tests", len(bare))
			for _, name := range slices.Sorted(maps.Keys(bare)) {
				top, _, _ := strings.Cut(name, "/")
				if _, known := knownDifferences()[suite+"."+top]; bare[name] != confined[name] && !known {
					t.Errorf("%s: %s bare, and %q in the sandbox\n%s",
						name, bare[name], confined[name], saidBy(name, output))
				}
			}
			if len(confined) < len(bare)/2 {
				t.Logf("the suite ended early:\n%s", output[max(0, len(output)-4000):])
			}
		})
	}
}

// saidBy returns what one test has logged.
func saidBy(name, output string) string {
	logs := regexp.MustCompile(`(?m)^=== \w+ +` + regexp.QuoteMeta(name) + `\n((?:    .*\n)+)`)
	var said strings.Builder
	for _, m := range logs.FindAllStringSubmatch(output, -1) {
		said.WriteString(m[1])
	}
	return said.String()
}
