package records

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"database/sql"
	"encoding/base64"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// sharedSecret has the form of a GitHub token.
const sharedSecret = "ghp_" + "Zq8Lm2Xv7Rt4Yw9Kp3Nd6Hs1Bf5Gc0Ja8UeT"

// A tappedHub is the real hub, behind a proxy that keeps all that it is sent.
type tappedHub struct {
	*testkit.Hub
	t       *testing.T
	address string
	down    atomic.Bool
	uploads atomic.Int32

	mu       sync.Mutex
	received bytes.Buffer
}

func newTappedHub(t *testing.T, flags ...string) *tappedHub {
	h := &tappedHub{Hub: testkit.NewHub(t, flags...), t: t}
	behind, _ := url.Parse(h.URL)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // the hub ends first
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.down.Load() {
			w.WriteHeader(http.StatusNotFound) // as a proxy says that has lost its hub
			return
		}
		dump, _ := httputil.DumpRequest(r, true)
		h.mu.Lock()
		h.received.Write(dump)
		h.mu.Unlock()
		if r.Method == http.MethodPut {
			h.uploads.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	h.address = front.URL
	return h
}

func (h *tappedHub) enrol(host *testkit.Host) {
	h.t.Helper()
	host.OwnAccount()
	cmd := host.Command("hub", "enrol", h.address)
	cmd.Stdin = strings.NewReader(h.Token("web"))
	if out := testkit.Finish(h.t, cmd); out.Code != 0 {
		h.t.Fatal(out)
	}
}

func (h *tappedHub) neverHad(texts ...string) {
	h.t.Helper()
	h.mu.Lock()
	all := h.received.String() + h.Log()
	h.mu.Unlock()
	var stored []byte
	files, _ := filepath.Glob(h.Database + "*")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		stored = append(stored, content...)
	}
	all += string(stored)
	for _, text := range texts {
		if at := strings.Index(all, text); at >= 0 {
			h.t.Errorf("the hub had %s: %q", text, all[max(at-200, 0):min(at+100, len(all))])
		}
	}
}

func (h *tappedHub) fetch(link string) testkit.HubReply {
	return h.Call(http.MethodGet, "/s/"+hubapi.ShareID(link)+"/data", "", nil)
}

// read decrypts a share as the manual describes.
func (h *tappedHub) read(link string) string {
	h.t.Helper()
	h.state(link, "active")
	sealed := h.fetch(link).Body
	block, err := aes.NewCipher(keyBytesOf(link))
	if err != nil {
		h.t.Fatal(err)
	}
	gcm, _ := cipher.NewGCM(block)
	plain, err := gcm.Open(nil, sealed[1:13], sealed[13:], []byte("ambit share 1 "+hubapi.ShareID(link)))
	if err != nil {
		h.t.Fatal(err)
	}
	return string(plain)
}

func (h *tappedHub) state(link, want string) {
	h.t.Helper()
	reply := h.fetch(link)
	if got := reply.Header.Get("Ambit-Share-State"); got != want ||
		(reply.Status == http.StatusOK) != (want == "active") {
		h.t.Fatalf("the share is %q with status %d, want %s", got, reply.Status, want)
	}
}

// stored is the bytes of ciphertext in the hub's database.
func (h *tappedHub) stored() (n int) {
	h.t.Helper()
	db, err := sql.Open("sqlite", "file:"+h.Database+"?mode=ro&_pragma=busy_timeout(10000)")
	if err == nil {
		defer db.Close()
		err = db.QueryRow("SELECT coalesce(sum(length(content)), 0) FROM shares").Scan(&n)
	}
	if err != nil {
		h.t.Fatal(err)
	}
	return n
}

func keyOf(link string) string { return link[strings.IndexByte(link, '#')+1:] }

func keyBytesOf(link string) []byte {
	key, _ := base64.RawURLEncoding.DecodeString(keyOf(link))
	return key
}

func linkIn(t *testing.T, text string) string {
	t.Helper()
	link := regexp.MustCompile(`http://[\d.:]+/s/[a-z2-7]{26}#[\w-]{43}`).FindString(text)
	if link == "" {
		t.Fatalf("there is no link in:\n%s", text)
	}
	return link
}

type sharingHost struct {
	keptHost
	hub *tappedHub
}

func newSharingHost(t *testing.T, settings string, hubFlags ...string) sharingHost {
	t.Parallel()
	h := sharingHost{newKeptHost(t, settings), newTappedHub(t, hubFlags...)}
	h.hub.enrol(h.Host)
	return h
}

// talk runs a turn, and returns the session's id and all that was printed.
func (h sharingHost) talk(prompt, answer string, flags ...string) (id, output string) {
	h.t.Helper()
	h.Model.Add(fakemodel.Say(answer))
	output = h.exits(0, append([]string{"run", prompt}, flags...)...)
	return regexp.MustCompile(`ses_\w+`).FindString(h.exits(0, "session", "list")), output
}

func (h sharingHost) share(args ...string) string {
	h.t.Helper()
	return linkIn(h.t, h.exits(0, append([]string{"share", "--yes"}, args...)...))
}

func (h sharingHost) uploaded(want int32) {
	h.t.Helper()
	if got := h.hub.uploads.Load(); got != want {
		h.t.Fatalf("the hub got %d uploads, want %d", got, want)
	}
}

func TestShareIsRedactedAndUnreadableToTheHub(t *testing.T) {
	h := newSharingHost(t, "{}")
	h.Write("app.conf", "# PLANTED-file\ndb_password = Kx7vPq29mZr4\n")
	h.Write("db.secret", "Zq8vLw3nT6yB1xR5\n")
	h.Model.Add(fakemodel.All(fakemodel.Think("PLANTED-thought"), fakemodel.Read("app.conf")),
		fakemodel.Read("db.secret"))
	// The title is cut inside the token, and the password stands bare before it shows what it is.
	prompt := "PLANTED-prompt, and is Kx7vPq29mZr4 right? Use " + sharedSecret
	id, _ := h.talk(prompt, "PLANTED-answer")

	testkit.Contains(t, h.exits(2, "share"), "messages", "bytes", "redactions", "--yes")
	testkit.Contains(t, h.exits(0, "share", "--show"), "PLANTED-prompt", "[REDACTED:")
	testkit.Contains(t, h.exits(2, "share", "-y", "--expires", "1y"), "90d")
	h.uploaded(0)

	out := h.Run("share", id, "--yes")
	link := linkIn(t, out.Stdout)
	if out.Stdout != link+"\n" {
		t.Errorf("standard output is %q", out.Stdout)
	}
	first := h.hub.fetch(link).Body
	testkit.Contains(t, out.Stderr, humanize.Comma(int64(len(first)))+" bytes")
	shown := h.hub.read(link)
	testkit.Contains(t, shown, "PLANTED-prompt", "PLANTED-file", "[REDACTED:")
	for _, secret := range []string{"Kx7vPq29mZr4", "Zq8vLw3nT6yB1xR5", sharedSecret[:12]} {
		if strings.Contains(shown+out.Stderr, secret) {
			t.Errorf("%s was shared:\n%s", secret, shown)
		}
	}

	h.talk("once more", "PLANTED-later", "-c")
	if strings.Contains(h.hub.read(link), "once more") {
		t.Error("a manual share was updated unasked")
	}
	if again := h.share(); again != link || bytes.Equal(h.hub.fetch(link).Body[1:13], first[1:13]) {
		t.Errorf("an update must keep the link and change the nonce: %s", again)
	}
	testkit.Contains(t, h.hub.read(link), "once more")
	testkit.Contains(t, h.exits(0, "share", "--list"), id, link)
	testkit.Contains(t, h.exits(0, "doctor"), "sharing", "only on /share")
	h.exits(0, "hub", "sync")
	testkit.Contains(t, h.hub.Admin("audit", "export"), "share.update", hubapi.ShareID(link))
	h.hub.neverHad(planted, "Kx7vPq29mZr4", sharedSecret[:12], keyOf(link), string(keyBytesOf(link)))
}

func TestShareNeedsAHubAndPermission(t *testing.T) {
	h := newSharingHost(t, "{}")
	id, _ := h.talk("hello", "hi")
	link := h.share()

	h.configure(`{"perimeter": ["models.example.com"]}`)
	testkit.Contains(t, h.exits(1, "share", "-y"), "perimeter")

	h.configure(`{"share": "disabled"}`)
	h.Write("opencode.json", `{"share": "auto"}`)
	h.Env = append(h.Env, `OPENCODE_CONFIG_CONTENT={"share": "auto"}`)
	testkit.Contains(t, h.exits(2, "share", "-y", "--trust"), "disabled")
	h.talk("another", "hi", "--trust")
	h.uploaded(1)
	h.exits(0, "unshare", id)
	h.hub.state(link, "revoked")

	alone := sharingHost{keptHost: newKeptHost(t, `{"share": "auto"}`)}
	_, said := alone.talk("hello", "hi")
	testkit.Contains(t, said, "not enrolled with a hub")
	testkit.Contains(t, alone.exits(2, "share", "-y"), "not enrolled with a hub", "ambit export --format html")
}

func TestShareAuto(t *testing.T) {
	h := newSharingHost(t, "{}")
	old, _ := h.talk("from before", "hi")
	h.configure(`{"share": "auto"}`)
	h.talk("still private", "hi", "-s", old)
	_, said := h.talk("not kept", "hi", "--ephemeral")
	testkit.Contains(t, said, "not shared automatically")
	h.uploaded(0)

	_, said = h.talk("PLANTED first", "one")
	link := linkIn(t, said)
	h.hub.down.Store(true)
	_, said = h.talk("second", "the answer still comes", "-c")
	testkit.Contains(t, said, "the answer still comes", "not up to date")
	h.hub.down.Store(false)
	h.talk("third", "three", "-c")
	testkit.Contains(t, h.hub.read(link), "PLANTED first", "second", "three")

	h.hub.Admin("share", "revoke", link)
	_, said = h.talk("fourth", "four", "-c")
	testkit.Contains(t, said, "was revoked")
	h.talk("fifth", "five", "-c")
	h.hub.state(link, "revoked")
	h.uploaded(3)
	h.hub.neverHad(planted, keyOf(link))
}

func TestShareEndsEachWay(t *testing.T) {
	h := newSharingHost(t, "{}", "--silent-after", "1s")
	for name, end := range map[string]func(id, link string){
		"unshare":      func(_, _ string) { h.exits(0, "unshare") },
		"by link":      func(_, link string) { h.exits(0, "unshare", "<"+link+">") },
		"delete":       func(id, _ string) { h.exits(0, "session", "delete", id) },
		"purge":        func(_, _ string) { h.exits(0, "purge", "--yes") },
		"administered": func(_, link string) { h.hub.Admin("share", "revoke", hubapi.ShareID(link)) },
		"on the page": func(_, link string) {
			cookie, path := h.hub.LogIn(), "/shares/"+hubapi.ShareID(link)+"/revoke"
			testkit.Contains(t, string(h.hub.Call("GET", "/shares", "", nil, "Cookie", cookie).Body), path)
			h.hub.Call("POST", path, "", nil)
			h.hub.state(link, "active")
			h.hub.Call("POST", path, "", nil, "Cookie", cookie)
		},
		"retention": func(_, _ string) {
			h.configure(`{"storage": {"retention": "1ms"}}`)
			h.talk("later", "hi")
			h.configure("{}")
		},
	} {
		t.Log(name)
		id, _ := h.talk(name, "hi")
		link := h.share()
		end(id, link)
		if h.hub.state(link, "revoked"); h.hub.stored() != 0 {
			t.Errorf("%s: the hub keeps the content", name)
		}
	}
	h.talk("brief", "hi")
	link := h.share("--expires", "1s")
	testkit.Eventually(t, func() bool { return h.hub.stored() == 0 }, h.hub.Log)
	h.hub.state(link, "expired")
	if next := h.share(); keyOf(next) == keyOf(link) {
		t.Error("an expired link came back")
	}
}

func TestShareThatCannotBeRevokedKeepsItsSession(t *testing.T) {
	h := newSharingHost(t, "{}")
	private, _ := h.talk("private", "hi")
	id, _ := h.talk("shared", "hi")
	link := h.share()
	h.hub.down.Store(true)
	testkit.Contains(t, h.exits(1, "unshare"), "could not be revoked")
	testkit.Contains(t, h.exits(1, "session", "delete", id), "not deleted", "--forget")
	testkit.Contains(t, h.exits(1, "purge", "--all", "--yes"), "not deleted", id)
	if list := h.exits(0, "session", "list"); !strings.Contains(list, id) || strings.Contains(list, private) {
		t.Errorf("only the shared session should be left:\n%s", list)
	}
	h.hub.state(link, "active")
	h.hub.down.Store(false)
	h.exits(0, "session", "delete", id)
	h.hub.state(link, "revoked")

	id, _ = h.talk("orphan", "hi")
	link = h.share()
	h.exits(0, "hub", "leave")
	newTappedHub(t).enrol(h.Host)
	testkit.Contains(t, h.exits(1, "session", "delete", id), "now belongs to")
	testkit.Contains(t, h.exits(0, "unshare", "--forget", id), "NOT revoked")
	h.exits(0, "session", "delete", id)
	h.hub.state(link, "active")
}

func TestShareOfAnEncryptedSession(t *testing.T) {
	h := newSharingHost(t, "{}")
	h.configure(`{"storage": {"recipients": ["` + h.ageKey("../key") + `"]}}`)
	id, _ := h.talk("PLANTED", "hi")
	testkit.Contains(t, h.exits(2, "share", "-y", id), "encrypted")
	for _, end := range [][]string{{"unshare", id}, {"session", "delete", id}} {
		link := h.share("--identity", h.Path("../key"))
		testkit.Contains(t, h.hub.read(link), planted)
		h.isFreeOf(planted, keyOf(link), string(keyBytesOf(link)))
		testkit.Contains(t, h.exits(0, "share", "--list"), "needs --identity")
		h.exits(0, end...)
		h.hub.state(link, "revoked")
	}
}

func TestShareFromAnEarlierDataFolder(t *testing.T) {
	t.Parallel()
	h := sharingHost{newKeptHost(t, "{}"), newTappedHub(t)}
	h.restore("plain")
	h.hub.enrol(h.Host)
	id := regexp.MustCompile(`ses_\w+`).FindString(h.exits(0, "session", "list"))
	testkit.Contains(t, h.hub.read(h.share(id)), id)
}

func TestShareRoutesGuardOwnersAndLimits(t *testing.T) {
	t.Parallel()
	hub := newTappedHub(t)
	_, owner := hub.Enrol("owner", "web")
	_, other := hub.Enrol("other", "web")
	id, late := strings.Repeat("a", 26), strings.Repeat("b", 26)
	for _, c := range []struct {
		method, path, credential, body string
		status                         int
	}{
		{"PUT", id, owner, "mine", 200}, {"PUT", id, other, "theirs", 403}, {"DELETE", id, other, "", 403},
		{"PUT", id, "", "nobody's", 401}, {"DELETE", id, "", "", 401}, {"PUT", id, owner, "", 400}, {"PUT", "short",
			owner, "x", 400},
		{"PUT", id + "?lifetime=0", owner, "x", 400}, {"PUT", id + "?lifetime=7776001", owner, "x", 400},
		{"DELETE", late, owner, "", 200}, {"PUT", late, owner, "overtaken by its revoke", 200}, {"PUT", late, other,
			"x", 403},
	} {
		if reply := hub.Call(c.method, hubapi.PathShares+c.path, c.credential,
			[]byte(c.body)); reply.Status != c.status {
			t.Errorf("%s %s %q: %d %s", c.method, c.path, c.body, reply.Status, reply.Body)
		}
	}
	if got := string(hub.fetch(id).Body); got != "mine" {
		t.Errorf("the share holds %q", got)
	}
	hub.state(late, "revoked")
}

func TestShareFromTheTerminal(t *testing.T) {
	h := newSharingHost(t, "{}")
	h.Env = append(h.Env, "TERM=xterm-256color")
	h.talk("hello", "the whole answer")
	term := testkit.OnTerminal(t, h.Command("share"))
	term.Expect("Share it?")
	term.Type("r\n")
	term.Expect("the whole answer")
	term.Type("\n")
	if code := term.Wait(); code != 1 {
		t.Fatalf("exit %d:\n%s", code, term.Output())
	}
	h.uploaded(0)

	term, _ = fixture.OnDumbTerminal(t, h.Host, "-c")
	for _, step := range [][2]string{{"%> ", "/share 12h\n"}, {"A number", "1\n"}, {"> the whole answer", ""},
		{"A number", "2\n"}, {"revokes it", ""}, {"%> ", ""}} {
		term.Expect(step[0])
		term.Type(step[1])
	}
	link := linkIn(t, term.Output())
	testkit.Contains(t, h.hub.read(link), "the whole answer")
	term.Type("/unshare\n")
	term.Expect("is revoked")
	h.hub.state(link, "revoked")
}

func TestShareFromDiscord(t *testing.T) {
	t.Parallel()
	g, hub := fixture.NewGuild(t, "", fakemodel.Say("PLANTED answer")), newTappedHub(t)
	hub.enrol(g.Host)
	thread := g.Start().Open("what is wrong?")
	g.WaitTurns(thread, 1)
	g.Holds("the refusal", g.Eve.Command(thread, "share", nil).WaitReply().Content, "not allowed")
	g.Pat.Command(thread, "share", map[string]string{"expires": "12h"}).WaitReply()
	ask := g.WaitAsk(thread, "Share this session?")
	g.Holds("the question", ask.Content, "2 messages", "0 redactions")
	g.Holds("the refusal", g.Pat.Click(ask, "Share").WaitReply().Content, "approvers")
	g.Ann.Click(ask, "Read it first").WaitReply()
	g.Holds("the attachment", string(g.WaitText(thread, "All that would be shared").Files[0].Data), "PLANTED answer")
	if n := hub.uploads.Load(); n != 0 {
		t.Fatalf("%d uploads before anyone accepted", n)
	}
	g.Ann.Click(ask, "Share")
	link := linkIn(t, g.WaitText(thread, "Shared until").Content)
	testkit.Contains(t, hub.read(link), "PLANTED answer")

	g.Stop(syscall.SIGTERM)
	g.Write("../home/.config/opencode/opencode.json", `{"share": "auto"}`)
	g.Start()
	g.Holds("the reply", g.Pat.Command(thread, "unshare", nil).WaitReply().Content, "revoked")
	hub.state(link, "revoked")
	g.Model.Add(fakemodel.Say("PLANTED by itself"))
	testkit.Contains(t, hub.read(linkIn(t, g.WaitText(g.Open("and now?"), "Shared until").Content)),
		"PLANTED by itself")
	hub.neverHad(planted, keyOf(link))
}

func TestShareIsDisabledByASignedPolicy(t *testing.T) {
	h := fixture.NewManagedHost(t, `{"share": "auto"}`, fakemodel.Say("hi"))
	h.Sign(fixture.EtcAmbit+"policy.json", fixture.Policy(1, `"share": "disabled"`))
	hub := newTappedHub(t)
	hub.enrol(h.Host)
	h.Expect(0, "hi", "run", "hello")
	h.Expect(2, "sharing is disabled", "share", "--yes")
	if n := hub.uploads.Load(); n != 0 {
		t.Errorf("the hub got %d uploads", n)
	}
}

func TestShareAutoOnTheScreen(t *testing.T) {
	h := newSharingHost(t, `{"share": "auto"}`)
	h.Env = append(h.Env, "TERM=xterm-256color")
	h.Model.Add(fakemodel.Say("first over"), fakemodel.Say("second over"))
	s := fixture.OpenScreen(t, h.Host)
	s.Type("one\r")
	s.Expect("first over", "Shared until", "/s/")
	link := linkIn(t, h.exits(0, "share", "--list"))
	s.Expect(fixture.AtRest)
	s.Type("/unshare\r")
	s.Expect("is revoked, and the hub has deleted its copy." + fixture.AtRest)
	s.Type("two\r")
	s.Expect("second over" + fixture.AtRest)
	s.Type("/share\r")
	s.Expect("4 messages", "Read it first")
	h.hub.state(link, "revoked")
	h.uploaded(1)
}
