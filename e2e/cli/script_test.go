package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// TestScript runs testdata/script. A script starts in $WORK, with $HOME at $WORK/home, and has these commands too:
//
//	exits CODE PROGRAM ARG...   exec, expecting that exit code
//	model FILE                  queue the scripted model's steps, one a line: "say TEXT" or "TOOL JSON"
//	sent [N]                    print all that the model received, or its Nth request (-1 is the last)
//	expand FILE...              replace variables in files
func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Setenv("HOME", home)
			env.Setenv("PATH", filepath.Dir(testkit.Binary())+":"+os.Getenv("PATH"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Values[modelKey{}] = &scriptedModel{t: t}
			return os.MkdirAll(home, 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "model": queueSteps, "sent": sent, "expand": expand,
		},
	})
}

type modelKey struct{}

type scriptedModel struct {
	t      *testing.T
	server *fakemodel.Server
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func queueSteps(ts *testscript.TestScript, _ bool, args []string) {
	m := ts.Value(modelKey{}).(*scriptedModel)
	if m.server == nil {
		m.server = fakemodel.New(m.t)
		ts.Setenv("MODEL_URL", m.server.URL)
		// The lowest of the user's files, which leaves opencode.json to the script.
		dir := filepath.Join(ts.Getenv("HOME"), ".config", "opencode")
		ts.Check(os.MkdirAll(dir, 0o700))
		ts.Check(os.WriteFile(filepath.Join(dir, "config.json"), []byte(testkit.ProviderConfig(m.server.URL)), 0o600))
	}
	for line := range strings.Lines(withVariables(ts, ts.ReadFile(args[0]))) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "":
		case "say":
			m.server.Add(fakemodel.Say(rest))
		default:
			m.server.Add(fakemodel.Call(word, rest))
		}
	}
}

func sent(ts *testscript.TestScript, _ bool, args []string) {
	requests := ts.Value(modelKey{}).(*scriptedModel).server.Requests()
	if len(args) > 0 {
		n, err := strconv.Atoi(args[0])
		ts.Check(err)
		if n < 0 {
			n += len(requests) + 1
		}
		if n < 1 || n > len(requests) {
			ts.Fatalf("the model received %d requests", len(requests))
		}
		requests = requests[n-1 : n]
	}
	out := ts.Stdout()
	for _, r := range requests {
		_, err := out.Write(append([]byte(r.Body), '\n'))
		ts.Check(err)
	}
}

func expand(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(withVariables(ts, ts.ReadFile(name))), 0o600))
	}
}

// withVariables replaces only the script's own variables, so shell text keeps its dollars.
func withVariables(ts *testscript.TestScript, text string) string {
	return strings.NewReplacer("$WORK", ts.Getenv("WORK"), "$MODEL_URL", ts.Getenv("MODEL_URL")).Replace(text)
}
