// Package live tests sessions that outlive their terminal, and who may join them.
package live

import (
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

const (
	asks   = `{"permission": {"bash": "ask"}}`
	allows = `{"permission": "allow"}`
	prompt = "%> "
)

func newHost(t *testing.T, config string, steps ...fakemodel.Step) *testkit.Host {
	t.Parallel()
	return testkit.NewHost(t, config, steps...)
}

// A terminal is ambit in line mode.
type terminal struct {
	*testkit.Terminal
	t   *testing.T
	cmd *exec.Cmd
}

func open(t *testing.T, h *testkit.Host, args ...string) terminal {
	term, cmd := fixture.OnDumbTerminal(t, h, args...)
	return terminal{term, t, cmd}
}

func (term terminal) signal(sig syscall.Signal) {
	term.t.Helper()
	testkit.Must(term.t, term.cmd.Process.Signal(sig))
}

func (term terminal) hangUp() {
	term.t.Helper()
	term.signal(syscall.SIGHUP)
	term.exits(130)
}

func (term terminal) exits(code int, shown ...string) {
	term.t.Helper()
	if got := term.Wait(); got != code {
		term.t.Fatalf("exit %d, not %d:\n%s", got, code, term.Output())
	}
	testkit.Contains(term.t, term.Output(), shown...)
}

// awaitState waits until the latest session is in that state, and returns its id.
func awaitState(t *testing.T, h *testkit.Host, state string) string {
	t.Helper()
	var rows []struct{ ID, State string }
	var out string
	testkit.Eventually(t, func() bool {
		rows, out = nil, h.Succeed("session", "list", "--format", "json").Stdout
		testkit.Must(t, json.Unmarshal([]byte(out), &rows))
		return len(rows) > 0 && rows[0].State == state
	}, func() string { return out })
	return rows[0].ID
}
