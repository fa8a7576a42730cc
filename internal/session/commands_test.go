package session_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"ambit/internal/session"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

var fresh, resumed = session.Settings{}, session.Settings{Continue: true}

func TestPromptOrCommand(t *testing.T) {
	d := newDesk(t, `{}`).open(fresh)
	for _, prompt := range []string{"/var/log is full", "/etc", "/mydata is gone", "/nginx.conf", "// a comment"} {
		d.do(prompt)
		has(t, d.sent(), prompt)
	}
	for line, want := range map[string]string{
		"/udno":        "/undo?",
		"/perm":        "/permissions?",
		"/mdel x":      "/model?",
		"/zzzzz":       "/help",
		"/undo it all": "does not take",
		"/diff it all": "takes nothing",
		"!":            "no command",
	} {
		has(t, d.fail(line), want)
	}
	has(t, d.do("/HELP "), "/permissions", "@file")
	has(t, d.line("/copy").Copy, "DONE")
	if ended := d.line("/quit"); !ended.Quit || session.KindOf(d.line("more").Failure()) != session.Late {
		t.Fatal("/quit did not end the session:", ended)
	}
}

func TestMentionsAndCompletion(t *testing.T) {
	d := newDesk(t, `{"permission": {"read": {"secret*": "deny"}}}`).open(fresh)
	d.Write("secret.txt", "canary")
	d.Write("sub dir/b c.txt", "spaced")
	has(t, d.do(`see (@a.txt), @secret.txt, @sub\ dir/b\ c.txt and me@example.com @nobody`),
		"secret.txt is not attached")
	has(t, d.sent(), "original", "spaced", "@nobody")
	lacks(t, d.sent(), "canary")
	for word, want := range map[string]string{
		"@":          `@a.txt @sub\ dir/`,
		"@se":        "",
		`@sub\ dir/`: `@sub\ dir/b\ c.txt`,
		"@.g":        "@.git/",
		"/co":        "/compact /cost /copy",
	} {
		var labels []string
		for _, item := range d.Complete(word) {
			labels = append(labels, item.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("%s completes to %q, want %q", word, got, want)
		}
	}
}

func TestCost(t *testing.T) {
	d := newDesk(t, `{}`).open(fresh)
	has(t, d.do("/cost"), "Model calls: 0")
	d.do("hello")
	has(t, d.do("/cost"), "Model calls: 1", "Cost: unknown")
}

func TestShellLine(t *testing.T) {
	d := newDesk(t, `{"permission": {"bash": {"rm *": "deny"}}}`).open(fresh)
	has(t, d.do("!echo $((6*7))x"), "42x")
	has(t, d.do("!rm a.txt"), "rm *")
	d.holds("a.txt", "original\n")
	if d.do(""); len(d.Model.Requests()) != 0 {
		t.Fatal("a typed command started a turn")
	}
	d.do("why?")
	has(t, d.sent(), "42x")
}

func TestSteerInterruptAndResume(t *testing.T) {
	reached := make(chan struct{})
	d := newDesk(t, `{}`, fakemodel.All(fakemodel.Say("half"), fakemodel.Hang(reached))).open(fresh)
	d.Begin(atTerminal, session.Input{Text: "first"})
	<-reached
	steered := d.Begin(atTerminal, session.Input{Text: "second"}).Taken()
	d.Do(t.Context(), session.Input{Kind: session.NextAgent})
	if !steered || d.status().Agent != "plan" || d.status().Used == 0 {
		t.Fatal(steered, d.status())
	}
	d.Begin(atTerminal, session.Input{Text: "/undo"})
	has(t, d.open(resumed).shown(), "Resumed: first", "Press Enter")
	if got := d.History(); !slices.Equal(got.Lines, []string{"first", "second", "/undo"}) || !got.Draft {
		t.Fatal(got)
	}
	d.do("")
	has(t, d.sent(), "first", "second")
	d.do("/compact")
	lacks(t, d.open(resumed).shown(), "Press Enter")
}

func TestSessionsAndModels(t *testing.T) {
	d := newDesk(t, `{}`).open(fresh)
	d.do("alpha")
	first := d.status().ID
	d.do("/model local/other")
	d.do("/agent plan")
	d.do("/new")
	d.do("beta")
	has(t, d.sent(), `"other"`)
	lacks(t, d.sent(), "alpha")
	has(t, d.fail("/model nowhere/x"), "unknown provider")
	has(t, d.fail("/sessions ses_none"), "no session")
	if d.do("/sessions", "alpha"); d.status().ID != first || d.status().Model != "local/other" {
		t.Fatal(d.status())
	}
}

func TestExport(t *testing.T) {
	d := newDesk(t, `{"permission": {"edit": {"no/*": "deny"}}}`, fakemodel.Say("```\nopen \x1b[2J")).open(fresh)
	d.do("a ``` b")
	d.do(`/export "my notes.md"`)
	has(t, d.Read("my notes.md"), "````\na ``` b\n````", "> open")
	lacks(t, d.Read("my notes.md"), "\x1b")
	if info, err := os.Stat(d.Path("my notes.md")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(info, err)
	}
	has(t, d.fail("/export a.txt"), "exists already")
	d.holds("a.txt", "original\n")
	has(t, d.fail("/export no/x.md"), "no/*")
	has(t, d.do("/export"), "ambit-2")
}

func TestTrust(t *testing.T) {
	d := newDesk(t, `{}`)
	d.Write("opencode.json", `{"permission": {"bash": {"make *": "allow", "rm *": "deny"}}}`)
	if err := d.tryOpen(fresh, "Quit"); !errors.Is(err, errQuit) {
		t.Fatal(err)
	}
	has(t, d.shown(), `allow bash "make *"`)
	rules := d.open(fresh, "Restrictions").do("/permissions")
	has(t, rules, "rm *")
	lacks(t, rules, "make *")
	has(t, d.open(fresh, "This run").do("/permissions"), "make *")
	has(t, d.open(fresh, "Trust").shown(), "Trust this project?")
	has(t, d.open(fresh).do("/permissions"), "make *")
}

func TestFirstStart(t *testing.T) {
	if !testkit.InNetns(t) { // the usual ports are looked at
		return
	}
	d := newDesk(t, `{}`)
	d.Write("../home/.config/opencode/config.json", `{}`)
	if err := d.tryOpen(fresh); session.KindOf(err) != session.Usage || !strings.Contains(err.Error(), "model") {
		t.Fatal(err)
	}
	address := strings.TrimSuffix(strings.TrimPrefix(d.Model.URL, "http://"), "/v1")
	d.open(fresh, "Enter", "ftp://x", "Enter", " "+address+"/ ", "sk-canary")
	has(t, d.shown(), "not a server's plain address", "Saved local/scripted")
	lacks(t, d.Read("../home/.config/ambit/ambit.json"), "sk-canary")
	stream, _ := json.Marshal(d.events)
	lacks(t, string(stream), "sk-canary")
	d.open(fresh).do("hello")
	has(t, d.Model.Requests()[0].Header.Get("Authorization"), "sk-canary")

	var pulls atomic.Int32
	ollama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/pull":
			fmt.Fprintln(w,
				`{"status":"pulling manifest"}`+"\n"+`{"digest":"a","total":90,"completed":90}`+"\n"+
					`{"digest":"b","total":10,"completed":5}`)
			fmt.Fprintln(w, [...]string{`{"error":"no space left"}`, ``, `{"status":"success"}`}[pulls.Add(1)-1])
		case "/api/show":
			fmt.Fprint(w, `{"capabilities":["completion","tools"]}`)
		default:
			fmt.Fprint(w, `{"models":[]}`)
		}
	}))
	defer ollama.Close()
	d.Write("../home/.config/ambit/ambit.json", "// mine\n")
	d.Env = append(d.Env, "OLLAMA_HOST="+ollama.URL)
	d.open(fresh, "Pull", "qwen3:8b", "Pull", "qwen3:8b", "Pull", "qwen3:8b")
	has(t, d.shown(), "no space left", "ended early", "qwen3:8b 95/100", "ollama pull")
	lacks(t, d.shown(), "install Ollama")
	d.holds("../home/.config/ambit/ambit.json", "// mine\n{\n  \"model\": \"ollama/qwen3:8b\"\n}\n")
}

func TestMCPStatus(t *testing.T) {
	has(t, newDesk(t, `{}`).open(fresh).do("/mcp"), "No MCP server")
	d := newDesk(t, `{"mcp": {
		"off": {"type": "local", "command": ["x"], "enabled": false},
		"gone": {"type": "local", "command": ["nonesuch"]},
		"mute": {"type": "local", "command": ["sleep", "600"]}}}`).open(fresh)
	testkit.Eventually(t, func() bool { return strings.Contains(d.do("/mcp"), "gone failed") }, d.shown)
	has(t, d.shown(), "command not found", "off disabled", "mute starting · sleep 600")
}

func TestAFailedTurnSaysHowToGoOn(t *testing.T) {
	d := newDesk(t, `{}`, fakemodel.Fail(http.StatusBadRequest, "the runner crashed")).open(fresh)
	has(t, d.fail("hello"), "the runner crashed", "server's log", "Enter tries again")
	has(t, d.do(""), "DONE")
}

func TestALongDraftOutlastsTheProcess(t *testing.T) {
	d := newDesk(t, `{}`).open(fresh)
	draft := strings.Repeat("a pasted line\n", 5000) + "why?"
	d.Do(t.Context(), session.Input{Kind: session.Draft, Text: draft})
	if got := d.open(fresh).History().Lines; !slices.Equal(got, []string{draft}) {
		t.Errorf("the history has %d entries, and not the draft alone", len(got))
	}
}
