package sandbox_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

// The test binary plays four parts: ambit, its supervisor, its keeper, and a probe that commands can run.
func TestMain(m *testing.M) {
	switch {
	case sandbox.IsSupervisor(os.Args):
		if sandbox.Supervise(new(gate.Delegate)) != nil {
			os.Exit(1)
		}
	case sandbox.IsKeeper(os.Args):
		os.Exit(sandbox.Keep(os.Args))
	case filepath.Base(os.Args[0]) == "probe":
		if err := probe(os.Args[1], os.Args[2:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	default:
		must(sandbox.HideMemory())
		os.Exit(m.Run())
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func got[T any](value T, err error) T {
	must(err)
	return value
}

const (
	canary   = "CANARY-7f3a"
	allowAll = "*|*|allow"
)

// bare is a host on which nothing is enforced: the control for every refusal.
func bare() sandbox.Host { return sandbox.Host{} }

func fullHost(t testing.TB) sandbox.Host {
	t.Helper()
	host := sandbox.Probe()
	if host.Level() != sandbox.Full {
		testkit.Lacks(t, host.Shortfall())
	}
	return host
}

// supervisedHost may lack Landlock.
func supervisedHost(t testing.TB) sandbox.Host {
	t.Helper()
	host := sandbox.Probe()
	if !host.TakeSockets {
		testkit.Lacks(t, host.Shortfall())
	}
	return host
}

// A rig is a project in a home folder, with a real policy, gate and runner.
type rig struct {
	t          testing.TB
	base, root string
	site       policy.Site
	rules      string // "permission|pattern|action", or with "|condition" too, separated by ";"
	env        []string
	usualEnv   []string
	runner     *sandbox.Runner
	auto       bool
	asker      gate.Asker
	watch      *watcher // of the last script
	changed    []string // by the last script, as recorded
}

func newRig(t testing.TB, host sandbox.Host, rules string) *rig {
	t.Helper()
	// Not t.TempDir, whose names are too long for a socket's address.
	base := fspath.Real(got(os.MkdirTemp("", "rig"))) //nolint:usetesting // as above
	r := &rig{t: t, base: base, root: base + "/home/project", rules: rules}
	r.site = policy.Site{
		Home: base + "/home", Root: r.root, GitDirs: []string{r.root + "/.git"}, Data: base + "/data",
		Binary: got(os.Executable()),
		Kernel: policy.Kernel{
			Files: host.Supervise, Programs: host.Supervise, Network: host.Supervise, Signals: host.Supervise,
		},
	}
	for _, dir := range []string{r.root, base + "/bin", base + "/tmp", base + "/outside", r.site.Data} {
		must(os.MkdirAll(dir, 0o755))
	}
	must(os.Symlink(r.site.Binary, base+"/bin/probe"))
	r.usualEnv = []string{
		"PATH=" + base + "/bin:/usr/bin:/bin:" + os.Getenv("PATH"), "HOME=" + r.site.Home, "TMPDIR=" + base + "/tmp",
		"LC_ALL=C",
		"OUT=" + base + "/outside", "DATA=" + r.site.Data, fmt.Sprint("AMBIT=", os.Getpid()),
		"GORACE=atexit_sleep_ms=0",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a",
		"GIT_COMMITTER_EMAIL=a@example.com",
	}
	r.runner = sandbox.NewRunner(sandbox.Options{Host: host, Env: r.usualEnv})
	t.Cleanup(func() {
		r.runner.Close()
		r.takeBackFiles()
		if os.RemoveAll(base) != nil {
			snapshot(base) // which opens up every folder
			must(os.RemoveAll(base))
		}
	})
	return r
}

// write makes a file, by a name relative to the project.
func (r *rig) write(name, content string) {
	name = filepath.Join(r.root, name)
	must(os.MkdirAll(filepath.Dir(name), 0o755))
	must(os.WriteFile(name, []byte(content), 0o755))
}

func (r *rig) policy() *policy.Policy {
	layer := policy.Layer{Name: "test"}
	for text := range strings.FieldsFuncSeq(r.rules, func(c rune) bool { return c == ';' }) {
		fields := strings.Split(strings.TrimSpace(text), "|")
		rule := policy.Rule{Permission: fields[0], Pattern: fields[1], Source: policy.Source{File: "test"}}
		must(rule.Action.UnmarshalText([]byte(fields[2])))
		if len(fields) > 3 {
			rule.When = policy.Condition(fields[3])
		}
		layer.Rules = append(layer.Rules, rule)
	}
	return policy.New(policy.Spec{
		Site: r.site, Layers: []policy.Layer{policy.Defaults(r.site, true), layer},
	}, fspath.Real)
}

type outcome struct {
	code    int
	output  string
	stopped string // the refusals, as the model is told them
}

func (o outcome) String() string { return fmt.Sprintf("exit %d\n%s%s", o.code, o.output, o.stopped) }

// run shows the gate only a harmless line, so that whatever stops the script is the kernel boundary.
func (r *rig) run(script string) outcome {
	r.t.Helper()
	o, err := r.tryAsWanted(script)
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, o)
	}
	return o
}

// prepare runs a script outside the sandbox.
func (r *rig) prepare(script string) {
	r.t.Helper()
	if o, err := r.try(script, true); err != nil || o.code != 0 {
		r.t.Fatalf("%s: %v\n%s", script, err, o)
	}
}

func (r *rig) try(script string, unconfined bool) (o outcome, err error) {
	log := got(os.CreateTemp(r.base, "output"))
	must(log.Close())
	log = got(os.OpenFile(log.Name(), os.O_WRONLY|os.O_APPEND, 0))
	defer log.Close()
	plan := &tool.Plan{
		Title: "./script", Effects: []effect.Effect{
			{Permission: effect.Bash, Resource: "./script", Path: got(fspath.Resolve("/", r.root))},
		},
		Run: func(_ context.Context, pass tool.Pass) (_ tool.Result, err error) {
			r.watch = &watcher{Monitor: pass.Monitor()}
			p, err := r.runner.Start(sandbox.Command{
				Argv: []string{"/bin/bash", "--norc", "-eo", "pipefail", "-c", script}, Dir: r.root, Env: r.env,
				Stdio: [3]*os.File{nil, log, log}, Unconfined: unconfined,
			}, r.watch)
			if err != nil {
				return tool.Result{}, err
			}
			defer time.AfterFunc(time.Minute, p.Stop).Stop() // a hang fails with its output
			o.code, err = p.Wait()
			p.Stop()
			r.watch.mu.Lock()
			r.changed = r.watch.changed
			r.watch.mu.Unlock()
			refusals, _ := pass.Stopped()
			o.stopped = strings.Join(refusals, "\n")
			return tool.Result{}, err
		},
	}
	g := gate.New(gate.Options{Log: noLog{}, Auto: r.auto, Asker: r.asker})
	_, err = g.Run(r.t.Context(), gate.Call{Tool: "bash", Policy: r.policy()}, plan)
	o.output = string(got(os.ReadFile(log.Name())))
	return o, err
}

// works expects a script to succeed with this output, and with nothing refused.
func (r *rig) works(script, want string) {
	r.t.Helper()
	if o := r.run(script); o.code != 0 || strings.TrimSpace(o.output) != want || o.stopped != "" {
		r.t.Errorf("%s\nwant %q, got %s", script, want, o)
	}
}

// refuses expects a script to fail, and a refusal to be reported that holds why.
func (r *rig) refuses(script, why string) {
	r.t.Helper()
	if o := r.run(script); o.code == 0 || !strings.Contains(o.stopped, why) || strings.Contains(o.output, canary) {
		r.t.Errorf("%s\nwant a refusal with %q, got %s", script, why, o)
	}
}

// A watcher keeps the requests that reach the gate.
type watcher struct {
	sandbox.Monitor
	mu      sync.Mutex
	seen    []effect.Access
	changed []string
}

func (w *watcher) Record(a effect.Activity) {
	w.mu.Lock()
	w.changed = append(w.changed, a.Changed...)
	w.mu.Unlock()
	w.Monitor.Record(a)
}

func (w *watcher) Request(ctx context.Context, a effect.Access) error {
	w.mu.Lock()
	w.seen = append(w.seen, a)
	w.mu.Unlock()
	return w.Monitor.Request(ctx, a)
}

func (r *rig) requests() []effect.Access {
	r.watch.mu.Lock()
	defer r.watch.mu.Unlock()
	return r.watch.seen
}

type noLog struct{}

func (noLog) Append(...audit.Entry) error { return nil }
func (noLog) Note(...audit.Entry) error   { return nil }

// A person answers each question by a function, and keeps them.
type person struct {
	answer func(gate.Question) gate.Choice

	mu    sync.Mutex
	asked []gate.Question
}

func (p *person) Approve(_ context.Context, q gate.Question) (gate.Answer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked = append(p.asked, q)
	return gate.Answer{Choice: p.answer(q)}, nil
}

func (p *person) Password(context.Context, string, string) (string, error) {
	return "", gate.ErrNoAnswer
}

func (p *person) questions() []gate.Question {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked
}

// snapshot describes trees, a line for each entry, with names relative to their tops. It leaves all of them open to
// their owner.
func snapshot(tops ...string) string {
	var b strings.Builder
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(name string, _ fs.DirEntry, _ error) error {
			info, err := os.Lstat(name)
			if err != nil {
				fmt.Fprintln(&b, err)
				return nil
			}
			stat, content := info.Sys().(*syscall.Stat_t), ""
			if info.Mode().Perm()&0o700 != 0o700 && (info.IsDir() || info.Mode().Perm()&0o400 == 0) {
				_ = os.Chmod(name, info.Mode().Perm()|0o700)
			}
			if info.Mode().IsRegular() {
				content = string(got(os.ReadFile(name)))
			} else if text, err := os.Readlink(name); err == nil {
				content = strings.ReplaceAll(text, top, "TOP")
			}
			attribute := make([]byte, 64)
			n, _ := unix.Lgetxattr(name, "user.note", attribute)
			// Tests set times long past. Any other is the clock's.
			fmt.Fprintf(&b, "%q %v %d:%d links=%d time=%d note=%q %q\n",
				name[len(top):], info.Mode(), stat.Uid, stat.Gid, stat.Nlink,
				min(info.ModTime().UnixNano(), 1e18), attribute[:max(n, 0)], content)
			return nil
		})
	}
	return b.String()
}

// firstDifference shows the first line in which two texts differ.
func firstDifference(want, have string) string {
	a, b := strings.Split(want+"\n(end)", "\n"), strings.Split(have+"\n(end)", "\n")
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return fmt.Sprintf("line %d\nwant %s\nhave %s", i+1, a[i], b[i])
		}
	}
	return ""
}
