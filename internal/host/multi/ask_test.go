package multi

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ambit/internal/host/link"
	"ambit/internal/session/question"
)

func TestAnAnswerCoversOnlyTheHostsAndTheDiffShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var shown []string
		g := &Group{life: t.Context(), asking: make(chan struct{}, 1)}
		g.opts.Ask = func(_ context.Context, q question.Question) (question.Answer, error) {
			if len(shown) == 0 && time.Since(began) > gatherTime {
				t.Error("the first question waited too long for a host that hangs")
			}
			shown = append(shown, q.Title+q.Diff)
			time.Sleep(time.Minute)
			return question.Answer{Text: q.Title + q.Diff}, nil
		}
		hosts := []string{"a", "b", "other", "late", "hung"}
		g.batches.Store("call", &batch{hosts: hosts, busy: len(hosts), gathering: map[string]*joint{}})
		var asking sync.WaitGroup
		ask := func(name, diff string, after time.Duration, want string) {
			asking.Go(func() {
				time.Sleep(after)
				q := question.Question{
					Kind: question.Approval, Call: "call", Title: link.Stamp(name), Diff: diff,
					Rows: []question.Row{{Label: "rule", Text: "that of " + name}},
				}
				if a, err := g.askerOf(name)(t.Context(), q); err != nil || a.Text != want {
					t.Errorf("%s got the answer to %q, %v", name, a.Text, err)
				}
			})
		}
		ask("a", "+x", 0, "On a, b: +x")
		ask("b", "+x", time.Second, "On a, b: +x")
		ask("other", "+y", time.Second, "On other: +y")
		ask("late", "+x", 10*time.Second, "On late: +x")
		asking.Wait()
		if len(shown) != 3 {
			t.Errorf("shown: %q", shown)
		}
	})
}

func TestHostsAreReadAsSmallModelsWriteThem(t *testing.T) {
	g := new(Group)
	for _, name := range []string{"web", "ann@db"} {
		client, err := link.New(link.Options{Host: name})
		if err != nil {
			t.Fatal(err)
		}
		g.members = append(g.members, &member{Client: client})
	}
	both := []string{"web", "ann@db"}
	for host, want := range map[string][]string{
		`"host": " Web "`: {"web"}, `"Hosts": ["db", "web", "web"]`: both, `"host": "['web', 'db']"`: both,
		`"host": "*"`: both, `"host": [ "all" ]`: both,
		`"host": ""`: nil, `"host": null`: nil, `"host": []`: nil, `"host": 1`: nil, `"host": "web, localhost"`: nil,
		`"host": {"not": "web"}`: nil, `"host": "all except web"`: nil,
	} {
		got, rest, err := g.targets(`{"command": "a && b", ` + host + `}`)
		if !slices.Equal(namesOf(got), want) || (err == nil) != (want != nil) || rest != `{"command":"a && b"}` {
			t.Errorf("%s: got %q, %s, %v", host, namesOf(got), rest, err)
		}
	}
}

func TestNoLineEscapesItsQuote(t *testing.T) {
	got := quoted("a\r[db]\u2028[db]\r\n\x1b[2D[db]\n")
	for line := range strings.Lines(got) {
		if !strings.HasPrefix(line, quote) || strings.ContainsAny(line, "\r\u2028\x1b") {
			t.Errorf("%q has the line %q", got, line)
		}
	}
}
