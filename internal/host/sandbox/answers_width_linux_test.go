package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/host/gate"
	"ambit/internal/policy"
	"ambit/internal/session/question"
)

func TestAlwaysReachesNoOtherVerb(t *testing.T) {
	for _, rules := range []string{"", "bash|*|ask"} {
		for _, c := range []struct {
			first, second string
			similar       bool
		}{
			{"sh client status", "sh client status -v", true},
			{"sh client a.txt", "sh client b.txt", true},
			{"sh client status", "sh client stop", false},
			{"sh client", "sh client stop", false},
			{"sh client --status", "sh client --stop", false},
			{"./client db check", "./client db drop", false},
			{"./client db", "./client db drop", false},
			{"find $OUT/a -fprint $OUT/a/list", "find $OUT/a -name f -delete", false},
			{"sed -n 1p $OUT/a/f", "sed -i d $OUT/a/f", false},
		} {
			d := newDesk(t, rules, inTurn(gate.Always, gate.Always))
			d.write("client", "#!/bin/sh\ntouch db\n")
			_, first := d.line(c.first)
			if _, second := d.line(c.second); len(first) == 0 || c.similar != (len(second) == 0) {
				t.Errorf("under %q, after %q (%d questions), %q asked %d",
					rules, c.first, len(first), c.second, len(second))
			}
		}
	}
}

func TestAlwaysOnKillReachesNoOtherProgram(t *testing.T) {
	for _, rules := range []string{"", "bash|*|ask"} {
		d := newDesk(t, rules, inTurn(gate.Always))
		for i, victim := range []string{"sleep 600", "tail -f /dev/null"} {
			pid, terminated := orphan(victim)
			output, asked := d.line(fmt.Sprint("kill ", pid))
			if terminated() != (i == 0) || len(asked) != 1 || strings.Contains(row(asked[0], "always"), "the same") {
				t.Errorf("under %q, for %s: asked %v, and %s", rules, victim, asked, output)
			}
		}
	}
}

// Sessions of earlier releases hold bare patterns, which were granted for one verb or one kind.
func TestAStoredPatternLiftsNoMoreThanAlwaysWouldNow(t *testing.T) {
	d := newDesk(t, "bash|*|ask; bash|./client *|ask", always(gate.Deny))
	d.gate = gate.New(gate.Options{Log: noLog{}, Asker: d.person, Grants: []policy.Grant{
		{Permission: "bash", Prefix: "./client ", Open: true}, {Permission: "bash", Prefix: "cat ", Open: true},
	}})
	d.write("client", "#!/bin/sh\n")
	for line, want := range map[string]int{
		"./client flush": 1, "cat </dev/null >$OUT/a/f": 1, "cat </dev/null >x": 1, "cat client": 0,
	} {
		if _, asked := d.line(line); len(asked) != want {
			t.Errorf("%s asked %d times", line, len(asked))
		}
	}
}

func TestLoopsAndWildcardsAskOnceForEachKind(t *testing.T) {
	for _, rules := range []string{"", "bash|*|ask"} {
		for _, line := range []string{
			"sed -i s/old/new/ $OUT/*/f", `for f in $OUT/*/f; do rm "$f"; done`, `for f in $OUT/*/f; do cat "$f"; done`,
			"find $OUT -name f | xargs rm", "rm $(find $OUT -name g)",
		} {
			d := newDesk(t, rules, always(gate.Once))
			output, asked := d.line("set -e; " + line + "; echo finished")
			if len(asked) != 1 || !strings.HasSuffix(output, "finished\n") {
				t.Errorf("%s, under %q: %d questions, and %s", line, rules, len(asked), output)
			}
		}
	}
}

func TestYesToACommandCoversReadingTheProjectUnlessARuleNamesReading(t *testing.T) {
	for rules, want := range map[string]int{"*|*|ask": 1, "bash|*|ask; read|*|ask": 2} {
		d := newDesk(t, rules, always(gate.Once))
		d.write("s.sh", "cat notes/a >copy")
		d.write("notes/a", "")
		if _, asked := d.line("sh s.sh"); len(asked) != want {
			t.Errorf("under %q: asked %v", rules, asked)
		}
	}
}

func TestRowsSayAllAndNoMore(t *testing.T) {
	for _, c := range []struct{ rules, line, yes, always string }{
		{"bash|*|ask", "cd $OUT && ls", "this command, with reading in $OUT", "only running `ls *`"},
		{"bash|*|ask", "find $OUT -name f", "this command, with reading in $OUT", "the same for `find *`"},
		{"", "sed -n 1p $OUT/a/f", "reading in $OUT/a", "the same for `sed *`"},
		{"", "sh s.sh", "reading in $OUT/a", "the same for `sh s.sh *`"},
		{
			"bash|*|ask", "curl -s http://localhost:1/",
			"this command, with changes in ~/project; its connections, out and in",
			"for `curl *`, changes in ~/project; connections to localhost:1",
		},
		{
			"", "touch $OUT/a/f $OUT/b/f $OUT/c/f $OUT/c/g link/f",
			"changes in $OUT/a, to $OUT/b/f, to $OUT/c/f, to ~/backups/f and 1 more that the line names",
			"the same for `touch *`",
		},
	} {
		d := newDesk(t, c.rules, always(gate.Deny))
		d.prepare("ln -s ~/backups link; echo 'cat $OUT/a/f' >s.sh")
		_, asked := d.line(c.line)
		if len(asked) == 0 {
			t.Fatalf("%s asked nothing", c.line)
		}
		for label, want := range map[string]string{"yes": c.yes, "always": c.always + ", for this session"} {
			if text := strings.ReplaceAll(row(asked[0], label), d.out, "$OUT"); text != want {
				t.Errorf("%s: %s is %q, want %q", c.line, label, text, want)
			}
		}
	}
}

func longLine(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "./p%d x h%[1]d:1 >/no/%[1]d;", i)
	}
	return b.String()
}

func TestALongLineHasFewRows(t *testing.T) {
	for _, n := range []int{20, 500} {
		_, asked := newDesk(t, "bash|*|ask", always(gate.Deny)).line(longLine(n))
		if text := fmt.Sprint(question.ForApproval(asked[0]).Rows); len(text) > 600 {
			t.Errorf("%d commands have the rows %s", n, text)
		}
	}
}
