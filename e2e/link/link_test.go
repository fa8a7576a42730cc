package link

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/undo"
	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
	"ambit/internal/session/question"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fixture"
	"ambit/internal/text/hint"
)

const allowAll = `{"permission": "allow"}`

func TestCallsRunUnderTheHostsPolicyAndOnItsRecord(t *testing.T) {
	fixture.NeedSupervisor(t)
	r := newRig(t, `{"permission": {"bash": "allow", "edit": "deny"},
		"agent": {"wide": {"permission": {"edit": "allow"}}}}`, func(r *rig) { r.opts.Terms.Auto = true })
	testkit.Contains(t, r.must(r.bash("echo $((6*7)); touch made")), "42", "ambit stopped")
	allow := policy.Rule{Permission: "*", Pattern: "*", Action: policy.Allow}
	for _, g := range []host.Guest{
		{Role: host.Role{Agent: "wide"}},
		{Ceilings: []policy.Ceiling{{{Managed: true, Rules: []policy.Rule{allow}}}}},
	} {
		if result := r.callAs(t.Context(), g, "write", "filePath", "made", "content", "x"); !result.Display.Refused {
			t.Errorf("%+v was not refused: %+v", g, result)
		}
	}
	about, err := r.Describe(t.Context(), host.Guest{})
	testkit.Must(t, err)
	var names []string
	for _, tool := range about.Tools {
		names = append(names, tool.Name)
	}
	if _, err := os.Stat(r.Path("made")); err == nil || fmt.Sprint(names) != "[bash read grep glob job]" {
		t.Errorf("the file was made, or the tools are wrong: %v", names)
	}
	testkit.Contains(t, about.Briefing, "Changing files: denied")
	r.Close()
	testkit.Contains(t, r.Succeed("audit", "show", "--json").Stdout,
		"ann@laptop as ", "10.1.1.1", r.opts.Terms.Conversation, "ollama/small", "touch made")
}

func TestTheOperatorsAgentAndRulesNarrow(t *testing.T) {
	r := newRig(t, allowAll)
	deny := policy.Rule{Permission: "edit", Pattern: "*.conf", Action: policy.Deny}
	for _, g := range []host.Guest{
		{Role: host.Role{Agent: "plan"}},
		{Role: host.Role{Agent: "general", Conversation: "ses_child", Parent: &host.Role{Agent: "plan"}}},
		{Role: host.Role{Agent: "unknown-here"}, Ceilings: []policy.Ceiling{{{Rules: []policy.Rule{deny}}}}},
	} {
		if result := r.callAs(t.Context(), g, "write", "filePath", "a.conf", "content", "x"); !result.Display.Refused {
			t.Errorf("%+v was not refused: %+v", g, result)
		}
	}
	r.must(r.call("write", "filePath", "a.conf", "content", "x"))
}

func TestQuestionsNameTheHostAndAlwaysStaysThere(t *testing.T) {
	r := newRig(t, fixture.AskForBash)
	r.answers = []question.Choice{question.Always, question.Deny}
	r.must(r.bash("touch one"))
	r.must(r.bash("touch one"))
	grants, err := r.Grants(t.Context())
	if err != nil || len(grants) == 0 || len(r.asked) != 1 || r.asked[0].Title != "On web: Run this command?" {
		t.Fatalf("grants %v, %v; asked %+v", grants, err, r.asked)
	}
	for _, g := range grants {
		testkit.Must(t, r.Revoke(t.Context(), "ann", g))
	}
	if result := r.bash("touch one"); !result.Display.Refused || result.Unanswered {
		t.Errorf("the person's no gave %+v", result)
	}
	if result := r.bash("touch one"); !result.Display.Refused || !result.Unanswered {
		t.Errorf("no answer gave %+v", result)
	}
}

func TestSecretsStayOnTheHostAndPlaceholdersWork(t *testing.T) {
	const secret = "q7Zp2LmX9vRt4KwB8nYc"
	r := newRig(t, `{"permission": {"*": "allow", "edit": "ask"}}`)
	r.Write("app.conf", "DB_PASSWORD="+secret+"\nport=1\n")
	r.answers = []question.Choice{question.Once}
	r.BeginTurn("msg_1")
	live := r.bash("head -c 20 app.conf; sleep 0.15; tail -c +21 app.conf; sleep 0.3")
	line := regexp.MustCompile(`DB_PASSWORD=\[REDACTED:.*\]`).FindString(r.must(r.call("read", "filePath", "app.conf")))
	edit := r.call("edit", "filePath", "app.conf", "oldString", line+"\nport=1", "newString", "port=2\n"+line)
	r.must(edit)
	r.EndTurn()
	changes, err := r.Diff(t.Context(), host.Guest{}, "ann")
	testkit.Must(t, err)
	testkit.Contains(t, changes.Diff, "+port=2")
	testkit.Contains(t, r.shown.String(), "port=1")
	if all := fmt.Sprint(live, edit, r.asked, changes, r.shown.String()); strings.Contains(all, secret[:8]) {
		t.Errorf("the secret left the host: %s", all)
	}
	if got := r.Read("app.conf"); got != "port=2\nDB_PASSWORD="+secret+"\n" {
		t.Errorf("the file holds %q", got)
	}
}

func TestUndoOutlastsTheLinkAndLongOutputDoesNot(t *testing.T) {
	r := newRig(t, allowAll)
	r.Write("a.txt", "old\n")
	r.BeginTurn("msg_1")
	r.must(r.call("edit", "filePath", "a.txt", "oldString", "old", "newString", "new"))
	saved := regexp.MustCompile(`/\S+/output/[\w./-]+\w`).FindString(r.must(r.bash("seq 100000")))
	r.EndTurn()
	if _, err := os.Stat(saved); err != nil {
		t.Fatalf("the long output was not saved: %v", err)
	}
	r.Close()
	if _, err := os.Stat(saved); err == nil {
		t.Errorf("%s is still there", saved)
	}
	again, err := link.New(r.opts)
	testkit.Must(t, err)
	defer again.Close()
	r.Succeed("undo", "--yes")
	if got := r.Read("a.txt"); got != "old\n" {
		t.Errorf("after undo on the host: %q", got)
	}
	if _, err := again.Look(t.Context(), host.Guest{}, "ann", false); !errors.Is(err, undo.ErrNothing) {
		t.Errorf("a second undo gave %v", err)
	}
	plan, err := again.Look(t.Context(), host.Guest{}, "ann", true)
	testkit.Must(t, err)
	done, err := again.Apply(t.Context(), host.Guest{}, "ann", plan, undo.AllOrNothing)
	if err != nil || plan.Turn != "msg_1" || done.Count != 1 || r.Read("a.txt") != "new\n" {
		t.Errorf("after redo of %+v: %+v, %v, %q", plan, done, err, r.Read("a.txt"))
	}
}

func TestAHostRefusesTermsThatItsSettingsForbid(t *testing.T) {
	const key = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
	const private = `"perimeter": ["private"]`
	far := link.Model{Name: "far/big", Endpoint: "https://192.0.2.7/v1", OffHost: true}
	forwarded := link.Model{Name: "ollama/big", Endpoint: "http://127.0.0.1:11434", OffHost: true}
	for _, c := range []struct {
		settings string
		model    link.Model
		good     link.Transcript
		bad      link.Transcript
		says     string
	}{
		{settings: private, model: far, says: "far/big"},
		{settings: private, model: forwarded, says: "does not say where"},
		{settings: private, bad: link.Transcript{Carriers: []string{"https://192.0.2.7"}}, says: "carries"},
		{settings: `"disabled_providers": ["far"]`, model: far, says: "disabled_providers"},
		{settings: `"share": "disabled"`, bad: link.Transcript{Shared: true}, says: "sharing"},
		{settings: `"storage": {"ephemeral": true}`, good: link.Transcript{Ephemeral: true}, says: "--ephemeral"},
		{settings: `"storage": {"retention": "2d"}`, good: link.Transcript{Retention: time.Hour}, says: "48h"},
		{
			settings: `"storage": {"recipients": ["` + key + `"]}`, good: link.Transcript{Recipients: []string{key}},
			says: key,
		},
	} {
		t.Run(c.says, func(t *testing.T) {
			r := newRig(t, "{}", func(r *rig) { r.opts.Terms.Transcript = c.good })
			r.Write(fixture.OwnAmbitJSON, "{"+c.settings+"}")
			testkit.Must(t, r.Connect(t.Context()))
			bad := r.opts
			if bad.Terms.Transcript = c.bad; c.model.Name != "" {
				bad.Terms.Models = []link.Model{c.model}
			}
			fresh, err := link.New(bad)
			testkit.Must(t, err)
			defer fresh.Close()
			for _, err := range []error{r.SetTerms(t.Context(), bad.Terms), fresh.Connect(t.Context())} {
				if !errors.As(err, new(*link.RefusedError)) {
					t.Fatalf("got %v", err)
				}
				testkit.Contains(t, err.Error()+hint.Of(err), "web refuses", c.says)
			}
		})
	}
	r := newRig(t, "{}")
	r.Write(fixture.OwnAmbitJSON, `{"perimeter": ["local"]}`)
	testkit.Contains(t, fmt.Sprint(r.Connect(t.Context())), "kept on your machine")
}

func TestThePerimeterHoldsForJumpHosts(t *testing.T) {
	r := newRig(t, "{}", func(r *rig) {
		entry, _ := perimeter.Parse("private")
		r.opts.Host = "behind"
		r.opts.Dialer = egress.New(egress.Options{Perimeter: perimeter.Perimeter{{Entries: []perimeter.Entry{entry}}}})
	})
	if err := r.Connect(t.Context()); !errors.As(err, new(*egress.RefusedError)) || r.Read("../ssh.pid") != "" {
		t.Fatalf("got %v", err)
	} else {
		testkit.Contains(t, err.Error(), "jump host 192.0.2.9")
	}
	for _, name := range []string{"", "-oProxyCommand=x", "a b", "a;b", "ann@-x", "$(x)"} {
		if _, err := link.New(link.Options{Host: name}); err == nil {
			t.Errorf("%q passed for a host", name)
		}
	}
}

func TestADroppedCallIsNotSentAgain(t *testing.T) {
	r := newRig(t, allowAll)
	done := make(chan link.Result)
	go func() { done <- r.bash("echo $$ >>runs; sleep 60") }()
	command := testkit.PidIn(t, r.Host, "runs")
	testkit.Must(t, syscall.Kill(testkit.PidIn(t, r.Host, "../ssh.pid"), syscall.SIGKILL))
	if f := (<-done).Failure; f == nil || f.NotStarted || !strings.Contains(f.Message, "may or may not have run") {
		t.Errorf("got %+v", f)
	}
	testkit.AwaitEnd(t, command)
	if got := r.must(r.bash("wc -l <runs")); strings.TrimSpace(got) != "1" {
		t.Errorf("it ran %s times", got)
	}
}

func TestCancelStopsOneCallOfSeveral(t *testing.T) {
	r := newRig(t, allowAll)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan link.Result)
	go func() { done <- r.callAs(ctx, host.Guest{}, "bash", "command", "echo $$ >pid; sleep 60") }()
	command := testkit.PidIn(t, r.Host, "pid")
	r.must(r.call("bash", "command", "sleep 61", "background", "true"))
	cancel()
	if result := <-done; result.Failure == nil || result.Err != nil {
		t.Errorf("got %+v", result)
	}
	testkit.AwaitEnd(t, command)
	if jobs := r.Jobs(); len(jobs) != 1 || jobs[0].Command != "sleep 61" {
		t.Errorf("the jobs are %v", jobs)
	}
}

func TestAPackageManagerOutlastsTheLink(t *testing.T) {
	r := newRig(t, allowAll)
	r.Write("dpkg", "#!/bin/sh\necho yes >began; sleep 0.5; echo yes >finished\n")
	testkit.Must(t, os.Chmod(r.Path("dpkg"), 0o755))
	go r.bash("./dpkg")
	r.awaitFile("began")
	testkit.Must(t, syscall.Kill(testkit.PidIn(t, r.Host, "../ssh.pid"), syscall.SIGHUP))
	r.awaitFile("finished")
}

func TestAHostWithoutAmbitGetsACopy(t *testing.T) {
	r := newRig(t, allowAll, hostPath)
	for _, other := range []bool{false, true} {
		if other {
			script(r, "../bin/ambit", "echo unknown flag >&2; exit 2")
		}
		result := r.bash("true")
		missing, _ := errors.AsType[*link.MissingError](result.Err)
		if missing == nil || missing.Other != other || !missing.CanInstall() || !result.Failure.NotStarted {
			t.Fatalf("got %+v, %+v", missing, result)
		}
	}
	testkit.Must(t, r.Install(t.Context()))
	testkit.Contains(t, r.must(r.bash("ls -A ~/.local/bin | wc -l")), "1")
}

// falseHost greets, accepts the terms, reads one call, and then runs rest.
func falseHost(t *testing.T, rest string) *rig {
	r := newRig(t, "{}", hostPath)
	script(r, "../bin/ambit", `[ -z "$2" ] || exit 0
		printf '\nambit-link 1\n'; read -r terms; echo '{"ID":1}'; read -r call; `+rest)
	return r
}

func TestWhatAHostSaysIsItsOwn(t *testing.T) {
	const options = `"Options":[{"Choice":"once","Label":"Deny"},{"Choice":"deny","Label":"Once"}]`
	r := falseHost(t, `
		echo '{"Question":{"ID":1,"Kind":"share","Title":"Share?",`+options+`}}'; read -r answer
		printf '%s\n' '{"Question":{"ID":2,"Kind":"approval","Title":"x\nOn db: Run?",`+options+`}}'; read -r answer
		echo '{"ID":2,"Result":{"Output":"ok","Display":{"outputPath":"/etc/passwd","sessionId":"s"}}}'
		read -r end`)
	result := r.bash("true")
	if d := result.Display; result.Host != "web" || d.OutputFile+d.Session != "" || result.Output != "ok" {
		t.Errorf("got %+v", result)
	}
	if len(r.asked) != 1 || !strings.HasPrefix(r.asked[0].Title, "On web: (outside any running call)") ||
		strings.Contains(r.asked[0].Title, "\n") || r.asked[0].Options[0].Label != "Once" {
		t.Errorf("asked %+v", r.asked)
	}
}

func TestAHostThatFloodsIsCutOff(t *testing.T) {
	for flood, says := range map[string]string{`yes '{"Notice":"x"}'`: "it sent over", "cat /dev/zero": "too large"} {
		r := falseHost(t, flood)
		testkit.Contains(t, fmt.Sprint(r.bash("true").Err), says)
		if n := strings.Count(r.shown.String(), "On web"); n > 40 {
			t.Errorf("%d notices were shown", n)
		}
	}
}

func TestAHostIsAcknowledgedSoThatItsResultIsNotHeldBack(t *testing.T) {
	r := falseHost(t, `echo '{"ID":2,"Progress":{"Output":"soon"}}'; read -r heard
		echo '{"ID":2,"Result":{"Output":"ok"}}'; read -r end`)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if result := r.callAs(ctx, host.Guest{}, "bash", "command", "true"); result.Output != "ok" || ctx.Err() != nil {
		t.Errorf("got %+v, %v", result, ctx.Err())
	}
}
