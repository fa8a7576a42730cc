package multi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"ambit/internal/host/link"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

// joinPatience is how long the work waits for another host, once one has answered. The slow ones go on connecting.
const joinPatience = 3 * time.Second

type attempt struct {
	*member
	err error
}

// Join connects to the hosts, and tells of those that fail. It fails if they all do, or if one whose output is in the
// transcript has not agreed to the terms, now or before. Once it has worked, it does nothing.
func (g *Group) Join(ctx context.Context) error {
	g.joining.Lock()
	defer g.joining.Unlock()
	if g.joined {
		return nil
	}
	changed := slices.ContainsFunc(g.clauses(), func(c string) bool { return !slices.Contains(g.agreed, c) })
	attempts := g.connect(ctx, func(m *member) bool { return m.known && changed })
	if err := ctx.Err(); err != nil {
		return err
	}
	g.offerInstall(ctx, attempts)
	failed := slices.DeleteFunc(attempts, func(a attempt) bool { return a.err == nil })
	for _, a := range failed {
		if a.known && (changed || errors.As(a.err, new(*link.RefusedError))) {
			return notAgreed(a.err)
		}
	}
	allDown := len(failed) == len(g.members)
	for i, a := range failed {
		if allDown && i == len(failed)-1 {
			return a.err
		}
		g.warn(a.err)
	}
	g.joined = true
	return g.agree()
}

// clause is a digest, because an endpoint's URL may hold a key.
func clause(part any) string {
	data, _ := json.Marshal(part) // It is plain data.
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}

// Settled takes out of a stored session's hosts, and of those that have joined, the ones that were added and never
// agreed to. No call has gone to them, and they would keep the session from ever going on.
func Settled(hosts, joined, agreed []string) (keptHosts, keptJoined []string) {
	pending := func(name string) bool { return !slices.Contains(agreed, clause(link.Peer{Name: name})) }
	kept := slices.DeleteFunc(slices.Clone(hosts), pending)
	if len(kept) == 0 { // The session has not begun its work.
		return hosts, joined
	}
	return kept, slices.DeleteFunc(slices.Clone(joined), pending)
}

// clauses names each thing to which a host agrees. It needs the lock.
func (g *Group) clauses() (names []string) {
	t := g.terms
	add := func(part any) { names = append(names, clause(part)) }
	for _, m := range g.members {
		add(link.Peer{Name: m.Host()})
	}
	for _, m := range t.Models {
		m.Window = 0
		add(m)
	}
	kept := t.Transcript
	for _, carrier := range kept.Carriers {
		add(carrier)
	}
	kept.Carriers = nil
	add(kept)
	return names
}

// agree notes that each host whose output is in the transcript has agreed to the terms. It needs the lock.
func (g *Group) agree() error {
	now := g.clauses()
	if slices.Equal(g.agreed, now) || g.opts.OnAgreed == nil {
		return nil
	}
	g.agreed = now
	return g.opts.OnAgreed(now)
}

func (g *Group) warn(err error) {
	g.opts.Notice(strings.TrimSpace("warning: " + strings.TrimSuffix(err.Error(), ".") + ". " + hint.Of(err)))
}

func notAgreed(err error) error {
	return fmt.Errorf("this conversation may hold a host's output, which goes only where that host allows: %w", err)
}

// connect returns the attempts that have ended in time, which include those that are needed.
func (g *Group) connect(ctx context.Context, needed func(*member) bool) (attempts []attempt) {
	ended, late := make(chan attempt), make(chan struct{})
	defer close(late)
	for _, m := range g.members {
		go func() {
			l, _ := g.logIn(m)
			<-l.done
			err := l.err
			select {
			case ended <- attempt{m, err}:
			case <-late:
				if err != nil && g.life.Err() == nil {
					g.warn(err)
				}
			}
		}()
	}
	left := slices.Clone(g.members)
	var patience <-chan time.Time
	for len(left) > 0 {
		select {
		case a := <-ended:
			attempts, left = append(attempts, a), slices.DeleteFunc(left, func(m *member) bool { return m == a.member })
			if a.err == nil || patience != nil {
				patience = time.After(joinPatience)
			}
		case <-patience:
			if len(g.asking) == 0 && !slices.ContainsFunc(left, needed) {
				g.opts.Notice("Going on without waiting for " + Few(namesOf(left)) + ".")
				return attempts
			}
			patience = time.After(joinPatience)
		case <-ctx.Done():
			return attempts
		}
	}
	return attempts
}

// offerInstall asks once for all hosts that could run this binary, and brings their attempts up to date.
func (g *Group) offerInstall(ctx context.Context, attempts []attempt) {
	var lacking []*member
	var reasons []string
	for _, m := range g.members {
		for _, a := range attempts {
			if e, ok := errors.AsType[*link.MissingError](a.err); ok && a.member == m && e.CanInstall() {
				lacking, reasons = append(lacking, m), append(reasons, e.Error()+".")
			}
		}
	}
	if len(lacking) == 0 || g.opts.Ask == nil {
		return
	}
	q := question.Question{
		Kind: question.Interview, Header: "install", Careful: true, ForTerminal: true,
		Title: fmt.Sprintf("%s\nCopy this ambit to ~/%s on %s? It replaces any file of that name.",
			strings.Join(reasons, "\n"), link.InstallPath, strings.Join(namesOf(lacking), ", ")),
		Options: []question.Option{{Label: "no"}, {Label: "yes"}},
	}
	answer, err := g.inTurn(ctx, func() question.Question { return q })
	if err != nil || q.Check(answer) != nil || !slices.Equal(q.Words(answer), []string{"yes"}) {
		return
	}
	errs := each(lacking, func(m *member) error {
		if err := g.opts.Session.Note(answer.By, "install ambit", m.Host()+":~/"+link.InstallPath); err != nil {
			return err
		}
		if err := m.Install(ctx); err != nil {
			return err
		}
		g.opts.Notice(link.Stamp(m.Host()) + "ambit is now at ~/" + link.InstallPath + ".")
		return m.Connect(ctx)
	})
	for i, a := range attempts {
		if at := slices.Index(lacking, a.member); at >= 0 {
			attempts[i].err = errs[at]
		}
	}
}

// UseModel makes m the session's own model, if the hosts agree.
func (g *Group) UseModel(ctx context.Context, m link.Model) error {
	return g.changeTerms(ctx, false, func(t *link.Terms) {
		if len(t.Models) == 0 || !reflect.DeepEqual(t.Models[0], m) {
			t.Models = []link.Model{m}
		}
	})
}

// AdmitModel fails unless m may be sent what the hosts have said.
func (g *Group) AdmitModel(ctx context.Context, m link.Model) error {
	if err := g.Join(ctx); err != nil {
		return err
	}
	return g.changeTerms(ctx, false, func(t *link.Terms) {
		if !slices.ContainsFunc(t.Models, func(other link.Model) bool { return reflect.DeepEqual(other, m) }) {
			t.Models = append(slices.Clone(t.Models), m)
		}
	})
}

// AdmitCarrier fails unless the service at that URL may have the transcript, as a share or else as a chat.
func (g *Group) AdmitCarrier(ctx context.Context, url string, share bool) error {
	return g.changeTerms(ctx, true, func(t *link.Terms) {
		t.Transcript.Shared = t.Transcript.Shared || share
		if !slices.Contains(t.Transcript.Carriers, url) {
			t.Transcript.Carriers = append(slices.Clone(t.Transcript.Carriers), url)
		}
	})
}

// AdmitPlace fails unless a tool may send the model's words to the origin of a URL. With "", the place is not known.
func (g *Group) AdmitPlace(origin string) error {
	if err := cmp.Or(each(g.worked(), func(m *member) error { return m.AdmitPlace(g.life, origin) })...); err != nil {
		return notAgreed(err)
	}
	return nil
}

// changeTerms needs the consent of each host that has said anything. The others get the new terms when they join.
// With again, it asks even if nothing changes, because a host's policy may have.
func (g *Group) changeTerms(ctx context.Context, again bool, change func(*link.Terms)) error {
	g.joining.Lock()
	defer g.joining.Unlock()
	old, next := g.terms, g.terms
	if change(&next); !again && reflect.DeepEqual(old, next) {
		return nil
	}
	set := func(m *member, t link.Terms) error {
		if m.known && len(old.Models) > 0 {
			return m.SetTerms(ctx, t)
		}
		return m.ExpectTerms(ctx, t)
	}
	errs := each(g.members, func(m *member) error { return set(m, next) })
	refusal := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if refusal < 0 {
		if g.terms = next; len(old.Models) == 0 { // The first terms are put to the hosts by Join.
			return nil
		}
		return g.agree()
	}
	// The others must go on judging the terms that stay in force.
	agreed := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool {
		return errs[slices.Index(g.members, m)] != nil
	})
	each(agreed, func(m *member) error { return set(m, old) })
	return notAgreed(errs[refusal])
}
