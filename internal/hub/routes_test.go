package hub_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub"
	"ambit/internal/hub/hubtest"
	"ambit/internal/hub/route"
	"ambit/internal/testkit"
)

// eachRoute runs a test for each row of the table, with a path that the row matches.
func eachRoute(t *testing.T, test func(t *testing.T, r route.Route, method, path string)) {
	for _, r := range hub.New(hub.Options{}).Routes() {
		method, path, _ := strings.Cut(r.Pattern, " ")
		path = regexp.MustCompile(`\{.*?\}`).ReplaceAllString(strings.TrimSuffix(path, "{$}"), "x")
		t.Run(r.Pattern, func(t *testing.T) { test(t, r, method, path) })
	}
}

func TestEveryRouteChecksItsCredential(t *testing.T) {
	h := testkit.NewHub(t)
	victim, victims := h.Enrol("victim-name", "victim-group")
	push(t, h, "victim-group", 1)
	head := decode[hubapi.Receipt](t,
		h.Call("POST", hubapi.PathAudit, victims, hubtest.Log(t, hubtest.Command("victim-command"))[0]).Body).Head
	_, others := h.Enrol("other", "web")
	gone, revoked := h.Enrol("gone", "web")
	h.Admin("host", "revoke", gone.ID)
	login, ended := h.LogIn(), h.LogIn()
	expect(t, "logging out", h.Call("POST", "/logout", "", nil, "Cookie", ended), http.StatusSeeOther, "")
	token := h.Token("web")
	aim := "?host=" + victim.ID + "&group=victim-group&missing=" + head.String()

	eachRoute(t, func(t *testing.T, r route.Route, method, path string) {
		for _, c := range []struct {
			name, credential, cookie string
			opens                    route.Access
		}{
			{name: "no credential"},
			{name: "an unknown one", credential: hubapi.NewCredential()},
			{name: "a revoked one", credential: revoked},
			{name: "an enrolment token", credential: token},
			{name: "an ended login", cookie: ended},
			{name: "a host's credential as a login", cookie: route.LoginCookie + "=" + others},
			{name: "another host's", credential: others, opens: route.Host},
			{name: "a login", cookie: login, opens: route.Admin},
		} {
			if c.opens == route.Admin && r.Access == route.Admin {
				continue // the tests of the page do that
			}
			reply := h.Call(method, path+aim, c.credential, nil, "Cookie", c.cookie)
			refused := reply.Status == http.StatusUnauthorized
			if r.Access != route.Public && refused == (c.opens == r.Access) {
				t.Errorf("with %s: %d %s", c.name, reply.Status, reply.Body)
			}
			for _, secret := range []string{"victim-", victim.ID, head.Hash} {
				if bytes.Contains(reply.Body, []byte(secret)) {
					t.Errorf("with %s, the reply tells of another host: %s", c.name, reply.Body)
				}
			}
		}
		if method != "GET" {
			expect(t, "from another site",
				h.Call(method, path, others, nil, "Cookie", login, "Sec-Fetch-Site", "same-site"),
				http.StatusForbidden, "another site")
			expect(t, "from an older browser",
				h.Call(method, path, others, nil, "Cookie", login, "Origin", "http://a.example"),
				http.StatusForbidden, "another site")
		}
	})
	expect(t, "the victim's head", h.Call("GET", hubapi.PathAuditHead, victims, nil), http.StatusOK, head.Hash)
	expect(t, "a revoked host", h.Call("GET", hubapi.PathHost, revoked, nil),
		http.StatusUnauthorized, string(hubapi.Revoked))
}

// The body is announced and never sent, so a hub that waited for it would not answer.
func TestEveryRouteRefusesALargeBodyUnread(t *testing.T) {
	h := testkit.NewHub(t)
	_, credential := h.Enrol("a", "web")
	login := h.LogIn()
	eachRoute(t, func(t *testing.T, r route.Route, method, path string) {
		conn, err := net.Dial("tcp", strings.TrimPrefix(h.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
		fmt.Fprintf(conn,
			"%s %s HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer %s\r\nCookie: %s\r\nContent-Length: %d\r\n\r\n",
			method, path, credential, login, r.MaxBody+1)
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusRequestEntityTooLarge {
			t.Error(reply.Status)
		}
	})
	for _, path := range []string{hubapi.PathEnrol, "/login"} {
		unannounced := io.MultiReader(strings.NewReader(strings.Repeat("a", 20<<10)))
		reply, err := http.Post(h.URL+path, "application/x-www-form-urlencoded", unannounced)
		if err != nil {
			t.Fatal(err)
		}
		if reply.Body.Close(); reply.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("%s in chunks: %s", path, reply.Status)
		}
	}
	expect(t, "many lines", h.Call("POST", hubapi.PathAudit, credential,
		bytes.Repeat([]byte("\n"), hubapi.MaxBatchLines+1)), http.StatusRequestEntityTooLarge, "lines")
}

func TestEveryRouteHasARate(t *testing.T) {
	h := testkit.NewHub(t, "--behind-proxy")
	_, noisy := h.Enrol("noisy", "web")
	_, calm := h.Enrol("calm", "web")
	login, spent := h.LogIn(), h.LogIn()
	flood := func(t *testing.T, burst int, call func(i int) testkit.HubReply) {
		for i := range 20*burst + 500 {
			if reply := call(i); reply.Status == http.StatusTooManyRequests {
				if i < burst || reply.Header.Get("Retry-After") == "" {
					t.Errorf("refused at request %d, with Retry-After %q", i+1, reply.Header.Get("Retry-After"))
				}
				return
			}
		}
		t.Error("never refused")
	}
	eachRoute(t, func(t *testing.T, r route.Route, method, path string) {
		cookie := login
		if path == "/logout" {
			cookie = spent
		}
		flood(t, r.Rate.Burst, func(i int) testkit.HubReply { // only the last hop is the proxy's word
			return h.Call(method, path, noisy, nil, "Cookie", cookie,
				"X-Forwarded-For", fmt.Sprintf("192.0.2.%d, 2001:db8::%x", i%250, i))
		})
		if r.Access != route.Admin &&
			h.Call(method, path, calm, nil, "X-Forwarded-For", "192.0.2.1").Status == http.StatusTooManyRequests {
			t.Error("another caller was refused too")
		}
	})
	flood(t, 100, func(int) testkit.HubReply { return h.Call("GET", hubapi.PathHost, hubapi.NewCredential(), nil) })
	expect(t, "a host at a stranger's address", h.Call("GET", hubapi.PathHost, calm, nil), http.StatusOK, "calm")
}

func TestAForwardedAddressNeedsAStatedProxy(t *testing.T) {
	h := testkit.NewHub(t)
	var statuses []int
	for i := range 200 {
		statuses = append(statuses,
			h.Call("GET", "/metrics", "", nil, "X-Forwarded-For", fmt.Sprint("192.0.2.", i)).Status)
	}
	if !slices.Contains(statuses, http.StatusTooManyRequests) {
		t.Error("a header got round the rate")
	}
}
