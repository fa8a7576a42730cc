package root

import (
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// One import too many in package shim would put it behind most of the binary's initialisation.
func TestTheShimRunsBeforeOtherPackagesStart(t *testing.T) {
	shim := &exec.Cmd{Path: testkit.Binary(), Args: []string{"sudo", "true"}, Env: []string{"GODEBUG=inittrace=1"}}
	out, _ := shim.CombinedOutput() // With no door, it fails.
	testkit.Contains(t, string(out), "init os @")
	testkit.Contains(t, string(out), "ambit's stand-in")
	if strings.Contains(string(out), "init unicode @") {
		t.Errorf("the shim ran late:\n%s", out)
	}
}
