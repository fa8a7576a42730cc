package records

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/share"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

const hostileMarkup = `</pre></script><script>window.owned=1</script><img src="/stolen" ` +
	`onerror="window.owned=1">[x](javascript:owned=1)`

// TestShareViewer leaves screenshots in $AMBIT_TEST_SHOTS, if that is set.
func TestShareViewer(t *testing.T) {
	h := newSharingHost(t, "{}")
	tab := testkit.NewBrowser(t).Tab()
	shots := cmp.Or(os.Getenv("AMBIT_TEST_SHOTS"), t.TempDir())
	shoot := func(name, scheme string, width, height int) {
		tab.Capture(filepath.Join(shots, "share-"+name+".png"), scheme, width, height)
	}
	visit := func(url, state, text string) {
		t.Helper()
		if got := tab.Visit(url, "document.body.dataset.state"); got != state {
			t.Fatalf("%s is %s, want %s", url, got, state)
		}
		testkit.Contains(t, tab.Eval("document.body.innerText"), text)
		const foreign = `[...document.querySelectorAll("#content *")]` +
			`.filter(e => e.matches("script,img,a,form,iframe,style,svg") ||
			e.getAttributeNames().some(n => n != "class")).length`
		got := tab.Eval(foreign + ` + " " + window.owned + " " + document.title`)
		if got != "0 undefined Shared session · ambit" {
			t.Fatalf("the payload got through: %s", got)
		}
	}

	h.Write("app.conf", "log_level = debug\ndb_password = Kx7vPq29mZr4\nworkers = 4\n")
	h.Model.Add(fakemodel.All(fakemodel.Say("I will look at the log and the config."),
		fakemodel.Bash("seq -f 'DEBUG cache miss for key %g' 40")), fakemodel.Read("app.conf"),
		fakemodel.Call("edit", `{"filePath": "app.conf", "oldString": "debug", "newString": "warn"}`),
		fakemodel.WriteText("long.conf", strings.Repeat("one more line\n", 30)),
		fakemodel.Bash("printf '%-30s' Filesystem Size Used Mounted"))
	h.talk("Why is the disk on web-3 filling up?",
		"## Cause\nThe app logs at **debug** level. I set `log_level` to `warn`. To apply it:\n```\n"+
			"systemctl reload app\n```")
	h.talk("What is this line? "+hostileMarkup, "An attempt at injection:\u202e "+hostileMarkup, "-c")
	link := h.share()
	visit(link, "shown", hostileMarkup)
	testkit.Contains(t, tab.Eval("document.body.innerText"), "Why is the disk", "[REDACTED:", "expires")
	shoot("light", "light", 1100, 1500)
	shoot("dark", "dark", 1100, 1500)
	shoot("phone", "light", 390, 844)
	if text := tab.Eval("document.body.innerText"); strings.Contains(text, "one more line") {
		t.Errorf("a long diff is not folded:\n%s", text)
	}
	const columns = `[...document.querySelectorAll("pre")].find(e => e.innerText.startsWith("Filesystem"))`
	if tab.Eval(columns+".scrollWidth > innerWidth && document.documentElement.scrollWidth <= innerWidth") != "true" {
		t.Error("on a phone, output is to keep its columns and scroll by itself")
	}
	testkit.Contains(t, tab.Eval(`(document.getElementById("fold").click(), document.body.innerText)`), "key 40",
		"+one more line")

	address, _, _ := strings.Cut(link, "#")
	visit(link+".", "shown", "Why is the disk")
	visit(link[:len(link)-5], "keyless", "lacks its key")
	visit(address, "keyless", "lacks its key")
	shoot("keyless", "light", 900, 520)
	visit(address+"#"+strings.Repeat("A", 43), "wrongkey", "does not fit")
	visit(strings.Replace(link, "127.0.0.1", testkit.InsecureHost, 1), "insecure", "secure context")
	visit(share.NewLink(h.hub.address).URL(), "unknown", "no such share")
	h.exits(0, "unshare")
	visit(link, "revoked", "was revoked")
	shoot("revoked", "dark", 900, 520)
	brief := h.share("--expires", "1s")
	testkit.Eventually(t, func() bool {
		time.Sleep(250 * time.Millisecond) // asking faster would meet the hub's rate limit
		return h.hub.fetch(brief).Status != http.StatusOK
	}, h.hub.Log)
	visit(brief, "expired", "has expired")

	_, credential := h.hub.Enrol("rogue", "web")
	for payload, text := range map[string]string{
		`["main","",["script","","window.owned=1"]]`:                                       "",
		`["main","",["a","","log in again"]]`:                                              "",
		`["main","",["p",{"onclick":"owned=1"},"x"]]`:                                      "",
		`["main","",[["p"],"","x"]]`:                                                       "",
		`["main","",{"__proto__":{"innerHTML":"<img>"}}]`:                                  "",
		`["main","",` + strings.Repeat(`["div","",`, 50) + `"x"` + strings.Repeat("]", 51): "",
		`["main",""` + strings.Repeat(`,""`, 500_001) + "]":                                "",
		hostileMarkup: "", `null`: "", `"text"`: "",
		`["main","",["p","bad\" onclick=\"owned=1","<img src=x>\u202egnp"]]`: "<img src=x>\ufffdgnp",
	} {
		rogue := share.NewLink(h.hub.address)
		sealed, err := rogue.Seal([]byte(payload))
		if err != nil {
			t.Fatal(err)
		}
		h.hub.Call(http.MethodPut, hubapi.PathShares+rogue.ID, credential, sealed)
		if text == "" {
			visit(rogue.URL(), "malformed", "cannot be shown")
		} else {
			visit(rogue.URL(), "shown", text)
		}
	}

	for _, url := range tab.Requests {
		if !strings.Contains(url, "/s/") && !strings.HasSuffix(url, "/favicon.ico") {
			t.Errorf("the viewer asked for %s", url)
		}
	}
	if len(tab.Complaints) > 0 {
		t.Errorf("the browser complained: %q", tab.Complaints)
	}
	// The policy would stop a slip in the script too.
	testkit.Contains(t, tab.Eval(`(() => { try { document.body.innerHTML = "<b>" } catch (e) { return e } })()`),
		"TrustedHTML")
	h.hub.neverHad(keyOf(link), "Referer:")
}
