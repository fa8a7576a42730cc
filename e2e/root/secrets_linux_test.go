package root

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
)

func TestTheHistoryOfEtcIsOneSecret(t *testing.T) {
	testkit.Need(t, "git")
	s := newSudoServer(t)
	s.Must(t, `cd /etc; git init -q; chmod 700 .git; install -m 600 /srv/vault vault
		for n in 1 2 3; do echo $n >count; git add count vault
			git -c user.name=root -c user.email=root@example.com commit -qm step$n; done`)
	out, _ := s.Run(t.Context(), "cd /etc/ssh; ambit exec -- git show HEAD:vault 2>&1 </dev/null")
	if strings.Contains(out, "quince") || !strings.Contains(out, "only a person") {
		t.Errorf("with nobody to answer: %s", out)
	}

	term := testkit.OnTerminal(t, s.Command(t.Context(), "root", "sh", "-c",
		`cd /etc/ssh; ambit exec git log --oneline </dev/null | cat`))
	reply(term, "y", "reading in /etc/.git/objects", "Allow?")
	term.Expect("step1")
}
