package discord

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/server"
)

// A packagedServer is a throw-away server with what the packages install.
type packagedServer struct {
	*server.Server
	t *testing.T
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(data)
}

func newPackagedServer(t *testing.T) packagedServer {
	s := packagedServer{server.New(t, testkit.Binary(), filepath.Dir(testkit.Binary())+"/ambit-hub"), t}
	units, err := filepath.Glob("../../packaging/systemd/ambit-*.[st]*")
	testkit.Must(t, err)
	for _, unit := range units {
		s.Must(t, `echo "$TEXT" >"/usr/lib/systemd/system/$NAME"`,
			"NAME="+filepath.Base(unit), "TEXT="+readFile(t, unit))
	}
	s.Must(t, `ln -sf /usr/local/bin/ambit* /usr/bin/; useradd -m -s /bin/bash -G systemd-journal ops
		echo "$HUB_ENV" >/etc/default/ambit-hub; sh -c "$HUB_USER"; systemctl daemon-reload`,
		"HUB_ENV="+readFile(t, "../../packaging/systemd/ambit-hub.env"),
		"HUB_USER="+readFile(t, "../../packaging/hub-user.sh"))
	return s
}

// asOps runs a script as the bridge's user.
func (s packagedServer) asOps(script string, env ...string) string {
	s.t.Helper()
	return s.Must(s.t, `runuser -u ops -- bash -euc "cd; $SCRIPT"`, append(env, "SCRIPT="+script)...)
}

// await waits until systemd says each of these, in the form NAME=value, of a unit.
func (s packagedServer) await(unit string, properties ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() bool {
		shown := s.Must(s.t, "systemctl show "+unit)
		for _, property := range properties {
			if !strings.Contains("\n"+shown, "\n"+property+"\n") {
				return false
			}
		}
		return true
	}, func() string { return s.Must(s.t, "systemctl status -n 30 "+unit+" || true") })
}

// chat starts a Discord on the server's loopback, and points the user's config and token at it.
func (s packagedServer) chat(o fakediscord.Options) (*fakediscord.Server, *fakediscord.User) {
	var err error
	o.Listener, err = s.Listen("127.0.0.1:0")
	testkit.Must(s.t, err)
	chat := fakediscord.New(s.t, o)
	ann := chat.AddUser("ann")
	s.asOps(`mkdir -p app .config/{ambit,opencode}; echo "$CONFIG" >.config/ambit/ambit.json
		echo "$MODEL" >.config/opencode/config.json; echo "$TOKEN" | ambit auth login discord`,
		"TOKEN="+chat.Token, "MODEL="+testkit.ProviderConfig("http://127.0.0.1:7100/v1"), fmt.Sprintf(
			`CONFIG={"audit": {"forward": "journald"},
				"discord": {"api_url": %q, "users": [%q], "channels": {%q: "~/app"}}}`,
			chat.URL, ann.ID, chat.Channel))
	return chat, ann
}

func TestTheUnitsRunUnderSystemd(t *testing.T) {
	t.Parallel()
	s := newPackagedServer(t)
	recipe := regexp.MustCompile(`(?m)ambit audit verify --against "\$\(journalctl .*`).
		FindString(readFile(t, "../../docs/data.md"))
	givenUp := []string{"ActiveState=failed", "SubState=failed", "ExecMainStatus=2"}

	for _, unit := range []string{"ambit-discord@ops", "ambit-discord"} {
		chat, ann := s.chat(fakediscord.Options{})
		s.Must(t, `echo "$UNIT" >/etc/systemd/system/ambit-discord.service
			systemctl daemon-reload; systemctl enable --now `+unit, "UNIT="+s.asOps("ambit discord setup --systemd"))
		chat.WaitConnected()
		chat.WaitText(chat.WaitThread(ann.Send(chat.Channel, "!echo I am $(id -un)").ID).ID, "I am ops")
		s.await(unit, "ActiveState=active", "OOMPolicy=continue")

		// systemd waits before it starts a unit again.
		s.Must(t, "systemctl kill -s KILL --kill-who main "+unit)
		s.await(unit, "SubState=auto-restart")
		chat.Drop()
		s.Must(t, "systemctl restart "+unit)
		chat.WaitConnected()
		s.Must(t, "systemctl stop "+unit)
		s.await(unit, "ActiveState=inactive", "Result=success")

		chat.Tolerate("wrong token")
		s.asOps("echo stale | ambit auth login discord")
		s.Must(t, "systemctl start "+unit)
		s.await(unit, givenUp...)
		testkit.Contains(t, s.Must(t, "journalctl --sync; journalctl -t ambit-discord -n 5"), "token was refused")
		s.asOps("echo 'ambit: a line that is no record' | systemd-cat -t ambit")
		s.Must(t, "journalctl --sync")
		testkit.Contains(t, s.asOps(`ambit() { echo "$4"; command ambit "$@"; }; `+recipe), "audit head=")

		s.chat(fakediscord.Options{NoContentIntent: true})
		s.Must(t, "systemctl reset-failed; systemctl start "+unit)
		s.await(unit, givenUp...)
		testkit.Contains(t, s.Must(t, "journalctl --sync; journalctl -t ambit-discord -n 5"), "Message Content")
	}

	s.Must(t, "systemctl enable --now ambit-hub ambit-sync@ops.timer")
	testkit.Eventually(t, func() bool {
		_, err := s.Run(t.Context(), ": </dev/tcp/127.0.0.1/7447")
		return err == nil
	}, func() string { return s.Must(t, "journalctl -u ambit-hub") })
	token := s.Must(t, "cd /; sudo -Hu ambit-hub ambit-hub token create web")
	s.asOps(`echo "$TOKEN" | ambit hub enrol http://127.0.0.1:7447`, "TOKEN="+strings.TrimSpace(token))
	s.Must(t, "systemctl start ambit-sync@ops")
	s.await("ambit-sync@ops", "Result=success", "SyslogIdentifier=ambit-sync")
	s.await("ambit-hub", "ActiveState=active", "OOMPolicy=continue")
	s.await("ambit-diagnose@web.service", "OOMPolicy=continue")
	s.Must(t, "echo 'AMBIT_HUB_FLAGS=--listen nowhere' >/etc/default/ambit-hub; systemctl restart ambit-hub")
	s.await("ambit-hub", givenUp...)
}
