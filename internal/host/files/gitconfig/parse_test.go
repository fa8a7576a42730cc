package gitconfig

import (
	"os"
	"os/exec"
	"testing"

	"ambit/internal/testkit"
)

func TestParseAgreesWithGit(t *testing.T) {
	git, file := testkit.Need(t, "git"), t.TempDir()+"/config"
	for _, config := range []string{
		"[core]\n\thooksPath = a b  # why\n", "\ufeff[CORE] HOOKSPATH=a\r\n",
		"[core]\nbare\nhookspath = \" a;#\" b ; c",
		"[core]\nhooksPath = a\\\n b\\t\\\"\\\\\n", "[a \"]\\\"\"] x = 1\n[core]hooksPath=a\n",
		"[a.b]\n# c \\\n[core]\nhooksPath=a\n", "[core]\nx = y\\\nhooksPath = no\nhooksPath = a\n",
	} {
		if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		want, err := exec.Command(git, "config", "--file", file, "--get-all", "core.hooksPath").Output()
		var have []byte
		for _, e := range parse(config) {
			if e.section == "core" && e.key == "hookspath" {
				have = append(have, e.value+"\n"...)
			}
		}
		if err != nil || string(have) != string(want) {
			t.Errorf("%q: git reads %q (%v), and parse %q", config, want, err, have)
		}
	}
}
