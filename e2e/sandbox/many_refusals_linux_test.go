package sandbox

import (
	"fmt"
	"net"
	"os/exec"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestManyRefusalsHideNoConnectionOrSignal(t *testing.T) {
	fixture.NeedSupervisor(t)
	server, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer server.Close()
	other := exec.CommandContext(t.Context(), "sleep", "600")
	testkit.Must(t, other.Start())
	t.Cleanup(func() { _ = other.Wait() })
	port, pid := server.Addr().(*net.TCPAddr).Port, other.Process.Pid

	h := testkit.NewHost(t, `{"permission": {"bash": "allow", "read": {"*.key": "deny"}}}`,
		fakemodel.Bash("bash script"))
	h.Write("script", fmt.Sprintf("grep -rs x keys; : </dev/tcp/127.0.0.1/%d; kill %d", port, pid))
	h.Shell("mkdir keys; cd keys; seq -f %g.key 1100 | xargs touch")
	h.Run("run", "go")
	testkit.Contains(t, h.Run("audit", "show", "--json").Stdout,
		"further refusals are not listed", fmt.Sprint("127.0.0.1:", port), fmt.Sprint(pid, " (sleep)"))
}
