// Package link tests one host behind a link, and `ambit mcp serve`.
package link

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"ambit/internal/agent/transcript"
	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/toolcall"
	"ambit/internal/session/question"
	"ambit/internal/testkit"
)

// The client is in this process, so ssh runs this binary to ask, and Install copies it.
func TestMain(m *testing.M) {
	switch {
	case link.IsAskpass(os.Args, os.Getenv):
		if link.Askpass(os.Args, os.Getenv, os.Stdout) != nil {
			os.Exit(1)
		}
		os.Exit(0)
	case len(os.Args) > 1 && os.Args[1] == "link":
		panic(syscall.Exec(os.Getenv("REAL_AMBIT"), os.Args, os.Environ()))
	}
	os.Exit(testkit.Main(m))
}

// pipeSSH stands in for ssh. It runs the command here, after the noise of a login.
const pipeSSH = `#!/bin/sh
for last; do :; done
if [ "$1" = -G ]; then
	name=${last#ssh://}; printf 'hostname %s\nport 22\n' "${name%:*}"
	[ "$name" != behind ] || echo "proxyjump 10.0.0.1,192.0.2.9:22"
	exit
fi
echo $$ >"$HOME/../ssh.pid"
cd "$HOME/../project" && printf 'Welcome\n{"ID":1}\nno line end' && exec sh -c "exec $last"
`

// A rig is a host, and an operator's client for it.
type rig struct {
	*testkit.Host
	*link.Client
	t    testing.TB
	opts link.Options

	mu      sync.Mutex
	asked   []question.Question
	answers []question.Choice
	shown   strings.Builder // all progress and notices
}

func newRig(t testing.TB, config string, change ...func(*rig)) *rig {
	r := &rig{Host: testkit.NewHost(t, config), t: t}
	bin := t.TempDir()
	testkit.Must(t, os.WriteFile(bin+"/ssh", []byte(pipeSSH), 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	r.opts = link.Options{
		Host: "web", Dialer: egress.New(egress.Options{}), Ask: r.ask, Notice: r.show,
		Environ: append(slices.Clone(r.Env), "PATH="+filepath.Dir(testkit.Binary())+":/usr/bin:/bin",
			"SSH_CONNECTION=10.1.1.1 40000 10.1.1.2 22", "REAL_AMBIT="+testkit.Binary()),
		Terms: link.Terms{
			Operator: "ann@laptop", Conversation: transcript.NewID("ses"),
			Models: []link.Model{{Name: "ollama/small", Endpoint: "http://127.0.0.1:11434"}},
		},
	}
	for _, f := range change {
		f(r)
	}
	var err error
	r.Client, err = link.New(r.opts)
	testkit.Must(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) show(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shown.WriteString(text)
}

func (r *rig) ask(_ context.Context, q question.Question) (question.Answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = append(r.asked, q)
	if len(r.answers) == 0 {
		return question.Answer{}, question.ErrNoAnswer
	}
	a := q.Choose(r.answers[0])
	a.By, r.answers = "ann", r.answers[1:]
	return a, nil
}

func toolCall(tool string, pairs ...string) toolcall.Call {
	arguments := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		arguments[pair[0]] = pair[1]
	}
	input, _ := json.Marshal(arguments)
	return toolcall.Call{ID: transcript.NewID("call"), Tool: tool, Input: string(input)}
}

func (r *rig) callAs(ctx context.Context, g host.Guest, tool string, pairs ...string) link.Result {
	return r.Call(ctx, g, toolCall(tool, pairs...), func(p toolcall.Progress) { r.show(p.Title + p.Output) })
}

func (r *rig) call(tool string, pairs ...string) link.Result {
	return r.callAs(r.t.Context(), host.Guest{}, tool, pairs...)
}

func (r *rig) bash(command string) link.Result { return r.call("bash", "command", command) }

// must returns the output of a call that has to work.
func (r *rig) must(result link.Result) string {
	r.t.Helper()
	if result.Failure != nil {
		r.t.Fatalf("the call failed: %+v", result.Failure)
	}
	return result.Output
}

func (r *rig) awaitFile(name string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() bool { return r.Read(name) != "" }, func() string { return "there is no " + name })
}

// hostPath makes the programs in the folder bin of the scratch root the only ambit on PATH.
func hostPath(r *rig) { r.opts.Environ = append(r.opts.Environ, "PATH="+r.Root+"/bin:/usr/bin:/bin") }

func script(r *rig, name, text string) {
	r.Write(name, "#!/bin/sh\n"+text)
	testkit.Must(r.t, os.Chmod(r.Path(name), 0o755))
}
