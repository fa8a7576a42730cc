package undo

import (
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/server"
)

func TestOtherUsersChangesNeedSudoAgainAndArePurged(t *testing.T) {
	s := server.New(t, testkit.Binary())
	s.Must(t, `useradd -m -s /bin/bash ops; useradd app; echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
		mkdir -p ~ops/.config/opencode ~ops/work /srv/app; echo pear >/srv/app/data; chown -R app: /srv/app
		echo '{"permission": {"*": "allow", "bash": {"sudo *": "allow"}}}' >~ops/.config/opencode/config.json
		chown -R ops: ~ops; echo key=quince >/etc/shop.conf; chmod 600 /etc/shop.conf`)
	ops := func(script string) string {
		t.Helper()
		out, err := s.Command(t.Context(), "ops", "sh", "-ec", "cd ~/work; "+script).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	const state = "cat /etc/shop.conf /srv/app/data; ls -R /srv/app ~ops/work"
	before := s.Must(t, state)
	testkit.Contains(t, ops(`ambit exec sh -c 'touch own; sudo sed -i s/key/word/ /etc/shop.conf
		sudo install -d -o app /srv/app/new; sudo -u app mv /srv/app/data /srv/app/new/
		sudo -u app touch /srv/app/data'`),
		"/etc/shop.conf")
	testkit.Contains(t, ops("ambit diff | tee ../shown; ! grep quince ../shown"), "its mode hides the content")
	s.Must(t, "mv /etc/sudoers.d/ops /root")
	testkit.Contains(t, ops("! ambit undo -y"), "sudo")
	s.Must(t, "mv /root/ops /etc/sudoers.d")
	testkit.Contains(t, ops("! ambit undo -y --permission sudo_edit:deny"), "Denied")
	ops("ambit undo -y")
	testkit.Contains(t, s.Must(t, state), before)

	testkit.Contains(t, ops("! ambit exec --check false sudo rm /etc/shop.conf"), "was taken back")
	testkit.Contains(t, s.Must(t, state), before)
	const holders = "grep -rlsE 'quince|pear' /var/lib/ambit-undo-* /var/tmp ~ops/.local || true"
	ops("ambit exec sudo -u app rm /srv/app/data")
	testkit.Contains(t, s.Must(t, holders), "/var/lib/ambit-undo-0-", "/var/tmp/ambit-undo-")
	ops("ambit purge -y")
	if left := s.Must(t, holders+"; ls -d /var/*/ambit-undo-* 2>/dev/null || true"); left != "" {
		t.Errorf("the purge has left:\n%s", left)
	}
}
