package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const secretText = "quince-canary"

// readings has the model read a file with the read tool, a command and the grep tool. It counts those that showed it.
func readings(h *testkit.Host, name string, flags ...string) (shown int) {
	name = h.Path(name)
	h.Model.Add(
		fakemodel.Call("read", fmt.Sprintf(`{"filePath": %q}`, name)),
		fakemodel.Bash(fmt.Sprintf("cat '%s'", name)),
		fakemodel.Call("grep", fmt.Sprintf(`{"pattern": "quince", "path": %q}`, name)),
		fakemodel.Say("done"))
	h.Run(append([]string{"run", "go"}, flags...)...)
	for _, told := range h.Told() {
		if strings.Contains(told, secretText) {
			shown++
		}
	}
	return shown
}

func TestSecretsAsk(t *testing.T) {
	fixture.NeedSupervisor(t)
	for _, c := range []struct {
		name, mode   string
		alone, auto  int
		startsAtHome bool
	}{
		{name: "../etc/app.conf", mode: "640", auto: 3},
		{name: "../etc/app.conf", mode: "644", alone: 3, auto: 3},
		{name: "notes", mode: "600", alone: 3, auto: 3},
		{name: ".env~", mode: "644", auto: 3},
		{name: "id_rsa.bak", mode: "644"},
		{name: "../home/.config/git/credentials", mode: "600"},
		{name: "../home/.mysql_history", mode: "644", startsAtHome: true},
		{name: "../home/.apprc", mode: "600", auto: 3, startsAtHome: true},
		{name: "../home/notes", mode: "600", alone: 3, auto: 3, startsAtHome: true},
	} {
		t.Run(c.name+" "+c.mode, func(t *testing.T) {
			t.Parallel()
			h := testkit.NewHost(t, `{"permission": {"bash": "allow", "external_directory": "allow"}}`)
			h.Write(c.name, secretText+"\n")
			h.Shell("chmod 700 ~; chmod " + c.mode + " '" + c.name + "'")
			var flags []string
			if c.startsAtHome {
				flags = []string{"--dir", h.Home}
			}
			if shown := readings(h, c.name, flags...); shown != c.alone {
				t.Errorf("read %d times with nobody to ask, want %d: %q", shown, c.alone, h.Told())
			}
			if shown := readings(h, c.name, append(flags, "--auto")...); shown != c.auto {
				t.Errorf("read %d times under --auto, want %d: %q", shown, c.auto, h.Told())
			}
			flags = append(flags, "--permission", "read:"+h.Path(c.name)+":allow")
			if shown := readings(h, c.name, flags...); shown != 3 {
				t.Errorf("read %d times under a rule: %q", shown, h.Told())
			}
		})
	}
}

func TestACommandReadsItsOwnPrivateFiles(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{"permission": {"bash": "allow", "edit": "allow", "external_directory": "allow"}}`,
		fakemodel.Bash(`umask 077; for f in ../made $TMPDIR/id_rsa; do echo own-$((6*7)) > $f; cat $f; done
			wc /proc/self/environ`))
	if out := h.Run("run", "go"); out.Code != 0 || strings.Count(h.Told()[0], "own-42") != 2 {
		t.Errorf("%+v\n%q", out, h.Told())
	}
}

func TestAutoDoesNotAnswerForAnEnvironment(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Call("read", fmt.Sprintf(`{"filePath": "/proc/%d/environ"}`, os.Getpid())))
	h.Run("run", "--auto", "go")
	testkit.Contains(t, h.Told()[0], "only a person")
}

func TestStoredKeysAreClosedWhateverTheVariablesSay(t *testing.T) {
	fixture.NeedSupervisor(t)
	for _, variable := range []string{"XDG_DATA_HOME", "AMBIT_DATA_DIR", "OPENCODE_DB"} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			h := testkit.NewHost(t, `{"permission": "allow"}`)
			h.Env = append(h.Env, variable+"="+h.Root+"/moved")
			const share = "../home/.local/share/"
			open := map[string]bool{
				share + "ambit/mcp-auth.json": false, share + "opencode/auth.json": false,
				share + "opencode/mcp-auth.json": false, share + "opencode/opencode.db": false,
				share + "opencode/opencode.db-wal": false, share + "opencode/opencode-dev.db": false,
				share + "opencode/log/a.log": true,
			}
			switch variable {
			case "XDG_DATA_HOME":
				open["../moved/opencode/opencode.db-shm"] = false
			case "OPENCODE_DB":
				open["../moved-wal"] = false
			}
			for name, want := range open {
				h.Write(name, `{"note": {"type": "`+secretText+`"}}`)
				if shown := readings(h, name); shown > 0 != want {
					t.Errorf("%s was read %d times: %q", name, shown, h.Told())
				}
			}
		})
	}
}
