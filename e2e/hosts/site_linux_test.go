package hosts

import (
	_ "embed"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/server"
)

//go:embed site.sh
var siteScript string

const (
	allowAll  = `{"permission": "allow"}`
	threeHost = "--host web-1 --host web-2 --host db-1"
)

// A site is what site.sh makes, with a scripted model.
type site struct {
	*server.Server
	t     testing.TB
	model *fakemodel.Server
}

// newSite takes pairs of a host and its user's config.
func newSite(t testing.TB, configs ...string) *site {
	testkit.Need(t, "ssh")
	s := &site{Server: server.New(t, testkit.Binary()), t: t, model: fakemodel.New(t)}
	s.sh(siteScript, "MODEL="+testkit.ProviderConfig("http://127.0.0.1:8080/v1"))
	for i := 0; i < len(configs); i += 2 {
		s.configure(configs[i], configs[i+1])
	}
	target, err := url.Parse(s.model.URL)
	testkit.Must(t, err)
	listener, err := s.Listen("127.0.0.1:8080")
	testkit.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: target.Host})
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // A quick reply would close the request's body.
		proxy.ServeHTTP(w, r)
	})}
	go func() { _ = web.Serve(listener) }()
	t.Cleanup(func() { _ = web.Close() })
	return s
}

func (s *site) sh(script string, env ...string) string {
	s.t.Helper()
	return s.Must(s.t, script, env...)
}

func (s *site) configure(name, config string) {
	s.sh(`echo "$C" >/hosts/`+name+`/home/.config/ambit/ambit.json`, "C="+config)
}

// holding names the hosts that have a file, such as home/made.
func (s *site) holding(name string) string {
	return strings.TrimSpace(s.sh(`cd /hosts; for h in *; do [ ! -e $h/` + name + ` ] || printf '%s ' $h; done`))
}

func (s *site) command(line string) *exec.Cmd {
	return s.Command(s.t.Context(), "ann", "bash", "-c", "exec ambit "+line)
}

func (s *site) ambit(line string) testkit.Outcome { return testkit.Finish(s.t, s.command(line)) }

// run has the model make the calls with nobody to answer, and returns their results.
func (s *site) run(flags string, calls ...fakemodel.Step) ([]string, testkit.Outcome) {
	s.t.Helper()
	s.model.Add(append(calls, fakemodel.Say("DONE"))...)
	outcome := s.ambit("run " + flags + " 'mend it'")
	if !strings.Contains(outcome.Stdout, "DONE") {
		s.t.Fatalf("%+v", outcome)
	}
	told := s.lastRequest().Texts("tool")
	return told[max(len(told)-len(calls), 0):], outcome
}

func (s *site) lastRequest() fakemodel.Request {
	requests := s.model.Requests()
	return requests[len(requests)-1]
}

func on(hosts, command string) fakemodel.Step {
	return fakemodel.CallWith("bash", "host", hosts, "command", command)
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
