package hub_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

const hostile = `"><img src=x onerror="document.title='run'"><script>document.title='run'</script>`

// smallFleet has something of everything that the page shows.
func smallFleet(t *testing.T) *testkit.Hub {
	h := testkit.NewHub(t)
	push(t, h, "web", 12)
	push(t, h, "db", 7)
	add := func(name, group, serial, level string, lines [][]byte) {
		_, credential := h.Enrol(name, group)
		h.Call("GET", hubapi.PathPolicy, credential, nil,
			"Ambit-Serial", serial, "Ambit-Enforcement", level, "Ambit-Version", "1.4.0")
		expect(t, "shipping", h.Call("POST", hubapi.PathAudit, credential, bytes.Join(lines, nil)), http.StatusOK, "")
	}
	add("web-01", "web", "12", "full", hubtest.Log(t, hubtest.Commands(60)...))
	add("web-02", "web", "11", "full", slices.Delete(hubtest.Log(t, hubtest.Commands(5)...), 1, 3))
	add("old-cache", "web", "9", "text", nil)
	h.Admin("host", "revoke", "old-cache")
	add(hostile, "web", "12", "<b>x</b>",
		hubtest.Log(t, hubtest.Denial(hostile+"\u202egnp.exe\x1b[2J"+strings.Repeat("W", 300), hostile),
			hubtest.Approval("id", hostile)))
	add("db-01", "db", "7", "partial",
		hubtest.Write(t, t.TempDir(), audit.Options{Ephemeral: true}, hubtest.Command("id")))
	add("db-02", "db", "7", "full", hubtest.Log(t,
		audit.Entry{
			Session: "ses_1",
			Start:   &audit.Start{User: "deploy", Directory: "/srv/app", FrontEnd: "terminal", Model: "local/qwen3"},
		},
		hubtest.Command("rm -rf /var/lib/postgresql/15/main/pg_wal"),
		hubtest.Denial("rm -rf /var/lib/postgresql/15/main/pg_wal", `bash "rm *": deny`),
		hubtest.Command("systemctl restart postgresql"),
		hubtest.Approval("systemctl restart postgresql", "on-call", "dba"),
		audit.Entry{Session: "ses_1", Result: &audit.Result{Exit: new(0), Milliseconds: 2140}}))
	return h
}

// Set AMBIT_TEST_SHOTS to a folder to get screenshots.
func TestThePageInABrowser(t *testing.T) {
	tab, h := testkit.NewBrowser(t).Tab(), smallFleet(t)
	shoot := func(name string) {
		if dir := os.Getenv("AMBIT_TEST_SHOTS"); dir != "" {
			tab.Capture(filepath.Join(dir, "hub-"+name+"-narrow.png"), "light", 420, 800)
			tab.Capture(filepath.Join(dir, "hub-"+name+"-dark.png"), "dark", 1280, 860)
			tab.Capture(filepath.Join(dir, "hub-"+name+"-light.png"), "light", 1280, 860)
		}
	}
	shows := func(path string, rows int, texts ...string) {
		t.Helper()
		page := tab.Visit(h.URL+path, "document.body.innerText")
		for _, text := range texts {
			if !strings.Contains(page, text) {
				t.Errorf("%s lacks %q:\n%s", path, text, page)
			}
		}
		got := tab.Eval(`[document.querySelector('.card').querySelectorAll('tbody tr').length, ` +
			`document.querySelectorAll('img, script, b').length,
			document.title.endsWith('ambit hub'), document.documentElement.scrollWidth <= innerWidth, ` +
			`/[\u202e\x1b]/.test(document.body.innerText)]`)
		if want := fmt.Sprint(rows, ",0,true,true,false"); got != want {
			t.Errorf("%s: rows, planted elements, title kept, fits, has controls: got %s, want %s", path, got, want)
		}
	}
	shows("/audit?outcome=denied", 0, "Password")
	shoot("login")
	tab.LogIn("admin", "not the password")
	if page := tab.Eval("document.body.innerText"); !strings.Contains(page, "is wrong") {
		t.Error(page)
	}
	tab.LogIn("admin", h.Password)
	if at := tab.Eval("location.href"); at != h.URL+"/audit?outcome=denied" {
		t.Fatalf("the login led to %s", at)
	}
	tab.Complaints = nil // the 401 that held the form

	shows("/", 6, hostile, "<b>x</b>", "12 is due", "gap", "revoked", "partial")
	shoot("hosts")
	shows("/?q=DB-", 2)
	shows("/flags", 1, "ecords 2 to 3 are missing")
	shoot("flags")
	shows("/flags/1", 0, "Record 4, as first sent")
	shows("/audit", 50, hostile, "never written")
	shoot("audit")
	shows(tab.Eval(`document.querySelector('[rel=next]').getAttribute('href')`), 18, "app-0 ")
	shows("/records", 50, hostile, "withheld")
	shows("/audit?outcome=partly+denied", 1, hostile)
	shows(tab.Eval(`document.querySelector('tbody a').getAttribute('href')`), 0, hostile)
	shows("/audit?outcome=denied", 1, `bash "rm *": deny`)
	export := tab.Eval(`document.querySelector('.button').getAttribute('href')`)
	shows("/audit?person=DBA", 1, "on-call, dba")
	shows("/audit?q=%22%3E%3Cimg", 1)
	shows("/audit?q=%25", 0, "No call matches")
	for _, url := range tab.Requests {
		if !strings.HasPrefix(url, h.URL+"/") && !strings.HasPrefix(url, "data:") {
			t.Errorf("the page asked for %s", url)
		}
	}
	if len(tab.Complaints) > 0 {
		t.Error(tab.Complaints)
	}
	body := h.Call("GET", export, "", nil, "Cookie", h.LogIn()).Body
	if bytes.Count(body, []byte(`"kind":"denied"`)) != 1 || bytes.Count(body, []byte("\n")) != 2 {
		t.Errorf("the export is not the search: %s", body)
	}
	shows("/audit?since=%3Cb%3Eyesterday", 0, "is not a day")
}
