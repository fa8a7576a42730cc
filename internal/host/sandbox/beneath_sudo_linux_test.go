package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/server"
)

// beneathSudo is set for the run of these tests that has every rig run its scripts beneath sudo.
const beneathSudo = "RIG_BENEATH_SUDO"

func TestTheBoundaryHoldsBeneathSudo(t *testing.T) {
	fullHost(t)
	tests := got(os.Executable())
	s := server.New(t, tests)
	s.Must(t, `useradd -m ops; echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops`)
	out, err := s.Command(t.Context(), "ops", beneathSudo+"=1", filepath.Base(tests), "-test.v", "-test.timeout=5m",
		"-test.run=^(TestWhatHoldsOnEachRung|TestOrdinaryWork)$/^(full|no_Landlock)$").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	testkit.Contains(t, string(out), "PASS: TestWhatHoldsOnEachRung/full", "PASS: TestOrdinaryWork/full/tar")
}

// tryAsWanted is try, beneath sudo if this run of the tests is for that.
func (r *rig) tryAsWanted(script string) (outcome, error) {
	if os.Getenv(beneathSudo) == "" {
		return r.try(script, false)
	}
	const proof = "as user 0:"
	r.write(".script", "printf 'as user %s:' $UID\n"+script)
	words := []string{"sudo"}
	for _, setting := range slices.Concat(r.usualEnv, r.env) {
		if !strings.HasPrefix(setting, "TMPDIR=") {
			words = append(words, "'"+setting+"'")
		}
	}
	r.rules += "; bash|sudo *|allow"
	o, err := r.try(strings.Join(words, " ")+" bash --norc -eo pipefail .script", false)
	output, ran := strings.CutPrefix(o.output, proof)
	if o.output = output; err == nil && !ran {
		err = fmt.Errorf("it did not run as root: %s", o)
	}
	return o, err
}

// takeBackFiles lets the test remove what its scripts made beneath sudo.
func (r *rig) takeBackFiles() {
	if os.Getenv(beneathSudo) != "" {
		must(exec.Command("sudo", "chown", "-R", fmt.Sprint(os.Getuid()), r.base).Run())
	}
}
