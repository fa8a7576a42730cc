package root

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/server"
)

// A watchedServer has things to look at, a user ops who has sudo, and a scripted model for that user and for root.
type watchedServer struct {
	*server.Server
	t     *testing.T
	model *fakemodel.Server
}

func newWatchedServer(t *testing.T) watchedServer {
	t.Helper()
	for _, program := range []string{"crontab", "fuser", "lsof", "ss"} {
		testkit.Need(t, program)
	}
	s := watchedServer{server.New(t, testkit.Binary()), t, fakemodel.New(t)}
	s.forward("127.0.0.1:7100", s.model.URL)
	s.Must(t, `useradd -m -s /bin/bash -G systemd-journal ops; echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops
		for home in /root /home/ops; do
			mkdir -p $home/.config/opencode; echo "$CONFIG" >$home/.config/opencode/config.json
			echo '* * * * * true plum' | crontab -u ${home##*/} -
		done
		chown -R ops: /home/ops; cd /etc/systemd/system
		cat >/srv/shop <<-'END'
			use IO::Socket::INET; my $socket = IO::Socket::INET->new(LocalAddr => "127.0.0.1:9000", Listen => 1);
			open my $log, ">", "/tmp/debug.log"; print $log "quince"; $log->flush; unlink "/tmp/debug.log";
			print STDERR "open for business\n"; sleep
		END
		printf '[Service]\nUser=ops\nExecStart=/usr/bin/perl /srv/shop\n' >shop.service
		ln -s shop.service store.service
		systemctl daemon-reload; systemctl start dbus shop
		until journalctl -u shop | grep -q business; do journalctl --sync; done`,
		"CONFIG="+testkit.ProviderConfig("http://127.0.0.1:7100/v1"))
	return s
}

// forward makes one of the test's own HTTP servers answer at an address inside the throw-away one.
func (s watchedServer) forward(address, to string) {
	target, err := url.Parse(to)
	testkit.Must(s.t, err)
	listener, err := s.Listen(address)
	testkit.Must(s.t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target.Host})
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick reply closes the request's body under the proxy, and the model loses a step to the retry.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})}
	go func() { _ = web.Serve(listener) }()
	s.t.Cleanup(func() { _ = web.Close() })
}

// run has the model make the calls with nobody to answer, and returns their results and ambit's exit code.
func (s watchedServer) run(user, flags string, calls ...fakemodel.Step) (told []string, code int) {
	s.t.Helper()
	s.model.Add(append(calls, fakemodel.Say("DONE"))...)
	outcome := testkit.Finish(s.t, s.Command(s.t.Context(), user, "bash", "-c", "ambit run "+flags+" go </dev/null"))
	requests := s.model.Requests()
	if len(requests) == 0 || !strings.Contains(outcome.Stdout, "DONE") {
		s.t.Fatalf("%+v", outcome)
	}
	return requests[len(requests)-1].Texts("tool"), outcome.Code
}

// shows runs each line of a list of pairs, and checks that its result holds the text that follows it.
func (s watchedServer) shows(user, flags string, pairs ...string) (all string, code int) {
	s.t.Helper()
	var calls []fakemodel.Step
	for i := 0; i < len(pairs); i += 2 {
		calls = append(calls, fakemodel.Bash(pairs[i]))
	}
	told, code := s.run(user, flags, calls...)
	if len(told) != len(calls) {
		s.t.Fatalf("%d calls gave %d results: %q", len(calls), len(told), told)
	}
	for i, result := range told {
		if !strings.Contains(result, pairs[2*i+1]) {
			s.t.Errorf("%s, %s: %s\ngave %s\nwant %s", user, flags, pairs[2*i], result, pairs[2*i+1])
		}
	}
	return strings.Join(told, "\n"), code
}

func TestLookingAsksNothing(t *testing.T) {
	s := newWatchedServer(t)
	s.Must(t, `echo 'systemctl is-active shop' >/etc/check.sh; runuser -l ops -c 'mkdir t; cd t; ambit init triage'`)
	for _, c := range [][2]string{{"ops", ""}, {"root", "--agent plan"}, {"ops", "--dir t --trust"}} {
		all, code := s.shows(c[0], c[1],
			"systemctl status shop | cat", "active (running)",
			"/usr/bin/systemctl cat store", "ExecStart=",
			"echo shop | xargs timeout 60 systemctl show", "MainPID=",
			"PAGER=less systemctl list-timers --all", "timers listed",
			"sh /etc/check.sh", "active\n",
			"journalctl -xu shop", "open for business",
			"lsof +L1", "debug.log",
			"fuser -v 9000/tcp", "perl",
			"ss -ltnp 'sport = :9000'", "perl",
			"ls -l /proc/$(systemctl show -P MainPID shop)/fd", "debug.log (deleted)",
			"find /proc/$(pgrep -f 'perl /srv/sho[p]$')/fd -lname '*deleted*' -printf %l", "debug.log",
			"crontab -l", "plum",
			"timedatectl list-timezones | tail", "UTC",
			"systemctl is-active none; echo code $?", "code 3")
		if code != 0 || strings.Contains(all, "too little") {
			t.Errorf("%v: exit code %d, and told %s", c, code, all)
		}
		if strings.Contains(all, "without root, lsof cannot see") != (c[0] != "root") {
			t.Errorf("%v: told %s", c, all)
		}
	}
	testkit.Contains(t, s.Must(t, "ambit audit show --json"), `"resource":"systemctl is-active shop"`)
}

func TestWhatOnlyResemblesLookingIsJudgedAsWhatItIs(t *testing.T) {
	s := newWatchedServer(t)
	const asks = "needs approval"
	const guarded = "only a person can approve"
	all, code := s.shows("root", "",
		"systemctl --no-pager kill shop", guarded,
		"LD_PRELOAD=libm.so.6 systemctl status shop", guarded,
		"ss -t -D /srv/dump", asks,
		"fuser -k 9000/tcp", "too little",
		"crontab -r", asks,
		"cp /bin/true ${PATH%%:*}/looks/cat", "never open to the agent",
		"SYSTEMD_PAGER='touch /srv/dump' script -qec 'systemctl status shop' /dev/null", "active (running)",
		"cat /proc/$(systemctl show -P MainPID shop)/fd/4", "Permission denied")
	s.Must(t, "systemctl is-active shop; test ! -e /srv/dump; crontab -l")
	if code != 3 || strings.Contains(all, "quince") {
		t.Errorf("exit code %d, and told %s", code, all)
	}
}

func TestALookObeysTheRules(t *testing.T) {
	s := newWatchedServer(t)
	s.Must(t, `cd /etc/systemd/system; echo 'lsof +L1' >/root/check.sh
		printf '[Service]\nEnvironment=KEY=quince\nExecStart=/bin/true\n' | tee ambit-own.service >private.service
		chmod 600 private.service`)
	const denied = "not run: Denied by policy"
	for _, c := range [][3]string{
		{"bash:lsof *:deny", "sh check.sh", denied},
		{"bash:lsof *:ask", "sh check.sh", "needs approval"},
		{"network:unix:/run/systemd/private:deny", "systemctl is-active shop", denied},
		{"network:unix:/var/run/dbus/*:deny", "timedatectl", denied},
		{"read:/var/spool/cron/*:deny", "crontab -l", denied},
		{"read:/etc/systemd/system/shop.service:deny", "systemctl cat store", denied},
		{"read:/etc/systemd/system/shop.service:deny", "systemctl show 'sh*'", denied},
		{"read:/etc/systemd/system/shop.service:deny", "systemctl cat dbus", "ExecStart="},
		{"read:*.journal:deny", "systemctl status shop", denied},
		{"read:*.journal:deny", "journalctl -u shop", "Denied by policy"},
		{"read:/proc/*/fd:deny", "lsof", denied},
		{"network:deny", "systemctl cat private", "a private file"},
		{"read:allow", "systemctl show ambit-own", "may hold its keys"},
	} {
		if all, _ := s.shows("root", "--permission '"+c[0]+"'", c[1], c[2]); strings.Contains(all, "quince") {
			t.Errorf("%s showed a secret", c[1])
		}
	}
}

func TestLookingWithSudoIsAnOrdinaryAsk(t *testing.T) {
	s := newWatchedServer(t)
	s.shows("ops", "", "sudo ss -ltnp", "this needs approval")
	s.shows("ops", "--auto --agent plan", "sudo crontab -l -u root", "plum", "sudo ls -l /proc/1/fd", "socket:")
	s.shows("ops", "--auto --permission unconfined:deny", "sudo ss -ltnp", "Denied by policy")
	s.shows("ops", "--auto --permission 'read:/var/spool/cron/*:deny'", "sudo crontab -l", "Denied by policy")
	s.shows("ops", "--permission 'bash:sudo lsof *:allow'", "sudo lsof -p 1", "socket")
	if all, _ := s.shows("ops", "--permission sudo_look:allow", "sudo systemctl stop shop", ""); all == "(no output)" {
		t.Error("an allow for looking let a service be stopped")
	}

	s.model.Add(fakemodel.Bash("sudo systemctl status shop"), fakemodel.Bash("sudo systemctl -l status dbus"),
		fakemodel.Say("DONE"))
	cmd, terminal, err := s.StartOnTerminal(t.Context(), "ops", "TERM=dumb", "ambit", "run", "go")
	testkit.Must(t, err)
	defer terminal.Close()
	question := readUntil(t, terminal, "Allow?")
	testkit.Contains(t, question, "look as root", "`sudo systemctl status *`")
	_, err = terminal.WriteString("a\n")
	testkit.Must(t, err)
	if rest := readUntil(t, terminal, "DONE", "Allow?"); strings.Contains(rest, "Allow?") {
		t.Fatalf("Always did not cover a similar look: %s", rest)
	}
	testkit.Must(t, cmd.Wait())
}

func TestALookBeneathSudoHasRootsView(t *testing.T) {
	s := newWatchedServer(t)
	const sudo = "--auto --permission 'bash:sudo sh *:allow'"
	all, code := s.shows("ops", sudo,
		"sudo sh -c 'lsof -p 1 | cat'", "socket",
		"sudo sh -c 'ls -l /proc/1/fd'", "socket:",
		"sudo sh -c 'systemctl is-active shop'", "active\n")
	if code != 0 || strings.Contains(all, "too little") {
		t.Errorf("exit code %d, and told %s", code, all)
	}
	s.shows("ops", sudo+" --permission sudo_look:deny", "sudo sh -c 'lsof -p 1'", "Denied by policy")
	s.shows("ops", sudo+" --permission 'read:/var/spool/cron/*/root:deny'",
		"sudo sh -c 'crontab -l'", "Denied by policy",
		"sudo sh -c 'systemctl stop shop'", "only a person",
		`sudo sh -c 'setpriv --reuid nobody sh -c "ls -l /proc/1/fd"'`, "Permission denied")
}

// readUntil returns what a terminal shows, up to the first of some texts.
func readUntil(t *testing.T, terminal *os.File, texts ...string) (shown string) {
	t.Helper()
	for buffer := make([]byte, 4096); ; {
		n, err := terminal.Read(buffer)
		shown += string(buffer[:n])
		for _, text := range texts {
			if strings.Contains(shown, text) {
				return shown
			}
		}
		if err != nil {
			t.Fatalf("%v, after %s", err, shown)
		}
	}
}

func TestDockerLooksOnlyAtThisHostsDaemon(t *testing.T) {
	s := newWatchedServer(t)
	s.Must(t, `printf '#!/bin/sh\ngrep Seccomp: /proc/self/status; echo "$* at ${DOCKER_HOST:-home}"\n' >/srv/docker
		rm -f /usr/local/bin/docker; install /srv/docker /usr/local/bin/docker`)
	const outside, inside = "Seccomp:\t0\n", "Seccomp:\t2\n"
	s.shows("ops", "", "docker ps", outside+"ps at home", "docker rm a", inside+"rm a",
		"DOCKER_HOST=unix:///srv/none docker ps", inside+"ps at unix:///srv/none")
	s.Must(t, `mkdir /home/ops/.docker; echo '{"currentContext": "far"}' >/home/ops/.docker/config.json`)
	s.shows("ops", "", "docker logs a", inside)
	s.Must(t, "rm -r /home/ops/.docker; chown ops /usr/local/bin/docker")
	s.shows("ops", "", "docker ps", inside)
}

func TestATimeoutSparesAPackageManager(t *testing.T) {
	s := newWatchedServer(t)
	s.Must(t, `mkdir -p /srv/pkg/DEBIAN; cd /srv/pkg; mkfifo /srv/go
		printf '%s\n' 'Package: lab' 'Version: 1' 'Architecture: all' 'Maintainer: Lab <lab@example.com>' \
			'Description: lab' >DEBIAN/control
		printf '#!/bin/sh\nread line </srv/go\n' >DEBIAN/postinst; chmod +x DEBIAN/postinst; dpkg-deb -b . /srv/lab.deb
		echo 'sudo dpkg -i /srv/lab.deb' >/home/ops/install.sh`)
	// The installation can finish only when the model has been told, and the model does not wait for it.
	told, _ := s.run("ops", "--auto --permission 'bash:sudo *:allow'",
		fakemodel.BashWith("sleep infinity # apt-get install", `"timeout": 100`),
		fakemodel.BashWith("sh install.sh", `"timeout": 3000`),
		fakemodel.All(fakemodel.Do(func() { s.Must(t, "timeout 60 sh -c 'echo >/srv/go'") }), fakemodel.Bash("true")))
	testkit.Contains(t, told[0], "was stopped after")
	testkit.Contains(t, told[1], "as job 1", "work of dpkg half done")
	testkit.Contains(t, s.Must(t, "dpkg -s lab"), "install ok installed")

	// Now it can finish only once the model has had its last word.
	s.Must(t, "dpkg -P lab")
	term := s.attend("ops", "ambit run --auto --permission 'bash:sudo *:allow' go",
		fakemodel.BashWith("sh install.sh", `"timeout": 3000`))
	term.Expect("Waiting for dpkg to finish")
	s.Must(t, "timeout 60 sh -c 'echo >/srv/go'")
	if code := term.Wait(); code != 0 {
		t.Errorf("exit code %d:\n%s", code, term.Output())
	}
	testkit.Contains(t, s.Must(t, "dpkg -s lab"), "install ok installed")
}

func TestAFailedUnitIsDiagnosedOnce(t *testing.T) {
	s := newWatchedServer(t)
	unit, err := os.ReadFile("../../packaging/systemd/ambit-diagnose@.service")
	testkit.Must(t, err)
	chat := fakediscord.New(t, fakediscord.Options{})
	s.forward("127.0.0.1:7101", chat.URL)
	api, err := url.Parse(chat.URL)
	testkit.Must(t, err)
	s.Must(t, `cd /etc/systemd/system; echo "$UNIT" >ambit-diagnose@.service; ln -sf /usr/local/bin/ambit /usr/bin/ambit
		printf '[Unit]\nOnFailure=ambit-diagnose@%%n.service\n[Service]\nType=oneshot\nExecStart=/bin/ls /no-pears\n' |
			tee 'web@.service' >mailer.service
		mkdir -p ~/.config/ambit; systemctl daemon-reload
		echo '{"permission": {"*": "allow", "bash": {"*": "allow", "systemctl *": "allow"}}}' \
			>~/.config/ambit/ambit.json`,
		"UNIT="+string(unit))
	fail := func(name string) string {
		return s.Must(t, `for _ in 1 2 3; do
				systemctl start "$NAME" || true
				while systemctl list-jobs | grep -q diagnose; do sleep 0.1; done
			done
			journalctl --sync; journalctl -t ambit-diagnose`, "NAME="+name)
	}

	s.model.Add(fakemodel.Bash("journalctl -u 'web@*'"), fakemodel.Bash("systemctl stop shop; touch /srv/made"),
		fakemodel.Bash("pkill perl"), fakemodel.Say("It lacks its pears."))
	testkit.Contains(t, fail(`web@a\x20b`), "It lacks its pears.")
	requests := s.model.Requests()
	if len(requests) != 4 {
		t.Fatalf("three failures led to %d requests, want the 4 of one run", len(requests))
	}
	testkit.Contains(t, requests[0].Texts("user")[0], `web@a\x20b.service`)
	testkit.Contains(t, requests[3].Texts("tool")[0], "/no-pears")
	s.Must(t, "systemctl is-active shop; test ! -e /srv/made")

	s.Must(t, `echo "$CONFIG" >~/.config/ambit/ambit.json; systemctl set-environment "AMBIT_DISCORD_TOKEN=$TOKEN"`,
		"TOKEN="+chat.Token, `CONFIG={"discord": {"api_url": "http://127.0.0.1:7101`+api.Path+`", "channels": {"`+
			string(chat.Channel)+`": "/srv"}}}`)
	s.model.Add(fakemodel.Say("The mailer lacks pears too."))
	journal := fail("mailer")
	posted := chat.Messages(chat.Channel)
	if len(posted) != 1 {
		t.Fatalf("%d messages were posted, want 1\n%s", len(posted), journal)
	}
	testkit.Contains(t, posted[0].Text(), "`mailer.service` has failed", "The mailer lacks pears too.")
}
