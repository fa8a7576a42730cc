package testkit

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit/fakemodel"
)

// A Host is a scratch home and git project in which the real ambit talks to a scripted model.
type Host struct {
	Root, Home, Project string
	Model               *fakemodel.Server
	Env                 []string
	t                   testing.TB
	launcher            []string // what starts ambit, if anything
}

// NewHost writes config as the user's opencode.json. In it, and in Write, $ROOT stands for the scratch folder.
func NewHost(t testing.TB, config string, steps ...fakemodel.Step) *Host {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := &Host{Root: root, Home: root + "/home", Project: root + "/project", Model: fakemodel.New(t, steps...), t: t}
	h.Env = []string{"HOME=" + h.Home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0"}
	h.Write("../home/.config/opencode/config.json", ProviderConfig(h.Model.URL))
	h.Write("../home/.config/opencode/opencode.json", config)
	h.Write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[safe]\ndirectory = *\n")
	h.Write("a.txt", "original\n")
	h.Shell("git init -q")
	t.Cleanup(h.endLiveSessions)
	return h
}

// ProviderConfig points ambit at a scripted model.
func ProviderConfig(url string) string {
	return `{"model": "local/scripted", "provider": {"local": {"options": {"baseURL": "` + url +
		`"}, "models": {"scripted": {"limit": {"context": 200000}}}}}}`
}

// Path resolves a name against the project.
func (h *Host) Path(name string) string { return filepath.Join(h.Project, name) }

// Write makes a file, and its folders.
func (h *Host) Write(name, content string) {
	h.t.Helper()
	content = strings.ReplaceAll(content, "$ROOT", h.Root)
	err := errors.Join(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755),
		os.WriteFile(h.Path(name), []byte(content), 0o644))
	if err != nil {
		h.t.Fatal(err)
	}
}

// Read returns a file's content, or "" if there is no such file.
func (h *Host) Read(name string) string {
	data, _ := os.ReadFile(h.Path(name))
	return string(data)
}

// Shell runs a script in the project, outside ambit, and returns its output.
func (h *Host) Shell(script string) string {
	h.t.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = h.Project, h.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// Command is ambit in the project, not yet started.
func (h *Host) Command(args ...string) *exec.Cmd {
	line := slices.Concat(h.launcher, []string{Binary()}, args)
	cmd := exec.CommandContext(h.t.Context(), line[0], line[1:]...)
	cmd.Dir, cmd.Env = h.Project, h.Env
	return cmd
}

// OwnAccount makes Home the account's own home for later commands. A test needs that before it enrols, as an
// enrolment would otherwise bind the real account.
func (h *Host) OwnAccount() {
	h.t.Helper()
	Need(h.t, "unshare")
	Need(h.t, "mount")
	h.Write("../passwd", "root:x:0:0::"+h.Home+":/bin/sh\n")
	h.launcher = []string{"unshare", "--mount", "--propagation", "private"}
	if os.Geteuid() != 0 {
		h.launcher = append(h.launcher, "--map-root-user")
	}
	h.launcher = append(h.launcher, "sh", "-ec", `mount --bind "$0" /etc/passwd; exec "$@"`, h.Root+"/passwd")
	if out, err := h.Command("version").CombinedOutput(); err != nil {
		Lacks(h.t, "cannot mount a private /etc/passwd: "+string(out))
	}
}

// An Outcome is how a run ended.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Run runs ambit to its end, with no terminal.
func (h *Host) Run(args ...string) Outcome {
	h.t.Helper()
	return Finish(h.t, h.Command(args...))
}

// Finish runs cmd to its end.
func Finish(t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Told returns the tool results of the model's last request.
func (h *Host) Told() []string {
	h.t.Helper()
	requests := h.Model.Requests()
	if len(requests) == 0 {
		h.t.Fatal("the model received no request")
	}
	return requests[len(requests)-1].Texts("tool")
}
