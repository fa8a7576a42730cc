package sandbox

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
)

func TestAKillLosesNoChangeFromTheRecord(t *testing.T) {
	for _, victim := range []string{"ambit", "supervisor", "command"} {
		t.Run(victim, func(t *testing.T) {
			h := testkit.NewHost(t, `{}`)
			cmd := h.Command("exec", "bash", "-c",
				`trap '' TERM; echo $PPID >supervisor; for i in {1..100}; do : >made$i.txt; done; echo $$ >command
				while kill -0 $PPID && [ ! -e killed ]; do :; done; : >late.txt`)
			testkit.Must(t, cmd.Start())
			pid := testkit.PidIn(t, h, "command")
			supervisor := testkit.PidIn(t, h, "supervisor")
			pids := map[string]int{"ambit": cmd.Process.Pid, "supervisor": supervisor, "command": pid}
			testkit.Must(t, syscall.Kill(pids[victim], syscall.SIGKILL))
			_ = cmd.Wait() // it is killed, or reports a kill
			h.Write("killed", "")
			testkit.AwaitEnd(t, pid)
			record := h.Run("audit", "show", "--json").Stdout
			made, _ := filepath.Glob(filepath.Join(h.Project, "[ml]a[dt]e*.txt"))
			if len(made) < 100 {
				t.Fatalf("only %d files were made", len(made))
			}
			for _, name := range made {
				if !strings.Contains(record, filepath.Base(name)) {
					t.Fatalf("%s was made, and is not on record", name)
				}
			}
			testkit.Contains(t, record, `"changing"`)
		})
	}
}
