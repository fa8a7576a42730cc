package multi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/host/link"
	"ambit/internal/session/question"
)

// gatherTime is how long a question waits for the same one from the call's other hosts. A slower host asks by itself.
const gatherTime = 2 * time.Second

const hostsLabel, ruleLabel = "hosts", "rule"

// A batch is one call on several hosts.
type batch struct {
	hosts []string

	mu        sync.Mutex
	busy      int               // the hosts that have neither finished nor asked
	gathering map[string]*joint // by what they show; a question leaves as it is put
}

// A joint question is one that several hosts may have asked.
type joint struct {
	asked    map[string]question.Question // by host, of those that still wait
	ready    context.Context              // ends when no more hosts are waited for
	stopWait context.CancelFunc
	withdraw context.CancelFunc

	done   chan struct{} // closed when the rest is set
	answer question.Answer
	err    error
}

// askerOf returns the asker for one host. Only approvals are joined, so a password goes to the host that it names.
func (g *Group) askerOf(name string) question.Asker {
	return func(ctx context.Context, q question.Question) (question.Answer, error) {
		q.Rows = slices.Clone(q.Rows)
		for i, row := range q.Rows {
			if strings.EqualFold(strings.TrimSpace(row.Label), hostsLabel) { // That row is not a host's to write.
				q.Rows[i].Label = "says"
			}
		}
		if b, ok := g.batches.Load(q.Call); ok && q.Kind == question.Approval {
			if b := b.(*batch); slices.Contains(b.hosts, name) {
				return b.ask(ctx, g, name, q)
			}
		}
		return g.inTurn(ctx, func() question.Question { return q })
	}
}

// inTurn words a question when no other is open, and puts it.
func (g *Group) inTurn(ctx context.Context, word func() question.Question) (question.Answer, error) {
	select {
	case g.asking <- struct{}{}:
	case <-ctx.Done():
		return question.Answer{}, ctx.Err()
	}
	defer func() { <-g.asking }()
	return g.opts.Ask(ctx, word())
}

// addBusy counts hosts that begin or cease to work.
func (b *batch) addBusy(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.busy += n; b.busy <= 0 {
		for _, j := range b.gathering {
			j.stopWait()
		}
	}
}

// likeness is the same for two hosts' questions if they differ only in the rules that ask.
func likeness(name string, q question.Question) string {
	q.Title, q.Hosts = strings.TrimPrefix(q.Title, link.Stamp(name)), ""
	q.Rows = slices.DeleteFunc(slices.Clone(q.Rows), func(r question.Row) bool { return r.Label == ruleLabel })
	data, _ := json.Marshal(q) // It is plain data.
	return string(data)
}

func (b *batch) ask(ctx context.Context, g *Group, name string, q question.Question) (question.Answer, error) {
	key := likeness(name, q)
	b.mu.Lock()
	j := b.gathering[key]
	if j == nil {
		j = &joint{asked: map[string]question.Question{}, done: make(chan struct{})}
		var wanted context.Context
		wanted, j.withdraw = context.WithCancel(g.life)
		j.ready, j.stopWait = context.WithTimeout(wanted, gatherTime)
		b.gathering[key] = j
		go b.put(wanted, g, key, j)
	}
	j.asked[name] = q
	b.mu.Unlock()
	b.addBusy(-1)
	defer b.addBusy(1)
	select {
	case <-j.done:
		return j.answer, j.err
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(j.asked, name); len(j.asked) == 0 {
		b.seal(key, j)
		j.withdraw()
	}
	return question.Answer{}, ctx.Err()
}

// seal keeps further hosts from joining j. It needs the lock.
func (b *batch) seal(key string, j *joint) {
	if b.gathering[key] == j {
		delete(b.gathering, key)
	}
}

func (b *batch) put(ctx context.Context, g *Group, key string, j *joint) {
	defer close(j.done)
	defer j.withdraw()
	<-j.ready.Done()
	j.answer, j.err = g.inTurn(ctx, func() question.Question {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.seal(key, j)
		return joined(b.hosts, j.asked)
	})
}

// joined is the one question for all that have asked, in that order of hosts.
func joined(order []string, asked map[string]question.Question) question.Question {
	var names []string
	var rules []lot[string]
	for _, name := range order {
		q, waits := asked[name]
		if !waits {
			continue
		}
		names = append(names, name)
		for _, row := range q.Rows {
			if row.Label == ruleLabel {
				rules = addTo(rules, row.Text, name)
			}
		}
	}
	if len(names) == 0 { // It has been withdrawn.
		return question.Question{}
	}
	q := asked[names[0]]
	if len(names) == 1 {
		return q
	}
	q.Hosts = Few(names)
	q.Title = link.Stamp(q.Hosts) + strings.TrimPrefix(q.Title, link.Stamp(names[0]))
	rows := []question.Row{{Label: hostsLabel, Text: strings.Join(names, ", ") + "; your answer is for each of them"}}
	for _, row := range q.Rows {
		if row.Label != ruleLabel {
			rows = append(rows, row)
		}
	}
	for _, rule := range rules {
		if len(rule.hosts) < len(names) {
			rule.value = fmt.Sprintf("on %s: %s", rule.names(), rule.value)
		}
		rows = append(rows, question.Row{Label: ruleLabel, Text: rule.value})
	}
	q.Rows = rows
	return q
}
