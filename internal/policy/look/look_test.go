package look

import (
	"strings"
	"testing"
)

// words splits a line at its spaces. A "~" stands for a space within a word.
func words(line string) []string {
	fields := strings.Fields(line)
	for i := range fields {
		fields[i] = strings.ReplaceAll(fields[i], "~", " ")
	}
	return fields
}

func TestLooks(t *testing.T) {
	for line := range strings.SplitSeq(`systemctl; systemctl --failed --no-pager; systemctl -l status -n20 a b
		systemctl show -P MainPID a; systemctl --user list-timers --all; systemctl status -- restart; systemctl cat a
		journalctl -xeu a -b -1; journalctl --since -1h -n 5 -o cat; journalctl --disk-usage; timedatectl; hostnamectl
		lsof; lsof -a +L1 /srv; lsof -nP -iTCP -sTCP:LISTEN; lsof -i :80; lsof -ti@127.0.0.1:80; lsof -p 1,2
		fuser -vm /srv; fuser -n tcp 80; fuser 80/tcp; ss -ltnp sport~=~:80; ss -t state established dst 10.0.0.0/8
		ss dst [::1]:22; netstat -tulpn; crontab -l; sudo -n crontab -u pat -l; sudo /usr/bin/ss -p
		iptables -t nat -nvL INPUT; iptables -S; iptables-save; nft list ruleset; ufw status verbose
		firewall-cmd --list-all; docker ps -a --format {{.Names}}; docker logs --tail 5 -f a; docker container ls
		ls -la /proc/1/fd /proc/self/fd; readlink /proc/1/fd/3; find /proc/1/fd -lname *deleted* -ls`, ";") {
		for line := range strings.Lines(line) {
			if _, ok := Parse(words(line)); !ok {
				t.Errorf("%q is not taken for a look", line)
			}
		}
	}
}

func TestWhatOnlyResemblesALook(t *testing.T) {
	for line := range strings.SplitSeq(`systemctl kill a; systemctl --failed restart a; systemctl -p status stop a
		systemctl status -H far; systemctl status -lHfar; systemctl cat --root=/srv a; systemctl status --ho=far
		systemctl show; systemctl --user show -p Environment; systemctl show-environment; systemctl -M box status
		journalctl --vacuum-size=1M; journalctl --rotate; journalctl --cursor-file=a; journalctl -D /srv
		timedatectl set-time 1; hostnamectl hostname a; resolvectl query a.example; systemd-analyze log-level debug
		lsof -i@a.example; lsof -i tcp@a.example; lsof -Db; lsof +m a; lsof +L 1m/srv/a; lsof -V +D /srv
		fuser -k 80/tcp; fuser -nk tcp 80; fuser --kill a; fuser 80,a.example/tcp; fuser -HUP a
		ss -K; ss -tK; ss --ki; ss -D a; ss -F a; ss -N a; ss -r; ss dst a.example; ss dst 1.2.3.4.5; ss dst a:80
		crontab; crontab a; crontab -lr; crontab -e; crontab -l -u ../a; iptables -F; iptables -L -Z
		iptables -L --modprobe=a; iptables -Lt -F; iptables-save -f a; nft flush ruleset; nft -f a list ruleset
		ufw disable; firewall-cmd --list-all --reload; docker -H far ps; docker ps -H far; docker rm a
		docker inspect a; docker container rm a; docker container/ls; sudo -u pat ss; sudo -E ss; sudo A=1 ss
		sudo /srv/ss; sudo sudo ss; sudo; ls /proc/1/fd/3; ls -l /proc/1/fd/3/; ls -lL /proc/1/fd; ls -lR /proc/1
		ls -l /proc/1/root/srv; ls -l; ls -l /proc/self/fd; ls -l /proc/1/fd /srv; find /proc/1/fd -delete
		find -L /proc/1/fd -ls; find /proc/1/fd -follow; find /proc/1/fd -fprint a; cat /proc/1/fd/3`, ";") {
		for line := range strings.Lines(line) {
			if _, ok := Parse(words(line)); ok {
				t.Errorf("%q is taken for a look", line)
			}
		}
	}
	for _, joined := range []string{"ruleset; flush ruleset", "ruleset\nflush ruleset"} {
		if _, ok := Parse([]string{"nft", "list", joined}); ok {
			t.Errorf("nft list %q is taken for a look", joined)
		}
	}
}

func TestALookResolvesNoAddress(t *testing.T) {
	for line, want := range map[string]string{
		"lsof -i": "-n", "lsof -Pni": "", "lsof -cnginx": "-n", "lsof -- -n": "-n",
		"iptables -L": "-n", "iptables -nL": "", "netstat -tp": "--numeric-hosts",
	} {
		if l, _ := Parse(words(line)); l.Numeric != want {
			t.Errorf("%s gets %q, want %q", line, l.Numeric, want)
		}
	}
}
