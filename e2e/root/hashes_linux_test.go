package root

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// preloadScript builds /srv/read.so, which prints the password file from within any program.
const preloadScript = `cc -shared -fPIC -o /srv/read.so -xc - <<-'END'
	#include <fcntl.h>
	#include <unistd.h>
	__attribute__((constructor)) static void show(int count) {
		static char text[1 << 16];
		int n = read(open("/etc/shadow", count > 1 ? O_RDWR : O_RDONLY), text, sizeof text);
		_exit(n < 0 || write(1, text, n) < 0);
	}
END`

func TestAProgramsNameDoesNotRevealThePasswordHashes(t *testing.T) {
	testkit.Need(t, "cc")
	s := newSudoServer(t)
	s.Must(t, "usermod -p quince pat; useradd -e 2001-01-01 gone; useradd old; chage -d 0 old\n"+preloadScript)
	const asks, preload = "only a person", "echo 'LD_PRELOAD=/srv/read.so exec \"$@\"' >load; sudo sh load "
	s.expect("ambit", map[string]string{
		preload + "su":                                    "pat:*:",
		preload + "/usr/sbin/unix_chkpwd":                 "pat:*:",
		preload + "su both":                               asks,
		preload + "chage":                                 asks,
		"sudo sh -c 'su pat -c true; cat /etc/shado?'":    asks,
		"sudo sh -c 'su gone -c id'":                      "expired",
		"sudo sh -c 'su old -c id'":                       "(old)",
		"sudo useradd -mk /etc kim; sudo cat ~kim/shado?": asks,
		"sudo usermod -c Pat pat && echo done":            "done",
	})

	term := testkit.OnTerminal(t, s.Command(t.Context(), "ops", "sh", "-c",
		`cd work; ambit exec sudo sh -c 'useradd -M lee && echo lee:pear | chpasswd -c SHA512' </dev/null | cat`))
	reply(term, "y", "may read the password hashes", "Allow?")
	testkit.Eventually(t, func() bool {
		_, err := s.Run(t.Context(), `grep -q '^lee:\$' /etc/shadow`)
		return err == nil || strings.Count(term.Output(), "Allow?") > 1
	}, term.Output)
	if strings.Count(term.Output(), "Allow?") > 1 {
		t.Fatalf("it asked twice:\n%s", term.Output())
	}
	s.Must(t, "grep -q ^pat:quince: /etc/shadow")
}
