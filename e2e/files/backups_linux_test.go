package files

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestWhatMayBeTheLastFormOfAFileIsKept(t *testing.T) {
	if !testkit.InOwnProcess(t, true) {
		return
	}
	const junk = `echo junk > $TMPDIR/junk; `
	for _, c := range []struct{ command, kept string }{
		{`tar czf $TMPDIR/x.tgz uploads; rm -r uploads`, "x.tgz"},
		{`mkdir -p $TMPDIR/a/b/c; base64 uploads/deep/a > $TMPDIR/a/b/c/saved; rm -r uploads`, "saved"},
		{`base64 uploads/deep/a > $(mktemp -d)/saved; : > uploads/deep/a`, "saved"},
		{`cp uploads/deep/a $TMPDIR/saved; sed -i d uploads/deep/a`, "saved"},
		{`echo unrelated > $TMPDIR/a; base64 uploads/deep/a > $TMPDIR/saved; rm uploads/deep/a`, "asaved"},
		{`gzip < uploads/deep/a > $TMPDIR/x.gz; truncate -s 0 uploads/deep/a`, "x.gz"},
		{`tar czf $TMPDIR/x.tgz uploads; echo more >> uploads/deep/a; echo new > b; rm b`, ""},
		{junk + `rm $TMPDIR/junk; rm -r uploads; sleep 0.1; tar czf $TMPDIR/x.tgz a.txt`, ""},
	} {
		t.Run("", func(t *testing.T) {
			h, places := scratchHost(t, `{"permission": "allow"}`, false)
			h.Model.Add(fakemodel.Bash(c.command))
			out := h.Run("run", "go")
			left := h.Shell(
				"find " + places[1] + " -path '*/ambit-*/tmp/*' -type f -printf '%f\\n' | sort | tr -d '\\n'")
			if left != c.kept || strings.Contains(out.Stderr, "were kept in") != (c.kept != "") {
				t.Errorf("%s\nleft %q, want %q: %+v", c.command, left, c.kept, out)
			}
		})
	}
}

func TestADumpIsKeptOnceAServerCouldHaveDestroyedItsSource(t *testing.T) {
	testkit.Need(t, "curl")
	const dump = `mkdir -p $TMPDIR/a/b; echo precious > $TMPDIR/a/b/rows; id; `
	for name, c := range map[string]struct {
		network, drop string
		kept          bool
	}{
		"by address":        {"allow", `curl -s --noproxy '*' $SERVER`, true},
		"through the proxy": {"allow", `curl -s --noproxy '' -x $http_proxy $SERVER`, true},
		"by a socket":       {"allow", `curl -s --noproxy '*' --unix-socket ../db.sock http://db/`, true},
		"refused":           {"deny", `curl -s --noproxy '*' $SERVER`, false},
		"never asked":       {"allow", `true`, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.NotFoundHandler())
			defer server.Close()
			rules := `{"*": "` + c.network + `", "` + server.Listener.Addr().String() + `": "` + c.network + `"}`
			h := testkit.NewHost(t, `{"permission": {"*": "allow", "network": `+rules+`}}`, fakemodel.Bash(dump+c.drop))
			socket, err := net.Listen("unix", h.Root+"/db.sock")
			testkit.Must(t, err)
			defer socket.Close()
			go func() { _ = server.Config.Serve(socket) }()
			h.Shell("mkdir ../tmp")
			h.Env = append(h.Env, "TMPDIR="+h.Root+"/tmp", "SERVER="+server.URL)
			out := h.Run("run", "go")
			kept := len(holding(h, "precious", h.Root+"/tmp")) == 1
			if kept != c.kept || strings.Contains(out.Stderr, "were kept in") != c.kept {
				t.Errorf("kept is %v: %+v", kept, out)
			}
		})
	}
}

func TestAFileThatACrashToreIsNamedWithBothVersions(t *testing.T) {
	testkit.Need(t, "strace")
	h := testkit.NewHost(t, `{}`, fakemodel.Edit("a.txt", "original", "new"))
	h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.Root+"/rescued")
	h.Shell("ln a.txt other-name")
	// The kill comes after the new text is written, and before the rest of the old is cut off.
	crash := h.Command("run", "go")
	killer := exec.Command("strace", "-f", "-o", "/dev/null", "-P", h.Path("a.txt"), "-e",
		"inject=ftruncate:signal=KILL")
	crash.Path, crash.Args = killer.Path, append(killer.Args, crash.Args...)
	if out, _ := crash.CombinedOutput(); h.Read("a.txt") != "new\ninal\n" {
		t.Fatalf("the file holds %q: %s", h.Read("a.txt"), out)
	}
	for range 2 {
		testkit.Contains(t, h.Run("run", "again").Stderr, h.Path("a.txt")+`" was cut short`)
	}
	if got := h.Shell("cd ../rescued/rescue/.ambit-*; cat old new"); strings.TrimSpace(got) != "original\nnew" {
		t.Errorf("the copies hold %q", got)
	}
	h.Shell("cp ../rescued/rescue/.ambit-*/old a.txt")
	if out := h.Run("run", "again"); strings.Contains(out.Stderr, "cut short") ||
		h.Shell("ls -A ../rescued/rescue") != "" {
		t.Errorf("the copies of a mended file are still there: %+v", out)
	}
}
