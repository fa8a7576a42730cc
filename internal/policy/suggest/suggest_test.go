package suggest

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/record/audit"
)

// In a history, a line is a call: yes, no, auto or guarded, then a permission and a resource. A "+" makes it an effect
// of the call before.
func TestRules(t *testing.T) {
	const pushes = "yes bash git push origin a\nyes bash git push origin b\nyes bash git push origin c\n"
	const exactPushes = "bash git push origin a 1, bash git push origin b 1, bash git push origin c 1"
	const edits = "yes edit /srv/conf/a\nyes edit /srv/conf/b\nyes edit /srv/conf/c\n"
	const exactEdits = "edit /srv/conf/a 1, edit /srv/conf/b 1, edit /srv/conf/c 1"
	for _, c := range []struct{ name, rules, history, want string }{
		{"counted", "", "yes bash make\nyes bash ls /x\nyes bash make\nauto bash id", "bash make 2, bash ls /x 1"},
		{"tails", "", pushes, "bash git push origin * 3"},
		{"tails under their own ask", "bash:git push *:ask", pushes, "bash git push origin * 3"},
		{
			"no subcommand", "", "yes bash rm -f a\nyes bash rm -f b\nyes bash rm -f c",
			"bash rm -f a 1, bash rm -f b 1, bash rm -f c 1",
		},
		{"a refused tail", "", pushes + "no bash git push origin main", exactPushes},
		{"a refused bare command", "", pushes + "no bash git push origin", exactPushes},
		{"a refused unknown tail", "", pushes + "no bash git push …", exactPushes},
		{"a denied tail", "bash:git push * --force:deny", pushes, exactPushes},
		{"a tail that asks apart", "bash:git push origin main:ask", pushes, exactPushes},
		{"denied all round", "bash:deny|bash:git push origin ?:ask", pushes, exactPushes},
		{"refused once", "", "no bash make\nyes bash make", ""},
		{"an effect refused", "", "yes bash make\n+no network example.org:443", ""},
		{"an effect guarded", "", "yes bash make\n+guarded edit /etc/sudoers", ""},
		{"a way out", "", "yes bash sudo id\nyes bash docker ps\nyes edit /etc/sudoers", ""},
		{"decided since", "bash:make:allow|bash:ls *:deny", "yes bash make\nyes bash ls /x", ""},
		{"not a pattern", "", "yes bash rm *\nyes bash cat …\nyes bash echo {file:/etc/shadow}", ""},
		{"folder", "", edits, "edit /srv/conf/* 3"},
		{"a refused read in the folder", "", edits + "no external_directory /srv/conf/keys/k", exactEdits},
		{"a deny in the folder", "edit:*.pem:deny", edits, exactEdits},
		{"a deny beneath the folder", "external_directory:/srv/conf/keys:deny", edits, exactEdits},
		{"a deny elsewhere", "edit:/srv/other/*:deny", edits, "edit /srv/conf/* 3"},
		{"outside by the user's rule", "external_directory:ask", "yes read /srv/a", "external_directory /srv/a 1"},
		{"host", "", "yes network example.org:443", "network example.org:443 1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			home := t.TempDir()
			getenv := func(name string) string { return map[string]string{"HOME": home}[name] }
			cfg, err := config.Load(config.Options{Dir: t.TempDir(), Getenv: getenv})
			if err != nil {
				t.Fatal(err)
			}
			rules, err := host.NewRules(cfg, getenv, strings.FieldsFunc(c.rules, func(r rune) bool { return r == '|' }))
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, r := range history(c.history).Rules(rules.Policy("")) {
				got = append(got, fmt.Sprint(r.Permission, " ", r.Pattern, " ", r.Count))
			}
			if got := strings.Join(got, ", "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func history(lines string) *History {
	var h History
	for line := range strings.Lines(lines) {
		line, effect := strings.CutPrefix(strings.TrimSpace(line), "+")
		if !effect {
			h.Add(audit.Record{Entry: audit.Entry{Proposal: &audit.Proposal{}}})
		}
		words := strings.SplitN(line, " ", 3)
		d := &audit.Decision{
			Allowed: words[0] != "no", By: audit.ByPerson,
			Verdicts: []audit.Verdict{{Permission: words[1], Resource: words[2], Action: "ask"}},
		}
		switch words[0] {
		case "auto":
			d.By = audit.ByAuto
		case "guarded":
			d.Verdicts[0].Guard = "guarded"
		}
		h.Add(audit.Record{Entry: audit.Entry{Decision: d}})
	}
	return &h
}
