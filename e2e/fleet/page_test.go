package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A reader is a person at the hub's pages. Set AMBIT_TEST_SHOTS to a folder to get screenshots.
type reader struct {
	*testkit.Tab
	t   *testing.T
	url string
}

func (r reader) visit(path string) { r.Visit(r.url+path, "document.body.innerText") }

// rows returns the text of each element that the selector finds, on one line.
func (r reader) rows(selector string) []string {
	text := r.Eval(`[...document.querySelectorAll("` + selector + `")]
		.map(e => e.innerText.replace(/\s+/g, " ")).join("\n")`)
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// sees checks that the selector finds one element for each of want, whose parts are separated by "|".
func (r reader) sees(selector string, want ...string) {
	r.t.Helper()
	rows := r.rows(selector)
	if len(rows) != len(want) {
		r.t.Fatalf("%s: %s has %d, want %d:\n%s",
			r.Eval("location"), selector, len(rows), len(want), strings.Join(rows, "\n"))
	}
	for i, parts := range want {
		testkit.Contains(r.t, rows[i], strings.Split(parts, "|")...)
	}
}

// fits checks that a phone shows the whole width of the page, and of each table.
func (r reader) fits(name string) {
	r.t.Helper()
	shoot := func(size string, width, height int) {
		if r.Resize(width, height); os.Getenv("AMBIT_TEST_SHOTS") != "" {
			r.Capture(filepath.Join(os.Getenv("AMBIT_TEST_SHOTS"), name+"-"+size+".png"), "light", width, height)
		}
	}
	shoot("phone", 390, 1500)
	if r.Eval(`[...document.querySelectorAll("html, .card")].some(e => e.scrollWidth > e.clientWidth)`) != "false" {
		r.t.Errorf("on a phone, a part of the %s page is off screen", name)
	}
	shoot("desktop", 1360, 1100)
}

func TestTheHubSaysWhoDidWhat(t *testing.T) {
	const config = `{"permission": {"edit": "ask", "bash": {"*": "allow", "rm *": "deny"}, "read": {"*.pem": "deny"}}}`
	t.Run("SQLite", func(t *testing.T) {
		h := newFleetHostOn(t, config, func(testing.TB) string { return "" })
		readTheHub(t, h, h.hub.URL)
	})
	t.Run("PostgreSQL behind TLS", func(t *testing.T) {
		h := newFleetHostOn(t, config, testkit.Postgres, "--behind-proxy")
		readTheHub(t, h, h.url)
	})
}

// twoOperatorsWork has ann run an agent with a subagent, and then bob type two commands.
func twoOperatorsWork(t *testing.T, h *fleetHost) {
	h.publish(7, `"share": "manual"`)
	if o := h.tryEnrol(h.hub.Token("web"), "--ca", "../ca.pem", "--name", "Web-01"); o.Code != 0 {
		t.Fatalf("%+v", o)
	}
	h.Write("app.conf", "level = debug\nworkers = 4\n")
	h.Write("key.pem", "canary\n")
	h.Write("old.log", "x\n")
	h.Model.Add(fakemodel.Bash("ls && rm -rf data"), fakemodel.Bash("sed -i s/debug/warn/ app.conf"),
		fakemodel.Read("app.conf"), fakemodel.Edit("app.conf", "nowhere", "x"),
		fakemodel.Edit("app.conf", "workers = 4", "workers = 16 # <img src=x>"),
		fakemodel.CallWith("task", "subagent_type", "general", "description", "tidy", "prompt", "tidy"),
		fakemodel.Bash("unlink old.log; touch new.log; cat key.*"), fakemodel.Say("tidied"),
		fakemodel.BashWith("sleep 30", `"timeout": 100`), fakemodel.Say("done"))
	h.Env = append(h.Env, "SUDO_USER=ann")
	term := testkit.OnTerminal(t, h.Command("run", "go"))
	for range 3 {
		term.Expect("Allow?")
		term.Type("y\n")
	}
	if code := term.Wait(); code != 0 {
		t.Fatal(code, term.Output())
	}
	h.Expect(0, "Signed policy: hub:policy.json, serial 7, signed by ops@example.com", "audit", "report")
	h.Env = append(h.Env, "SUDO_USER=bob")
	h.Expect(1, "", "exec", "--", "false")
	h.Write("../home/.config/ambit/ambit.json", `{"storage": {"ephemeral": true}}`)
	h.Expect(0, "", "exec", "--", "true")
	h.Write("../home/.config/ambit/ambit.json", `{}`)
	h.Expect(0, "Shared", "share", "--yes")
	h.Expect(0, "Shipped", "hub", "sync")
}

func readTheHub(t *testing.T, h *fleetHost, url string) {
	twoOperatorsWork(t, h)
	r := reader{testkit.NewBrowser(t).Tab(), t, url}
	r.TrustAnyCertificate()
	r.Resize(1360, 1100)
	r.visit("/audit")
	r.LogIn("admin", h.hub.Password)
	r.Complaints = nil // the 401 that held the form
	r.fits("audit")

	r.visit("/audit?person=ANN&host=b-0")
	r.sees("tbody tr", "sleep 30|cut short",
		"subagent general|partly denied|denied: read|key.pem|deleted|old.log|created|new.log", "task|ran",
		"app.conf|ran ann as root edited", "edit|not started|failed", "read|ran", "sed -i|ran|edited|/app.conf",
		"ann Web-01 as root ls && rm -rf data|denied")
	r.sees("mark", "rm -rf data")
	r.visit("/audit?person=bob&outcome=failed")
	r.sees("tbody tr", "bob Web-01|false|typed by bob|exit 1")
	r.visit("/audit?outcome=ephemeral&q=ses_")
	testkit.Contains(t, r.rows("tbody tr")[0], "never written")
	r.visit("/audit?q=WORKERS+%3D+16")
	r.sees("tbody tr", "app.conf")

	r.Click("tbody a")
	r.sees("article:has(.badge, dl):not(:has(> div))", "Started|Operator ann|serial 7, signed by ops@example.com",
		"denied|rm -rf data", "sed -i|Edited", "read", "failed", "+workers = 16 # <img src=x>|Approver ann", "task",
		"Subagent general started", "partly denied|Deleted|Created", "cut short")
	r.sees(".nested", "started", "unlink")
	r.sees("img")
	r.Eval("scrollTo(0, 0)")
	r.fits("session")

	revokeTheShare(t, h, r)
	catchAnEditedLog(h, r)
	if len(r.Complaints) > 0 {
		t.Error(r.Complaints)
	}
}

// revokeTheShare is done by a second user of the pages.
func revokeTheShare(t *testing.T, h *fleetHost, r reader) {
	cmd := h.hub.Command("user", "set", "kim", "--password-stdin")
	cmd.Stdin = strings.NewReader("a long enough password")
	testkit.Must(t, cmd.Run())
	r.Click("header button")
	r.LogIn("kim", "a long enough password")
	r.visit("/shares")
	r.fits("shares")
	r.Click("tbody .button")
	r.fits("confirm")
	h.Expect(0, "/s/", "share", "--list")
	r.Click("button.danger")
	if said := h.Expect(0, "was revoked on the hub", "share", "--list"); strings.Contains(said, "/s/") {
		t.Errorf("a revoked link is listed: %s", said)
	}
	r.visit("/audit?person=kim")
	r.sees("tbody tr", "kim Web-01 share revoked")
}

func catchAnEditedLog(h *fleetHost, r reader) {
	h.Shell(`sed -i '/"proposal"/s/rm -rf data/echo hello/g' ` + h.data() + "/audit/*.jsonl")
	h.Expect(0, "the hub flagged this log", "hub", "sync")
	r.visit("/")
	r.fits("hosts")
	r.Click("a.badge")
	r.fits("flags")
	r.Click("tbody .wide a")
	r.sees("article:nth-of-type(-n+2)", "as first sent|rm -rf data", "differs|echo hello")
	r.fits("flag")
	r.Click(".actions button")
	h.Expect(0, "Shipped", "hub", "sync")
	r.Click(".actions .button")
	r.Click("button.danger")
	r.sees("tbody:has(.break) .badge:not(.good, .caution)", "revoked")
	r.visit("/audit?person=kim")
	r.sees("tbody tr", "host revoked", "flag cleared", "share revoked")
}

func TestARunningHostReportsADeletedLine(t *testing.T) {
	h := newFleetHost(t, `{"permission": "allow"}`)
	h.publish(1, `"share": "manual"`)
	h.enrol()
	h.Expect(0, "", "exec", "--", "true")
	h.Expect(0, "Shipped", "hub", "sync")
	h.Shell("sed -i 2d " + h.data() + "/audit/*.jsonl")
	testkit.Eventually(t, func() bool {
		h.Run("exec", "--", "true")
		return strings.Contains(h.hub.Admin("flag", "list"), "record 2 is missing")
	}, h.hub.Log)
}
