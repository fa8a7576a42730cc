package policy

import (
	"io/fs"
	"path"
	"strings"
	"testing"

	"ambit/internal/policy/effect"
)

func TestSecretsByName(t *testing.T) {
	links := map[string]string{"/h/.pgpass": "/h/dotfiles/pgpass", "/h/.ssh": "/keys", "/h/.histfile": "/dev/null"}
	p := New(over(testSite()), func(name string) string {
		if target, ok := links[name]; ok {
			return target
		}
		return path.Clean(name)
	})
	for want, names := range map[string]string{
		"ask!": `/h/.ssh/work /h/.ssh/host.example /h/.ssh.old/work /h/.ssh-2026/work /h/p/id_rsa.bak /h/p/.id_rsa.swp
			/h/.pgpass~ /h/.pgpass.~2~ /h/#.netrc# /h/.my.cnf.before-upgrade /h/.aws.bak/credentials /h/.npmrc.orig
			/h/.aws/.credentials.swp /h/.config/git/credentials /h/.bash_history /h/.bash_history-0412.tmp /h/.zhistory
			/root/.mysql_history.gz /h/.local/share/fish/fish_history /etc/shadow- /etc/ssh/ssh_host_rsa_key
			/run/secrets/db /proc/7/environ /proc/7/task/8/mem /h/dotfiles/pgpass /keys/work`,
		"ask": `/h/p/.env /h/p/.env~ /h/p/#prod.env# /h/p/.env-old /h/p/.env_2026 /h/p/.env.swp`,
		"allow": `/h/.ssh/id_rsa.pub /h/.ssh/config /h/.ssh/known_hosts.old /keys/config /etc/ssh/ssh_host_rsa_key.pub
			/h/p/.env.example /h/p/.env-sample /h/p/.envrc /h/p/.pgpass.example /h/p/.azure-pipelines/ci.yml /h/p/.npmrc
			/h/p/history.go /h/p/.history/a.go /h/p/etc/shadow /h/p/credentials /h/go/pkg/mod/x/testdata/id_rsa
			/proc/7/status /proc/meminfo /dev/null`,
	} {
		for name := range strings.FieldsSeq(names) {
			if got := outcome(p.Decide(file(effect.Read, name, AllowedByRule))[:1]); got != want {
				t.Errorf("%s: %s, want %s", name, got, want)
			}
		}
	}
}

// modes is a disk on which every other file is 0644, and every other folder 0755.
type modes map[string]fs.FileMode

func (m modes) Stat(name string) (FileStat, bool) {
	if mode, ok := m[name]; ok {
		return FileStat{Mode: mode}, true
	}
	return FileStat{Mode: 0o755}, true
}

func (modes) Mine(name string) bool { return name == "/tmp/mine" }
func (modes) Made(string) bool      { return false }

func TestPrivateFiles(t *testing.T) {
	const shut = fs.ModeDir | 0o700
	folders := modes{
		"/h": shut, "/h/.config": shut, "/h/.config/app": shut, "/h/Documents": shut, "/home/bob": shut,
		"/srv/keys": shut, "/tmp": fs.ModeDir | fs.ModeSticky | 0o777, "/tmp/mine": shut, "/tmp/theirs": shut,
	}
	for _, c := range []struct {
		name string
		mode fs.FileMode
		want string
	}{
		{"/usr/local/etc/a", 0o640, "ask"}, {"/etc/a", 0o600, "ask"}, {"/h/.a", 0o600, "ask"}, {"/h/a", 0o600, "ask"},
		{"/srv/keys/deep/a", 0o644, "ask"}, {"/h/.config/app/a", 0o644, "ask"}, {"/tmp/theirs/a", 0o644, "ask"},
		{"/var/log/dump.sql", 0o600, "ask"},
		{"/h/p/a", 0o600, "allow"}, {"/h/.a", 0o640, "allow"}, {"/h/.config/a", 0o644, "allow"},
		{"/h/Documents/a", 0o644, "allow"}, {"/home/bob/a", 0o644, "allow"}, {"/tmp/mine/a", 0o644, "allow"},
		{"/var/log/app/current", 0o640, "allow"}, {"/var/log/secure-20260302", 0o600, "allow"},
		{"/run/log/journal/1/system.journal", 0o640, "allow"}, {"/h/.cache/pip/a", 0o600, "allow"},
		{"/h/.gitconfig", 0o600, "allow"}, {"/h/.ssh/config", 0o600, "allow"}, {"/proc/7/io", 0o400, "allow"},
		{"/h/data/output/s/1", 0o600, "allow"}, {"/h/data-worktrees/p/fix/a", 0o600, "allow"},
	} {
		folders[c.name] = c.mode
		r := file(effect.Read, c.name, AllowedByRule)
		r.Disk = folders
		if got := outcome(New(over(testSite()), nil).Decide(r)[:1]); got != c.want {
			t.Errorf("%s with mode %o: %s, want %s", c.name, c.mode, got, c.want)
		}
	}
}

func TestRulesAndAnswersOnSecrets(t *testing.T) {
	for _, c := range []struct{ rules, name, want string }{
		{"*|*|ask", "/h/.ssh/key", "ask!"},
		{"read|~/*|ask", "/h/.ssh/key", "ask!"},
		{"read|*|allow;external_directory|*|ask", "/h/.ssh/key", "ask!"},
		{"read|~/.ssh/key|allow", "/h/.ssh/key", "allow"},
		{"*|*|allow", "/h/.ssh/key", "allow"},
		{"read|*|deny", "/h/.config/git/credentials", "deny"},
		{"read|*|allow;external_directory|*|deny", "/etc/shadow", "deny"},
	} {
		p := New(over(testSite(), layer(c.rules)), nil)
		if got := outcome(p.Decide(file(effect.Read, c.name, AllowedByRule))); got != c.want {
			t.Errorf("%s under %s: %s, want %s", c.name, c.rules, got, c.want)
		}
	}
	p := New(over(testSite(), layer("read|*|ask")), nil)
	p = p.WithGrants([]Grant{{Permission: string(effect.Read), Prefix: "/h/p/", Open: true}})
	for name, want := range map[string]string{"/h/p/a": "allow", "/h/p/.netrc": "ask!"} {
		if got := outcome(p.Decide(file(effect.Read, name, NoCommand))); got != want {
			t.Errorf("%s after Always for its folder: %s, want %s", name, got, want)
		}
	}
}
