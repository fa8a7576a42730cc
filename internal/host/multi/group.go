// Package multi puts the hosts of one conversation behind one agent.Host.
//
// A [Group] has a link.Client for each host. Its [Agent] sends the machine's tools to the hosts that a call names, and
// leaves only the conversation's own tools, such as task and webfetch, on this machine. Nothing here judges a call:
// each host does that.
//
// Hosts are not trusted. Where there are several, each line that one has written is marked as such, so that it cannot
// pass for the heading of another's output. Questions are joined only if they show the same.
//
// A transcript that holds a host's output may go only where that host allows. So the caller asks [Group.AdmitModel]
// before each request to a model, [Group.AdmitCarrier] before a share or a chat, and [Group.AdmitPlace] before a tool
// of this machine sends anything. A host agrees to the other hosts as it joins.
package multi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/session/question"
	"ambit/internal/text/hint"
)

const (
	maxHosts     = 200
	settingsTime = 20 * time.Second // for ssh to read its config, which may run commands
)

// Options say which hosts to reach, and for which session. The functions may be called from any goroutine.
type Options struct {
	Hosts []string
	// Known are those whose output the transcript may hold already.
	Known []string
	// Agreed is what OnAgreed was last given. If it covers the terms, the work can go on while one of Known is down.
	Agreed   []string
	OnAgreed func(clauses []string) error // may be nil

	// NoModel says that nothing passes from one host to another, so none needs to agree to the others.
	NoModel bool

	Machine *host.Machine
	Session *host.Session
	// Terms may lack the Models, until UseModel is called. New sets the Operator.
	Terms  link.Terms
	Ask    question.Asker // nil if there is nobody to ask
	Notice func(text string)
	OnJobs func() // may be nil
	// OnJoin, if set, is told of a host before it says anything. If it fails, the host is not used.
	OnJoin func(name string) error
}

// A Group is the hosts of one conversation. It is safe for concurrent use.
type Group struct {
	opts       Options
	members    []*member
	life       context.Context
	end        context.CancelFunc
	asking     chan struct{} // held while a question is open, so that there is one at a time
	logins     chan struct{} // has a slot for each login that is under way
	batches    sync.Map      // a running call's id to its *batch
	unanswered atomic.Pointer[string]

	joining sync.Mutex // held to join and to change the terms, and guards the rest
	terms   link.Terms
	joined  bool
	agreed  []string // see Options
}

type member struct {
	*link.Client
	known bool

	mu     sync.Mutex
	login  *login // the latest
	passed passedTurn
}

// New checks the names, and connects to nothing. The caller closes the Group.
func New(o Options) (*Group, error) {
	if len(o.Hosts) > maxHosts {
		return nil, hint.Usage(hint.With(fmt.Errorf("a session takes at most %d hosts", maxHosts), "Name fewer."))
	}
	o.Terms.Operator = o.Machine.Operator() + "@" + o.Machine.Host
	g := &Group{
		opts: o, terms: o.Terms, agreed: o.Agreed,
		asking: make(chan struct{}, 1), logins: make(chan struct{}, maxLogins),
	}
	environ := o.Machine.EnvironWithoutSecrets()
	peers := sync.OnceValue(g.findPeers)
	for i, name := range o.Hosts {
		opts := link.Options{
			Host: name, Dialer: o.Machine.Dialer, Environ: environ, Terms: o.Terms, Notice: o.Notice, OnJobs: o.OnJobs,
		}
		if len(o.Hosts) > 1 && !o.NoModel {
			opts.Peers = func() []link.Peer { return slices.Delete(slices.Clone(peers()), i, i+1) }
		}
		if o.OnJoin != nil {
			opts.OnJoin = func() error { return o.OnJoin(name) }
		}
		if o.Ask != nil {
			opts.Ask = g.askerOf(name)
		}
		client, err := link.New(opts)
		if err != nil {
			return nil, err
		}
		g.members = append(g.members, &member{Client: client, known: slices.Contains(o.Known, name)})
	}
	g.life, g.end = context.WithCancel(context.Background())
	return g, nil
}

func (g *Group) findPeers() []link.Peer {
	ctx, cancel := context.WithTimeout(g.life, settingsTime)
	defer cancel()
	return each(g.members, func(m *member) link.Peer { return m.AsPeer(ctx) })
}

// Names adds to a session's hosts those that are typed, each once. A comma parts names too.
func Names(had, typed []string) []string {
	names := slices.Clone(had)
	for _, list := range typed {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.TrimSpace(name); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Few lists names, or the first of them and how many more there are.
func Few(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func namesOf(members []*member) (names []string) {
	for _, m := range members {
		names = append(names, m.Host())
	}
	return names
}

// each runs f for the members side by side, and returns the results in their order.
func each[T any](members []*member, f func(*member) T) []T {
	results := make([]T, len(members))
	if len(members) == 1 {
		return append(results[:0], f(members[0]))
	}
	var all sync.WaitGroup
	for i, m := range members {
		all.Go(func() { results[i] = f(m) })
	}
	all.Wait()
	return results
}

// A lot is a value, and the hosts that gave it.
type lot[T comparable] struct {
	value T
	hosts []string
}

// addTo keeps the lots in the order in which their values first came.
func addTo[T comparable](lots []lot[T], value T, name string) []lot[T] {
	i := slices.IndexFunc(lots, func(l lot[T]) bool { return l.value == value })
	if i < 0 {
		return append(lots, lot[T]{value, []string{name}})
	}
	lots[i].hosts = append(lots[i].hosts, name)
	return lots
}

func (l lot[T]) names() string { return strings.Join(l.hosts, ", ") }

// Tell runs on each host's client one of its methods that do not wait, such as EndTurn. It does nothing if g is nil.
func (g *Group) Tell(f func(*link.Client)) {
	if g == nil {
		return
	}
	for _, m := range g.members {
		f(m.Client)
	}
}

// Jobs lists the background commands of all hosts. Each command begins with its host's stamp.
func (g *Group) Jobs() (jobs []host.Job) {
	g.Tell(func(c *link.Client) {
		for _, job := range c.Jobs() {
			job.Command = link.Stamp(c.Host()) + job.Command
			jobs = append(jobs, job)
		}
	})
	return jobs
}

// Unanswered names the first host on which a question found nobody to answer it, or returns "".
func (g *Group) Unanswered() string {
	if g == nil {
		return ""
	}
	return *cmp.Or(g.unanswered.Load(), new(""))
}

// Close ends the links, and with them the hosts' commands.
func (g *Group) Close() {
	if g == nil {
		return
	}
	each(g.members, func(m *member) bool {
		m.Close()
		return true
	})
	g.end()
}
