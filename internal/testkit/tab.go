package testkit

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// InsecureHost is a name for loopback that a Tab does not take for a secure context.
const InsecureHost = "plain.test"

// A Tab is a page in a browser that stays open, for pages that go on working after they have loaded.
type Tab struct {
	*Browser
	Requests   []string // the URLs that pages asked for
	Complaints []string // uncaught exceptions, and breaches of a Content-Security-Policy

	to      *os.File
	from    *bufio.Reader
	session string
	calls   int
	loads   int
}

type params map[string]any

// Tab starts the browser, which ends with the test.
func (b *Browser) Tab() *Tab {
	b.t.Helper()
	commands, to, err := os.Pipe()
	b.check(err)
	from, answers, err := os.Pipe()
	b.check(err)
	profile := b.t.TempDir()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	cmd := exec.CommandContext(ctx, b.path,
		append(browserFlags(profile), "--remote-debugging-pipe", "--hide-scrollbars", "about:blank")...)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "HOME="+profile), []*os.File{commands, answers}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	b.check(cmd.Start())
	commands.Close()
	answers.Close()
	b.t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
		to.Close()
		from.Close()
	})
	t := &Tab{Browser: b, to: to, from: bufio.NewReader(from)}
	var target struct{ TargetID, SessionID string }
	t.call("Target.createTarget", params{"url": "about:blank"}, &target)
	t.call("Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true}, &target)
	t.session = target.SessionID
	for _, domain := range []string{"Page", "Network", "Runtime", "Log"} {
		t.call(domain+".enable", params{}, nil)
	}
	return t
}

func (b *Browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal("chromium: ", err)
	}
}

// Visit loads url afresh, and returns the value of the JavaScript expression until, once it has one.
func (t *Tab) Visit(url, until string) string {
	t.t.Helper()
	for _, url := range []string{"data:text/plain,", url} {
		loads := t.loads
		for t.call("Page.navigate", params{"url": url}, nil); t.loads == loads; {
			t.next()
		}
	}
	return t.Eval(`new Promise(done => { const look = () => (` + until + `) ? done(` + until +
		`) : requestAnimationFrame(look); look() })`)
}

// Eval returns the value of a JavaScript expression, as text.
func (t *Tab) Eval(expression string) string {
	t.t.Helper()
	var out struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	t.call("Runtime.evaluate",
		params{"expression": "Promise.resolve(" + expression + ").then(String)", "awaitPromise": true}, &out)
	if out.ExceptionDetails != nil {
		t.t.Fatalf("%s: %s", expression, out.ExceptionDetails)
	}
	return out.Result.Value
}

// Click clicks the first element that the selector finds, and waits for the page that it leads to.
func (t *Tab) Click(selector string) {
	t.t.Helper()
	loads := t.loads
	t.Eval(`(e => { e.focus(); setTimeout(() => e.click()) })(document.querySelector(` + strconv.Quote(selector) + `))`)
	for t.loads == loads {
		t.next()
	}
}

// TrustAnyCertificate lets the tab open a test's own TLS server.
func (t *Tab) TrustAnyCertificate() {
	t.call("Security.setIgnoreCertificateErrors", params{"ignore": true}, nil)
}

// Resize gives the window that size.
func (t *Tab) Resize(width, height int) {
	t.call("Emulation.setDeviceMetricsOverride",
		params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Capture saves a PNG of the page in a window of that size, with the colour scheme "light" or "dark".
func (t *Tab) Capture(file, scheme string, width, height int) {
	t.t.Helper()
	t.call("Emulation.setEmulatedMedia",
		params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
	t.Resize(width, height)
	var shot struct{ Data []byte }
	t.call("Page.captureScreenshot", params{}, &shot)
	t.check(os.WriteFile(file, shot.Data, 0o644))
}

type devtoolsMessage struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (t *Tab) call(method string, p params, result any) {
	t.t.Helper()
	t.calls++
	request := params{"id": t.calls, "method": method, "params": p}
	if t.session != "" {
		request["sessionId"] = t.session
	}
	data, err := json.Marshal(request)
	t.check(err)
	_, err = t.to.Write(append(data, 0))
	t.check(err)
	m := t.next()
	for m.ID != t.calls {
		m = t.next()
	}
	if m.Error != nil {
		t.t.Fatalf("%s: %s", method, m.Error)
	}
	if result != nil {
		t.check(json.Unmarshal(m.Result, result))
	}
}

func (t *Tab) next() (m devtoolsMessage) {
	t.t.Helper()
	data, err := t.from.ReadBytes(0)
	t.check(err)
	t.check(json.Unmarshal(data[:len(data)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		t.loads++
	case "Network.requestWillBeSent":
		var event struct{ Request struct{ URL string } }
		if t.check(json.Unmarshal(m.Params, &event)); !strings.HasPrefix(event.Request.URL, "data:") {
			t.Requests = append(t.Requests, event.Request.URL)
		}
	case "Runtime.exceptionThrown", "Log.entryAdded":
		if text := string(m.Params); m.Method != "Log.entryAdded" || strings.Contains(text, `"source":"security"`) {
			t.Complaints = append(t.Complaints, text)
		}
	}
	return m
}
