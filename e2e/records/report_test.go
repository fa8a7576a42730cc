package records

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"
	"golang.org/x/text/encoding/unicode"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestHostileTextStaysTextInABrowser(t *testing.T) {
	browser := testkit.NewBrowser(t)
	var fetched atomic.Int32
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
	defer bait.Close()
	hostile := `</title></style></pre></code>">` +
		`<script>document.body.append(document.createElement("hr"))</script><img src=` +
		bait.URL + `><meta http-equiv=refresh content=0;url=` + bait.URL + `> ![x](` + bait.URL +
		`) [x](javascript:1) &lt;<!--`
	h := testkit.NewHost(t, `{"permission": {"bash": {"echo *": "deny"}}}`,
		fakemodel.CallWith("write", "filePath", "<iframe>.txt", "content",
			hostile+"\u202e\n"), fakemodel.CallWith("bash", "command", "echo '"+hostile+"'"),
		fakemodel.CallWith("<svg onload=1>"), fakemodel.CallWith("read", "filePath",
			"<iframe>.txt"), fakemodel.All(fakemodel.Think(hostile), fakemodel.Say("**"+hostile+"**\n```\n"+hostile)))
	h.Env = append(h.Env, "SSH_CONNECTION=<video/src=x> 1 2 3")
	h.Succeed("run", "--title", hostile, hostile)

	ours := strings.Fields("html head meta style title body main header h1 h2 h3 p dl dt dd div span strong code pre " +
		"table thead tbody tr th td ul li article details summary")
	for _, command := range [][]string{{"audit", "report"}, {"export"}} {
		file := h.Path(command[0] + ".html")
		h.Succeed(append(command, "-o", file)...)
		document, console := browser.Load("file://" + file)
		var text strings.Builder
		for n := range document.Descendants() {
			if n.Type == html.TextNode {
				text.WriteString(n.Data)
			} else if n.Type == html.CommentNode || n.Type == html.ElementNode && !slices.Contains(ours, n.Data) ||
				n.Data == "meta" && n.Parent.Data != "head" {
				t.Errorf("%s: the page has a foreign node %q", command, n.Data)
			}
			if n.Data != "meta" && n.Data != "html" &&
				slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key != "class" }) {
				t.Errorf("%s: <%s> has the attributes %v", command, n.Data, n.Attr)
			}
		}
		if len(console) > 0 || fetched.Load() > 0 || strings.Count(text.String(), hostile) < 3 ||
			strings.Contains(text.String(), "\u202e") {
			t.Errorf("%s: console %q, %d requests, text:\n%s", command, console, fetched.Load(), text.String())
		}
	}

	// Were escaping ever to fail, the page's own policy would still hold.
	tampered := strings.Replace(h.Read("audit.html"), "<main>",
		"<main><script>document.title='ran'</script><img src="+bait.URL+">", 1)
	served := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, tampered)
	}))
	defer served.Close()
	if _, console := browser.Load(served.URL); strings.Count(strings.Join(console, ""),
		"Content Security Policy") < 2 || fetched.Load() > 0 {
		t.Errorf("console %q, %d requests", console, fetched.Load())
	}
}

func TestApprovalsReachTheReportAndTheSuggestions(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3xY9", 6)
	h := testkit.NewHost(t, `{"permission": {"edit": "ask", "bash": {"*": "ask", "rm *": "deny"}}}`,
		fakemodel.Read("a.txt"), fakemodel.CallWith("write", "filePath", "a.txt", "content",
			"token="+token+"\n"), fakemodel.CallWith("bash", "command", "rm a.txt"),
		fakemodel.CallWith("bash", "command", "uname -s"), fakemodel.CallWith("task", "subagent_type", "general",
			"description", "look", "prompt", "look"),
		fakemodel.CallWith("bash", "command", "touch b.txt"), fakemodel.Say("looked"), fakemodel.Say("finished"))
	h.Env = append(h.Env, "SSH_CONNECTION=192.0.2.7 50000 192.0.2.1 22")
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	for _, answer := range []string{"y\n", "n\n", "y\n"} {
		term.Expect("Allow?")
		term.Type(answer)
	}
	if code := term.Wait(); code != 0 {
		t.Fatal(code, term.Output())
	}
	head := regexp.MustCompile(`[0-9a-f]{64}`).FindString(h.Succeed("audit", "verify").Stdout)
	report := h.Succeed("audit", "report").Stdout
	for _, want := range []string{"over SSH from 192.0.2.7", "| 6 | 2 | 2 | 0 | 0 | 0 |", "-original\n+token=",
		"- Approved: by **", "- Refused: by **",
		"by rule `bash \"rm *\": deny`", "by subagent general", "/b.txt` | 6 |", "**verified**", head} {
		testkit.Contains(t, report, want)
	}
	if strings.Contains(report, token) || !strings.Contains(h.Succeed("audit", "report", "--no-redact").Stdout, token) {
		t.Errorf("the token is to be shown only with --no-redact:\n%s", report)
	}

	// Neither of these is a person's approval of the model.
	h.Model.Add(fakemodel.CallWith("bash", "command", "id -u"), fakemodel.Say("done"))
	h.Succeed("run", "--auto", "go")
	h.Succeed("exec", "--", "date")
	snippet := h.Succeed("policy", "suggest").Stdout
	want := "{\n  \"permission\": {\n    \"bash\": {\n      \"touch b.txt\": \"allow\" // 1 approval\n    },\n" +
		"    \"edit\": {\n      \"" + h.Path("a.txt") + "\": \"allow\" // 1 approval\n    }\n  }\n}\n"
	if snippet != want {
		t.Fatalf("got\n%s\nwant\n%s", snippet, want)
	}
	if got := h.Succeed("policy", "suggest", "--json", "--since", "2999-01-01").Stdout; got != "[]\n" {
		t.Errorf("since the future: %s", got)
	}
	h.Write("../home/.config/ambit/ambit.jsonc", snippet)
	if got := h.Succeed("policy", "suggest", "--json").Stdout; got != "[]\n" {
		t.Errorf("once pasted: %s", got)
	}

	h.Shell(`sed -i 's/uname -s/uname -a/' ~/.local/share/ambit/audit/*.jsonl`)
	id := regexp.MustCompile(`ses_\w+`).FindString(report)
	if out := h.Run("audit", "report", id); out.Code != 1 || !strings.Contains(out.Stdout, "does not verify") ||
		strings.Contains(out.Stdout, "uname -a") {
		t.Errorf("after tampering: %+v", out)
	}
	if out := h.Run("policy", "suggest"); out.Code != 1 || out.Stdout != "" {
		t.Errorf("after tampering: %+v", out)
	}
}

func TestTheReportTellsChangesApart(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow"}`, fakemodel.Read("a.txt"), fakemodel.Edit("a.txt", "nowhere", "x"),
		fakemodel.Bash("sed -i s/original/new/ a.txt; rm old; echo x > tmp; mv tmp made"),
		fakemodel.WriteText("written", "x"),
		fakemodel.CallWith("write", "filePath", "undone", "content", "x", "check", "false"),
		fakemodel.Bash("touch many{10..39}"), fakemodel.Say("done"))
	h.Write("old", "x")
	h.Succeed("run", "go")
	report := strings.ReplaceAll(h.Succeed("audit", "report", "--title", "Ticket <42>").Stdout, h.Project+"/", "")
	body, appendix, _ := strings.Cut(report, "## Appendix")
	testkit.Contains(t, body, "# Intervention report: Ticket &lt;42\\>", "| 6 | 34 | 0 | 2 | 0 | 0 |",
		"| **deleted** | `old` | 3 |", "| **edited** | `a.txt` | 3 |", "| **created** | `made` | 3 |",
		"| **created** | `written` | 4 |", "Step 2: edit **failed**", "Applied, and then taken back",
		"### What was refused\n\nNothing", "The appendix has 13 more rows.")
	testkit.Contains(t, appendix, "| **created** | 10 more files | 6 |")
	testkit.Contains(t, report, "`many39`")
	if wrong := regexp.MustCompile("`(sed\\w{6}|tmp|undone)`").FindString(report); wrong != "" {
		t.Errorf("%s is listed as changed:\n%s", wrong, report)
	}
	testkit.Contains(t, h.Succeed("audit", "report", "--format", "html").Stdout, "<details><summary>13 more rows")
	shown := h.Succeed("audit", "show").Stdout
	testkit.Contains(t, shown, "failed   not started: cannot edit", "deleted "+h.Path("old"), "edited "+h.Path("a.txt"))
	h.Succeed("exec", "--", "sh", "-c", ":")
	if last := h.Succeed("audit", "show", "-n", "3").Stdout; strings.Contains(last, "not recorded") {
		t.Errorf("the last records are read without the start of their session:\n%s", last)
	}
	if strings.Contains(shown, "DENIED") || strings.Contains(shown, h.Path("sed")) {
		t.Errorf("a failed edit is shown as denied, or sed's copy as changed:\n%s", shown)
	}
}

func TestWithNoSandboxChangesAreNotRecorded(t *testing.T) {
	h := testkit.NewHost(t, `{"permission": "allow", "sandbox": "off"}`)
	h.Succeed("exec", "--", "touch", "b.txt")
	testkit.Contains(t, h.Succeed("audit", "report").Stdout, "| 1 | not recorded | 0 |",
		"Not recorded for step 1,", "typed by")
	testkit.Contains(t, h.Succeed("audit", "show").Stdout, "changes not recorded", "(typed by ")
}

func TestExportImportRoundTrip(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Read("a.txt"),
		fakemodel.CallWith("write", "filePath", "a.txt", "content", "café 😀\r\n"),
		fakemodel.CallWith("task", "subagent_type", "general", "description", "look", "prompt", "look"),
		fakemodel.Say("looked"), fakemodel.All(fakemodel.Think("hm"), fakemodel.Say("finished")))
	h.Succeed("run", "--permission", "webfetch:deny", "go")
	original := h.Succeed("export").Stdout
	testkit.Contains(t, original, `"subagents"`)
	utf16, err := unicode.UTF16(unicode.LittleEndian,
		unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(original, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	agentLine := regexp.MustCompile(`(?m)(^ *"directory": .*\n) *"agent": .*\n`) // an import does not choose the agent
	for name, text := range map[string]string{"plain": original, "bom": "\ufeff" + original, "utf16": utf16} {
		if err := os.WriteFile(h.Path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.Root+"/data-"+name)
		h.Succeed("import", name)
		if diff := cmp.Diff(agentLine.ReplaceAllString(original, "$1"), h.Succeed("export").Stdout); diff != "" {
			t.Errorf("%s (-exported +imported)\n%s", name, diff)
		}
	}
}

func TestReportHidesSecretsInEverySetting(t *testing.T) {
	line := strings.Repeat("Zk9xT3BMa2oyOHNk", 4)
	key := "-----BEGIN OPENSSH PRIVATE KEY-----\n" + line + "\n" + line + "\n-----END OPENSSH PRIVATE KEY-----\n"
	h := testkit.NewHost(t, `{"permission": {"bash": "allow"}}`,
		fakemodel.CallWith("bash", "command", "/bin/echo Tr0ub4dor9x"),
		fakemodel.CallWith("write", "filePath", "db.yml", "content",
			"password: Tr0ub4dor9x\n"), fakemodel.CallWith("write", "filePath", "new", "content", key),
		fakemodel.Read("old"), fakemodel.CallWith("write", "filePath", "old", "content",
			"gone\n"), fakemodel.CallWith("nonesuch", "text", key),
		fakemodel.CallWith("bash", "command", "DB_PASSWORD='c0rrect h0rse9' /bin/true"), fakemodel.Say("done"))
	h.Write("old", strings.ReplaceAll(key, "Zk9x", "Qm1w")+"api_key = 7hGx29KpQz41LmWv\n")
	h.Succeed("run", "Find out why the job cannot log in with postgres://app:Vb7cutInHalf9Kd2mQx@db/app")
	plain := h.Succeed("audit", "report", "--no-redact").Stdout
	for _, format := range []string{"md", "html"} {
		report := h.Succeed("audit", "report", "--format", format).Stdout
		if strings.Contains(report, "Vb7cut") || !strings.Contains(report, "cannot log in") {
			t.Errorf("the title's cut shows a part of a secret:\n%.300s", report)
		}
		for _, secret := range []string{"Tr0ub4dor9x", "Zk9xT3BM", "Qm1wT3BM", "h0rse9", "7hGx29KpQz41LmWv"} {
			if testkit.Contains(t, plain, secret); strings.Contains(report, secret) {
				t.Errorf("the %s report shows %s", format, secret)
			}
		}
	}
}

func TestReportSaysWhatItCannotRead(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	h := testkit.NewHost(t, `{"storage": {"recipients": ["`+identity.Recipient().String()+`"]}}`,
		fakemodel.Read("a.txt"), fakemodel.CallWith("write", "filePath", "a.txt", "content",
			"MARKER\n"), fakemodel.Say("done"))
	h.Write("../key", identity.String())
	id := regexp.MustCompile(`ses_\w+`).FindString(h.Succeed("run", "--format", "json", "go").Stdout)
	says := func(want string, shown bool, args ...string) {
		t.Helper()
		report := h.Succeed(append([]string{"audit", "report"}, args...)...).Stdout
		if !strings.Contains(report, want) || strings.Contains(report, "MARKER") != shown ||
			strings.Contains(report, "Incomplete") == shown {
			t.Errorf("%s: want %q in\n%s", args, want, report)
		}
	}
	says("sealed", false, id)
	says("verified", true, "--identity", "../key")
	for _, command := range [][]string{{"audit", "report"}, {"policy", "suggest"}} {
		testkit.Contains(t, h.Run(command...).Stderr, "--identity")
	}
	h.Succeed("session", "delete", id)
	says("purged", false, id, "--identity", "../key")
}

func TestAReportDoesNotVouchForTheAddressOfATmuxPane(t *testing.T) {
	h := testkit.NewHost(t, `{}`, fakemodel.Say("done"))
	h.Env = append(h.Env, "SSH_CONNECTION=192.0.2.7 50000 192.0.2.1 22", "TMUX=/tmp/tmux-0/default,1,0")
	h.Succeed("run", "go")
	testkit.Contains(t, h.Succeed("audit", "report").Stdout, "192.0.2.7", "when the pane was opened")
}
