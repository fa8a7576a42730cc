package egress_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"ambit/internal/egress"
	"ambit/internal/testkit"
)

func saying(t *testing.T, text string) *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, text)
	}))
	t.Cleanup(s.Close)
	return s
}

func get(client *http.Client, address string) (status int, text string, err error) {
	response, err := client.Get(address)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

func TestOnHost(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": true, "127.8.0.1": true, "::1": true, "[::1]": true, "::ffff:127.0.0.1": true, "0.0.0.0": true,
		"localhost": true, "LocalHost.": true, "llm.localhost": true,
		"": false, "localhost.example.test": false, "127.0.0.1.example.test": false,
		"198.51.100.7": false, "2001:db8::1": false,
	} {
		if got := egress.OnHost(host); got != want {
			t.Errorf("OnHost(%q) = %v", host, got)
		}
	}
}

func TestTheProxyIsUsedButNeverForThisHost(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	env := map[string]string{"http_proxy": saying(t, "proxy").URL, "NO_PROXY": "198.51.100.8"}
	d := egress.New(egress.Options{Getenv: func(name string) string { return env[name] }})
	direct := saying(t, "direct").URL
	for address, want := range map[string]string{
		"http://model.example.test/": "proxy", "http://198.51.100.7/": "proxy",
		"http://198.51.100.8/": "", direct: "direct",
		strings.Replace(direct, "127.0.0.1", "0.0.0.0", 1):       "direct",
		strings.Replace(direct, "127.0.0.1", "llm.localhost", 1): "direct",
	} {
		if _, got, err := get(d.Client(egress.Model), address); got != want {
			t.Errorf("%s: got %q, %v; want %q", address, got, err, want)
		}
	}
	_, _, err := get(d.Client(egress.Discovery), "http://198.51.100.7/")
	if _, refused := errors.AsType[*egress.RefusedError](err); !refused {
		t.Errorf("discovery of another host: %v", err)
	}
}

func TestRedirectsStayWithinTheOrigin(t *testing.T) {
	elsewhere := saying(t, "elsewhere")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	for _, purpose := range []egress.Purpose{egress.Model, egress.Discovery, egress.WebFetch} {
		for to, want := range map[string]int{"/here": http.StatusOK, elsewhere.URL: http.StatusTemporaryRedirect} {
			status, _, err := get(egress.New(egress.Options{}).Client(purpose), server.URL+"?to="+url.QueryEscape(to))
			if status != want {
				t.Errorf("%s, to %s: status %d, %v", purpose, to, status, err)
			}
		}
	}
}

func TestAConnectionNeedsAPurpose(t *testing.T) {
	_, err := egress.New(egress.Options{}).DialContext(t.Context(), "", saying(t, "").Listener.Addr().String())
	if err == nil {
		t.Error("connected")
	}
}
