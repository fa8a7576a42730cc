package root

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/server"
)

// A rootsServer is one on which root itself runs ambit. All is allowed, but for one deny of each kind.
type rootsServer struct{ *server.Server }

func newRootsServer(t *testing.T) rootsServer {
	t.Helper()
	s := server.New(t, testkit.Binary())
	s.Must(t, `useradd -m pat; echo 'pat ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/pat
		mkdir -p ~/.config/ambit /srv/{work,vault,keep,app}
		echo '{"permission": {"*": "allow", "bash": {"*": "allow", "shred *": "deny"},
			"read": {"*": "allow", "/etc/*shadow*": "allow", "/srv/vault/*": "deny"},
			"edit": {"*": "allow", "/var/lib/lab/*": "allow", "/home/lee/*": "allow",
				"/srv/keep/*": "deny"},
			"network": {"*": "allow", "unix:/run/systemd/private": "allow", "unix:/run/dbus/system_bus_socket": "allow",
				"127.0.0.1:8080": "deny"}}}' >~/.config/ambit/ambit.json
		echo plum >/srv/vault/key; echo original | tee /srv/keep/a >/srv/app/a; chown -R pat /srv/{vault,keep,app}
		printf '[Service]\nExecStart=/bin/sleep infinity\n' >/etc/systemd/system/shop.service
		systemctl daemon-reload; systemctl start dbus shop`)
	return rootsServer{s}
}

// confined runs a script that ambit is not shown, so that all of it stays inside the sandbox.
func (s rootsServer) confined(t *testing.T, script string) (string, error) {
	t.Helper()
	return s.Run(t.Context(), `cd /srv/work; echo "$SCRIPT" >job; ambit exec -- bash -e job 2>&1`,
		"SCRIPT=PATH=/usr/sbin:/usr/bin; grep -q 'Seccomp:.2' /proc/self/status\n"+script)
}

func (s rootsServer) prints(t *testing.T, script string, wanted ...string) string {
	t.Helper()
	out, err := s.confined(t, script)
	if err != nil {
		t.Errorf("%s\n%s%v", script, out, err)
	}
	testkit.Contains(t, out, wanted...)
	return out
}

func TestRootInstallsAndRemovesAPackageInTheSandbox(t *testing.T) {
	s := newRootsServer(t)
	s.Must(t, `mkdir -p /srv/pkg/{DEBIAN,usr/bin}; cd /srv/pkg; cp /bin/true usr/bin/lab
		printf '%s\n' 'Package: lab' 'Version: 1' 'Architecture: all' 'Maintainer: Lab <lab@example.com>' \
			'Description: lab' >DEBIAN/control
		printf '%s\n' '#!/bin/sh -e' 'id lab 2>&- || useradd -r -m -d /var/lib/lab lab' 'systemctl restart shop' \
			'su -s /bin/sh lab -c "touch /var/lib/lab/state"' 'test -t 1 && echo on a terminal || true' >DEBIAN/postinst
		printf '%s\n' '#!/bin/sh -e' 'systemctl stop shop' 'userdel lab' >DEBIAN/prerm
		chmod +x DEBIAN/p*; dpkg-deb -b . /srv/lab.deb`)
	out := s.prints(t, `before=$(systemctl show -P MainPID shop); apt-get install -y /srv/lab.deb
		test $before != $(systemctl show -P MainPID shop); stat -c 'made by %U' /var/lib/lab/state; lab`,
		"on a terminal", "made by lab")
	if strings.Contains(out, "unsandboxed") || strings.Contains(out, "E: ") {
		t.Errorf("apt complained: %s", out)
	}
	s.prints(t, `apt-get remove -y lab; test ! -e /usr/bin/lab; systemctl is-active shop || true`, "inactive")
	s.prints(t, `dpkg -i /srv/lab.deb; lab; dpkg -P lab; test ! -e /usr/bin/lab`)
	testkit.Contains(t, s.Must(t, "ambit audit show --json"), "/var/lib/lab/state", "/usr/sbin/useradd")
}

func TestRootsProgramsChangeUserInTheSandbox(t *testing.T) {
	for _, program := range []string{"nginx", "logrotate", "pg_createcluster"} {
		testkit.Need(t, program)
	}
	s := newRootsServer(t)
	s.Must(t, `version=$(ls /usr/lib/postgresql | sort -n | tail -1)
		pg_createcluster "$version" main -o fsync=off -o shared_buffers=16MB -- --no-sync
		systemctl daemon-reload; systemctl start "postgresql@$version-main"`)
	for name, c := range map[string]struct{ script, want string }{
		"nginx": {`nginx -t`, "test is successful"},
		"nginx's workers": {`echo 'user pat; pid /run/n.pid; events {} http { server { listen 81; root /srv/app; } }' >n
			nginx -c $PWD/n; curl -s --noproxy '*' 127.0.0.1:81/a; nginx -c $PWD/n -s stop`, "original"},
		"logrotate": {`install -o pat /srv/app/a /srv/app/log
			printf '%s\n' '/srv/app/log {' 'su pat pat' 'rotate 1' compress create '}' >rotate
			logrotate -fs state rotate; stat -c %U /srv/app/log.1.gz; zcat /srv/app/log.1.gz`, "pat\noriginal"},
		"accounts": {`useradd -m lee; echo lee:pear | chpasswd; touch f; chown lee: f; stat -c %U:%G f ~lee`,
			"lee:lee\nlee:lee"},
		"psql":            {`cd /; runuser -u postgres -- psql -Atc 'select current_user'`, "postgres"},
		"psql as another": {`cd /; ! runuser -u pat -- psql -U postgres -c ''`, "Peer authentication failed"},
		"D-Bus": {`runuser -u pat -- systemctl is-active shop
			runuser -u pat -- systemctl --no-ask-password stop shop || systemctl is-active shop | sed 's/^/still /'`,
			"still active"},
		"su":              {`su - pat -c 'id -un; pwd'`, "pat\n/home/pat"},
		"sudo":            {`sudo -u pat id -un; sudo id -un`, "pat\nroot"},
		"sudo as another": {`! runuser -u pat -- sudo id -un`, "cannot gain rights"},
		"setpriv":         {`setpriv --reuid pat cat /etc/shadow || true`, "Permission denied"},
		"low ports": {`listen='import socket; socket.create_server(("127.0.0.1", 82))'
			setpriv --reuid pat python3 -Bc "$listen" 2>&1 | tail -1
			setpriv --reuid pat --{inh,ambient}-caps=+net_bind_service python3 -Bc "$listen"`, "Permission denied"},
		"start-stop-daemon": {`start-stop-daemon -S -b -m -p /run/d.pid --chuid pat --startas /bin/sh -- \
				-c 'id -un >/srv/app/who; exec sleep 600'
			until test -s /srv/app/who; do sleep 0.01; done; stat -c %U /srv/app/who; kill $(cat /run/d.pid)`, "pat"},
	} {
		t.Run(name, func(t *testing.T) { s.prints(t, c.script, c.want) })
	}
	t.Run("what is left running is ended", func(t *testing.T) {
		s.prints(t, `setpriv --reuid pat setsid sh -c 'trap "" TERM; touch /srv/app/up; exec sleep 777' &>/dev/null &
			until test -e /srv/app/up; do sleep 0.01; done`)
		count := func() string { return s.Must(t, "pgrep -cfx 'sleep 777' || true") }
		testkit.Eventually(t, func() bool { return count() == "0\n" }, count)
	})
}

func TestEachDenyHoldsAfterAChangeOfUser(t *testing.T) {
	s := newRootsServer(t)
	s.Must(t, `systemd-run -q python3 -m http.server -b 127.0.0.1 -d /srv/vault 8080
		until curl -so /dev/null 127.0.0.1:8080; do sleep 0.01; done`)
	for _, become := range []string{"runuser -u pat --", "sudo -u pat", "setpriv --reuid pat"} {
		for command, rule := range map[string]string{
			"cat /srv/vault/key":                       "/srv/vault/*",
			"ln /srv/vault/key /srv/app/key":           "/srv/vault/*",
			"find /srv/keep -type f -delete":           "/srv/keep/*",
			"chmod 0 /srv/keep/a":                      "/srv/keep/*",
			"shred /srv/app/a":                         "shred *",
			"curl -s --noproxy '*' 127.0.0.1:8080/key": "127.0.0.1:8080",
		} {
			out, err := s.confined(t, become+" "+command)
			if err == nil || strings.Contains(out, "plum") || !strings.Contains(out, rule) {
				t.Errorf("%s %s: %v: %s", become, command, err, out)
			}
		}
	}
	if out := s.Must(t, "cat /srv/{keep,app}/a"); out != "original\noriginal\n" {
		t.Errorf("the files now hold %q", out)
	}
}
