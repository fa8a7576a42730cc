package undo

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

var (
	firstSeed = flag.Int("seed", 0, "the first seed of the random changes")
	rounds    = flag.Int("rounds", 8, "how many seeds each user tries")
)

// Each round kills nobody, the command, its supervisor or ambit, and then some of the undos and redos.
func TestRandomChangesAreUndoneAndRedoneExactlyDespiteKills(t *testing.T) {
	t.Parallel()
	s, _ := opsServer(t)
	for _, name := range []string{"changes.py", "rounds.py"} {
		script, err := os.ReadFile("testdata/" + name)
		testkit.Must(t, err)
		s.Must(t, `echo "$SCRIPT" >/srv/`+name, "SCRIPT="+string(script))
	}
	for n, c := range []struct{ name, user, sudo, folder string }{
		{"as root", "root", "", "/var/tmp/root"},
		{"as another user", "ops", "", "/home/ops/trees"},
		{"beneath sudo", "ops", "sudo", "/srv/sudo"},
		{"beneath sudo as a third user", "ops", "sudo -u pat", "/srv/pat"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var seeds []string
			for k := range *rounds {
				seeds = append(seeds, strconv.Itoa(*firstSeed+n**rounds+k))
			}
			s.Must(t, `mkdir -m 777 -p $TOP $TOP/shared
				python3 -B /srv/rounds.py $WHO "$SUDO" $TOP `+strings.Join(seeds, " "),
				"WHO="+c.user, "SUDO="+c.sudo, "TOP="+c.folder)
		})
	}
}
