package gate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/tool"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/record/audit"
	"ambit/internal/testkit"
)

// A session is a gate with a real audit log and a real policy, in a scratch project.
type session struct {
	*gate.Gate
	t      *testing.T
	site   policy.Site
	policy *policy.Policy
	log    *watchedLog
	runs   atomic.Int32 // plans that ran
}

func newSession(t *testing.T, opts gate.Options, layers ...policy.Layer) *session {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Must(t, err)
	site := policy.Site{
		Home: root + "/home", Root: root + "/project", Data: root + "/data",
		Kernel: policy.Kernel{Files: true, Programs: true, Network: true, Signals: true},
	}
	for _, dir := range []string{site.Home, site.Root, site.Data} {
		testkit.Must(t, os.Mkdir(dir, 0o700))
	}
	log, err := audit.Open(site.Data, audit.Options{})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = log.Close() })

	s := &session{t: t, site: site, log: &watchedLog{Log: log}}
	layers = append([]policy.Layer{policy.Defaults(site, true)}, layers...)
	s.policy = policy.New(policy.Spec{Site: site, Layers: layers}, fspath.Real)
	opts.Log = s.log
	s.Gate = gate.New(opts)
	return s
}

// A watchedLog knows whether its last write waited for the disk, which the files do not show.
type watchedLog struct {
	*audit.Log
	durable atomic.Bool
}

func (l *watchedLog) Append(entries ...audit.Entry) error {
	err := l.Log.Append(entries...)
	l.durable.Store(err == nil)
	return err
}

func (l *watchedLog) Note(entries ...audit.Entry) error {
	l.durable.Store(false)
	return l.Log.Note(entries...)
}

func rule(permission effect.Permission, pattern string, action policy.Action) policy.Layer {
	r := policy.Rule{Permission: string(permission), Pattern: pattern, Action: action,
		Source: policy.Source{File: "test"}}
	return policy.Layer{Name: "test", Rules: []policy.Rule{r}}
}

func askForBash() policy.Layer { return rule(effect.Bash, "*", policy.Ask) }

// bash puts a command line to the gate. Nothing is started: during, if set, stands for what the command does.
func (s *session) bash(ctx context.Context, line string, during func(tool.Pass)) error {
	return s.bashBy(ctx, "", line, during)
}

func (s *session) bashBy(ctx context.Context, author, line string, during func(tool.Pass)) error {
	plan := &tool.Plan{
		Title:   line,
		Effects: []effect.Effect{{Permission: effect.Bash, Resource: line, Path: s.path(".")}},
		Run: func(_ context.Context, pass tool.Pass) (tool.Result, error) {
			s.runs.Add(1)
			if during != nil {
				during(pass)
			}
			return tool.Result{Output: "done"}, nil
		},
	}
	call := gate.Call{
		Session: "ses_1", Agent: "build", ID: line, Tool: "bash", Input: fmt.Sprintf(`{"command": %q}`, line),
		Policy: s.policy, Author: author,
	}
	_, err := s.Run(ctx, call, plan)
	return err
}

// path resolves a name against the project.
func (s *session) path(name string) fspath.Path {
	path, err := fspath.Resolve(s.site.Root, name)
	if err != nil {
		s.t.Error(err)
	}
	return path
}

// remove asks, as a running command would, to remove a file. It makes the file first.
func (s *session) remove(pass tool.Pass, name string) error {
	file := filepath.Join(s.site.Root, name)
	testkit.Must(s.t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, nil, 0o644)))
	access := effect.Access{Permission: effect.Edit, Path: s.path(name), Operation: effect.Remove}
	return pass.Monitor().Request(s.t.Context(), access)
}

// decisions reads the log from disk, which checks its chain too.
func (s *session) decisions() (all []audit.Decision) {
	s.t.Helper()
	for r, err := range audit.Records(s.site.Data, nil) {
		testkit.Must(s.t, err)
		if r.Decision != nil {
			all = append(all, *r.Decision)
		}
	}
	return all
}

// wantRecords compares the whole log with a few words for each record.
func (s *session) wantRecords(want ...string) {
	s.t.Helper()
	var got []string
	for r, err := range audit.Records(s.site.Data, nil) {
		testkit.Must(s.t, err)
		switch {
		case r.Proposal != nil:
			got = append(got, "proposed "+r.Proposal.Title)
		case r.Decision != nil && r.Decision.Allowed:
			got = append(got, "allowed by "+string(r.Decision.By))
		case r.Decision != nil:
			got = append(got, "refused by "+string(r.Decision.By))
		case r.Result != nil:
			got = append(got, "result")
		}
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the log holds %q, want %q", got, want)
	}
}

func (s *session) wantRuns(want int32) {
	s.t.Helper()
	if got := s.runs.Load(); got != want {
		s.t.Errorf("%d plans ran, want %d", got, want)
	}
}

func wantRefusal(t *testing.T, err error, by audit.Decider) {
	t.Helper()
	if refusal, ok := errors.AsType[*gate.Refusal](err); !ok || refusal.By != by {
		t.Errorf("got %v, want a refusal by %s", err, by)
	}
}

// An askerFunc answers questions, and never gives a password.
type askerFunc func(context.Context, gate.Question) (gate.Answer, error)

func (f askerFunc) Approve(ctx context.Context, q gate.Question) (gate.Answer, error) {
	return f(ctx, q)
}

func (askerFunc) Password(context.Context, string, string) (string, error) {
	return "", gate.ErrNoAnswer
}

// answering gives these choices in order. The test fails if there are more questions, or fewer.
func answering(t *testing.T, choices ...gate.Choice) askerFunc {
	t.Cleanup(func() {
		if len(choices) > 0 {
			t.Errorf("%d expected questions never came", len(choices))
		}
	})
	return func(_ context.Context, q gate.Question) (gate.Answer, error) {
		if len(choices) == 0 {
			t.Errorf("an unexpected question about %v", q.Asks[0].Request)
			return gate.Answer{}, nil
		}
		answer := gate.Answer{Choice: choices[0], Person: "ann"}
		choices = choices[1:]
		return answer, nil
	}
}
