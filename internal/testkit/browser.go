package testkit

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
)

// A Browser is headless Chromium. It opens file: URLs and pages on loopback, and can resolve no other name.
type Browser struct {
	t    testing.TB
	path string
}

// NewBrowser finds chromium on PATH, as Need does.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	return &Browser{t, Need(t, "chromium")}
}

// Load returns the document at url as it stands once its scripts have run, and the lines
// that it logged to the console, which include each breach of its Content-Security-Policy.
func (b *Browser) Load(url string) (document *html.Node, console []string) {
	b.t.Helper()
	out := b.run("--enable-logging=stderr", "--dump-dom", url)
	for line := range strings.Lines(out.Stderr) {
		if strings.Contains(line, ":CONSOLE") {
			console = append(console, line)
		}
	}
	document, err := html.Parse(strings.NewReader(out.Stdout))
	if err != nil {
		b.t.Fatal(err)
	}
	return document, console
}

func (b *Browser) run(args ...string) Outcome {
	b.t.Helper()
	profile := b.t.TempDir()
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.path, append(browserFlags(profile), args...)...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "HOME="+profile), 10*time.Second
	out := Finish(b.t, cmd)
	if out.Code != 0 || out.Stdout == "" && out.Stderr == "" {
		b.t.Fatalf("chromium exited with %d:\n%s", out.Code, out.Stderr)
	}
	return out
}

func browserFlags(profile string) []string {
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--user-data-dir=" + profile,
		"--host-resolver-rules=MAP " + InsecureHost +
			" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it will not start as root otherwise
	}
	return flags
}
