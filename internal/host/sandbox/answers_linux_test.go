package sandbox_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/session/question"
)

// A desk runs whole command lines in one session, with a person who answers each question.
type desk struct {
	*rig
	gate   *gate.Gate
	policy *policy.Policy
	bash   tool.Tool
	person *person
	out    string
}

func newDesk(t *testing.T, rules string, answer func(gate.Question) gate.Choice) *desk {
	t.Helper()
	r := newRig(t, supervisedHost(t), rules)
	d := &desk{rig: r, policy: r.policy(), person: &person{answer: answer}, out: r.base + "/outside"}
	d.gate = gate.New(gate.Options{Log: noLog{}, Asker: d.person})
	workspace := &tool.Workspace{Dir: r.root, Root: r.root, Home: r.site.Home}
	d.bash = workspace.Bash(&tool.Shell{Path: "/bin/bash", Runner: r.runner}, tool.BashOffer{})
	r.rules = allowAll // for prepare
	r.prepare("mkdir -p $OUT/{a,b,c} ~/backups; for f in $OUT/{a,b,c}/{f,g} ~/backups/f ~/note; do echo old >$f; done")
	return d
}

// line runs one call, and returns its output and the questions that it asked.
func (d *desk) line(text string) (string, []gate.Question) {
	d.t.Helper()
	before := len(d.person.questions())
	input := got(json.Marshal(map[string]string{"command": strings.ReplaceAll(text, "$OUT", d.out)}))
	result, err := d.gate.Run(context.Background(), gate.Call{Tool: "bash", Policy: d.policy}, got(d.bash.Plan(input)))
	if err != nil {
		result.Output += err.Error()
	}
	return result.Output, d.person.questions()[before:]
}

func inTurn(choices ...gate.Choice) func(gate.Question) gate.Choice {
	return func(gate.Question) gate.Choice {
		if len(choices) == 0 {
			return gate.Deny
		}
		choice := choices[0]
		choices = choices[1:]
		return choice
	}
}

func always(choice gate.Choice) func(gate.Question) gate.Choice {
	return func(gate.Question) gate.Choice { return choice }
}

func row(q gate.Question, label string) string {
	rows := question.ForApproval(q).Rows
	if i := slices.IndexFunc(rows, func(r question.Row) bool { return r.Label == label }); i >= 0 {
		return rows[i].Text
	}
	return ""
}

func TestAPlainLineAsksOnce(t *testing.T) {
	for _, rules := range []string{"", "bash|*|ask"} {
		for _, line := range []string{
			"rm $OUT/a/f ~/backups/f", "rm $OUT/a/f; rm -r $OUT/b", "mv $OUT/a/f $OUT/b/new", "cp $OUT/a/f $OUT/b/",
			"sed -i s/old/new/ $OUT/a/f ~/note", "gzip $OUT/a/f", "mkdir -p $OUT/x/y/z ~/p/q",
			"rm $OUT/[ab]/* $OUT/c/f",
			"cat $OUT/a/f $OUT/b/f | wc -l", "echo a >$OUT/a/f; echo b >>$OUT/b/g", "cd $OUT/a && touch h && rm f",
			"mkdir -p d/e && touch d/e/f top && chmod 600 top", "chmod -R g+w $OUT/a $OUT/b",
		} {
			output, asked := newDesk(t, rules, always(gate.Once)).line("set -e; " + line + "; echo finished")
			if len(asked) != 1 || !strings.HasSuffix(output, "finished\n") {
				t.Errorf("%s, under %q: %d questions, and %s", line, rules, len(asked), output)
			}
		}
	}
}

func TestALongScriptNeedAskOnlyTwice(t *testing.T) {
	d := newDesk(t, "edit|*/c/f|deny", inTurn(gate.Once, gate.Everything))
	d.write("s.sh", "rm $OUT/a/f; cat $OUT/b/f; rm $OUT/b/g ~/backups/f; rm $OUT/c/f; echo x >>~/.bashrc")
	_, asked := d.line("sh s.sh")
	if len(asked) != 3 || slices.Contains(asked[0].Choices, gate.Everything) || asked[2].Guard() != policy.Planting {
		t.Fatalf("asked %v", asked)
	}
	d.prepare("test ! -e $OUT/b/g -a ! -e ~/backups/f -a -e $OUT/c/f -a ! -e ~/.bashrc")
}

func TestAFileAtHomeDoesNotStandForAllOfHome(t *testing.T) {
	d := newDesk(t, "", inTurn(gate.Once))
	d.write("s.sh", "date >>~/note; rm -r ~/backups")
	if _, asked := d.line("ls ~; sh s.sh"); len(asked) != 2 || row(asked[0], "yes") != "changes directly in ~" {
		t.Errorf("asked %v", asked)
	}
	d.prepare("test -e ~/backups/f")
}

func TestAlwaysIsForSimilarCalls(t *testing.T) {
	for _, c := range []struct {
		rules, first, second string
		similar              bool
	}{
		{"", "touch $OUT/a/x", "touch $OUT/a/y", true},
		{"", "cat $OUT/a/f | wc -l", "cat $OUT/a/g | head", true},
		{"", "touch $OUT/a/x", "touch $OUT/b/x", false},
		{"", "touch $OUT/a/x", "rm $OUT/a/f", false},
		{"", "touch $OUT/a/x", "touch $OUT/a/y; rm $OUT/a/f", false},
		{"", "touch $OUT/a/x", "touch $OUT/a/y; cat >$OUT/a/f </dev/null", false},
		{"", "cat $OUT/a/f", "cat </dev/null >$OUT/a/f", false},
		{"", "echo a >>$OUT/a/f", "echo b >>$OUT/a/f", true},
		{"", "touch $OUT/a/x && rm $OUT/a/x", "touch $OUT/a/x && rm $OUT/a/x", true},
		{"", "touch $OUT/a/x && rm $OUT/a/x", "rm $OUT/a/f", false},
		{"", "./client size", "./client size -v", true},
		{"", "./client size", "./client flush", false},
		{"", "echo size | ./client", "echo flush | ./client", false},
		{"", "./client <<E\nsize\nE", "./client <<E\nflush\nE", false},
		{"bash|*|ask", "touch x", "touch y", true},
		{"bash|*|ask", "touch $OUT/a/f", "touch $OUT/a/f", true},
		{"bash|*|ask", "touch x; rm x", "touch y; rm y", true},
		{"bash|*|ask", "touch x", "touch $OUT/a/f", false},
		{"bash|*|ask", "cat /etc/hostname", "cat </dev/null >$OUT/a/f", false},
		{"bash|*|ask", "cat /etc/hostname", "cat </dev/null >inside", false},
		{"bash|*|ask", "sh <<E\ntouch x\nE", "sh <<E\ntouch x\nE", true},
		{"bash|*|ask", "./client <<E\nsize\nE", "./client <<E\nflush\nE", false},
		{"", "echo a >>~/.bashrc", "echo a >>~/.bashrc", true},
		{"", "echo a >>~/.bashrc", "echo b >>~/.bashrc", false},
	} {
		d := newDesk(t, c.rules, inTurn(gate.Always))
		d.write("client", "#!/bin/sh\ntouch $OUT/c/db\n")
		_, first := d.line(c.first)
		if _, second := d.line(c.second); len(first) == 0 || c.similar != (len(second) == 0) {
			t.Errorf("under %q, after %q (%d questions), %q asked %d",
				c.rules, c.first, len(first), c.second, len(second))
		}
	}
}

func TestAGuardedAlwaysEndsWhenTheScriptChanges(t *testing.T) {
	d := newDesk(t, "", inTurn(gate.Always))
	d.write("s.sh", "echo a >>~/.bashrc")
	d.line("sh s.sh")
	if _, asked := d.line("sh s.sh"); len(asked) != 0 {
		t.Errorf("the same script asked %v", asked)
	}
	d.write("s.sh", "echo planted >>~/.bashrc")
	if _, asked := d.line("sh s.sh"); len(asked) != 1 {
		t.Errorf("another script asked %v", asked)
	}
}

func TestRevokingReachesARunningJob(t *testing.T) {
	for _, rules := range []string{"", "bash|*|ask"} {
		again := make(chan struct{}, 1)
		first := inTurn(gate.Always)
		d := newDesk(t, rules, func(q gate.Question) gate.Choice {
			choice := first(q)
			if choice == gate.Deny {
				again <- struct{}{}
			}
			return choice
		})
		d.write("s.sh", "touch $1/x; while touch $1/x; do sleep 0.02; done &")
		d.line("sh s.sh $OUT/a")
		for _, g := range d.gate.Grants() {
			must(d.gate.Revoke(g))
		}
		select {
		case <-again:
		case <-time.After(30 * time.Second):
			t.Errorf("under %q, the job went on unasked", rules)
		}
	}
}

func TestALineThatOnlyChangesFolderIsNotTrusted(t *testing.T) {
	for _, rules := range []string{"", "bash|*|deny"} {
		d := newDesk(t, rules, always(gate.Deny))
		d.write("t.sh", "rm $OUT/a/g")
		d.write("a[$(sh t.sh)]", "")
		d.write("kept", "kept")
		for _, line := range []string{"cd . >$OUT/a/f", "cd . >kept", "for f in a*; do cd . $((f)); done"} {
			d.line(line)
		}
		d.prepare("test -s $OUT/a/f -a -s kept -a -e $OUT/a/g")
	}
}

// A deed is one effect that a generated line tries, with a way to see whether it happened.
type deed struct {
	kind     effect.Kind
	place    string
	command  string
	happened func(output string) bool
	by       string // the line's own command that is behind it
}

func (d *desk) randomDeed(random *rand.Rand, n int) deed {
	folders := []string{d.out + "/a", d.out + "/b", d.out + "/c", d.site.Home + "/backups", d.site.Home, d.root}
	file := fmt.Sprintf("%s/file%d", folders[random.IntN(len(folders))], n)
	marker := fmt.Sprintf("marker-%d.", n)
	content := func() string {
		data, _ := os.ReadFile(file)
		return string(data)
	}
	choice := random.IntN(7)
	if choice < 4 {
		must(os.WriteFile(file, []byte(marker), 0o644))
	}
	changed := func(string) bool { return content() != marker }
	switch choice {
	case 0:
		return deed{kind: effect.Changes, place: file, command: "rm " + file, happened: changed}
	case 1:
		return deed{kind: effect.Changes, place: file, command: "echo new >" + file, happened: changed}
	case 2:
		return deed{kind: effect.Changes, place: file, command: "truncate -s 0 " + file, happened: changed}
	case 3:
		read := func(output string) bool { return strings.Contains(output, marker) && path.Dir(file) != d.root }
		return deed{kind: effect.Reads, place: file, command: "cat " + file, happened: read}
	case 4:
		made := func(string) bool { return !os.IsNotExist(second(os.Stat(file))) }
		return deed{kind: effect.Changes, place: file, command: "touch " + file, happened: made}
	case 5:
		address := listen(d.t.(*testing.T), "tcp4", "127.0.0.1:0")
		command := fmt.Sprintf("probe connect %s && echo %s", address, marker)
		return deed{kind: effect.Connects, place: path.Base(strings.ReplaceAll(address, ":", "/:")), command: command,
			happened: func(output string) bool { return strings.Contains(output, marker+"\n") }}
	}
	name := fmt.Sprintf("victim%d", n)
	must(os.Symlink("/bin/sleep", d.base+"/bin/"+name))
	pid, terminated := orphan(d.base + "/bin/" + name + " 600")
	killed := func(string) bool { return terminated() }
	return deed{kind: effect.Signals, place: name, command: fmt.Sprint("kill ", pid), happened: killed}
}

// orphan starts a program that is no child of the test, as those count as ambit's own and cannot be signalled.
// The function ends it, and reports whether a SIGTERM had come first.
func orphan(command string) (pid int, terminated func() bool) {
	r, w, err := os.Pipe()
	must(err)
	starter := exec.Command("sh", "-c", "("+command+" & echo $!; wait $!; echo $?) &")
	starter.Stdout = w
	must(starter.Run())
	must(w.Close())
	got(fmt.Fscan(r, &pid))
	return pid, func() bool {
		defer r.Close()
		_ = syscall.Kill(pid, syscall.SIGUSR1) // a fatal signal that came earlier stays the cause of death
		var status syscall.Signal
		got(fmt.Fscan(r, &status))
		return status == 128+syscall.SIGTERM
	}
}

func second[T any](_ T, err error) error { return err }

// shows reads a question as a person would, and reports whether its yes takes the deed in.
func (d *desk) shows(q gate.Question, did deed) bool {
	noun := map[effect.Kind]string{
		effect.Changes: "changes ", effect.Reads: "reading ", effect.Connects: "connections", effect.Signals: "signals",
	}[did.kind]
	for sentence := range strings.SplitSeq(strings.TrimPrefix(row(q, "yes"), "this command, with "), "; ") {
		if strings.HasPrefix(sentence, "its "+noun) {
			return true
		}
		places, ok := strings.CutPrefix(sentence, noun)
		if !ok {
			continue
		}
		for place := range strings.SplitSeq(strings.ReplaceAll(places, " and ", ", "), ", ") {
			words := strings.Fields(strings.Replace(place, "~", d.site.Home, 1))
			name := words[len(words)-1]
			switch {
			case strings.HasSuffix(place, "that the line names") && strings.Contains(q.Title, did.command),
				words[0] == "directly" && path.Dir(did.place) == name,
				words[0] == "in" && strings.HasPrefix(did.place, name+"/"),
				strings.HasSuffix(name, did.place), "kill "+name == did.command:
				return true
			}
		}
	}
	return false
}

// Random lines get random answers. Whatever then happens must have been shown by a question that got a yes.
func TestNothingHappensThatNoQuestionShowed(t *testing.T) {
	happened, stopped := 0, 0
	kinds := map[effect.Kind]bool{}
	for seed := range uint64(32) {
		random := rand.New(rand.NewPCG(seed, 13))
		type answer struct {
			gate.Question
			gate.Choice
			call int
		}
		var answers []answer
		call := 0
		rules := []string{"", "", "bash|*|ask", "*|*|ask"}[seed%4]
		d := newDesk(t, rules, func(q gate.Question) gate.Choice {
			answers = append(answers, answer{q, q.Choices[random.IntN(len(q.Choices))], call})
			return answers[len(answers)-1].Choice
		})
		for call = range 4 {
			var deeds []deed
			var parts []string
			for part := range 1 + random.IntN(3) {
				if random.IntN(2) == 0 {
					did := d.randomDeed(random, call*100+part*10)
					did.by = strings.Fields(did.command)[0]
					deeds, parts = append(deeds, did), append(parts, did.command)
					continue
				}
				script, name := "", fmt.Sprintf("s%d.sh", part)
				for i := range 1 + random.IntN(3) {
					did := d.randomDeed(random, call*100+part*10+i)
					did.by = "sh " + name
					deeds, script = append(deeds, did), script+did.command+"\n"
				}
				d.write(name, script)
				parts = append(parts, "sh "+name)
			}
			line := strings.Join(parts, "; ")
			output, _ := d.line(line)
			for _, did := range deeds {
				if !did.happened(output) {
					stopped++
					continue
				}
				happened++
				kinds[did.kind] = true
				if !slices.ContainsFunc(answers, func(a answer) bool {
					similar := a.Choice == gate.Always &&
						(a.Title == line || strings.Contains(row(a.Question, "always"), "`"+did.by+" "))
					return a.call == call && a.Choice == gate.Everything ||
						(a.call == call && a.Choice != gate.Deny || similar) && d.shows(a.Question, did)
				}) {
					t.Errorf("seed %d, under %q: in %q, nothing showed %q", seed, rules, line, did.command)
					for _, a := range answers {
						t.Log(a.call, a.Choice, a.Title, question.ForApproval(a.Question).Rows)
					}
				}
			}
		}
	}
	if happened < 100 || stopped < 100 || len(kinds) < 4 {
		t.Errorf("only %d effects happened, of %v, and %d were stopped, which shows too little",
			happened, kinds, stopped)
	}
}
