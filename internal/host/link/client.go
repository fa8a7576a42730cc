package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"ambit/internal/egress"
	"ambit/internal/host"
	"ambit/internal/host/toolcall"
	"ambit/internal/model"
	"ambit/internal/session/question"
	"ambit/internal/text"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// Options say which host to reach, and for whom. The functions may be called from any goroutine.
type Options struct {
	Host    string // as the operator would give it to ssh
	Dialer  *egress.Dialer
	Environ []string // for ssh, without secrets
	Terms   Terms
	// Peers lists the conversation's other hosts, and is nil if it has none.
	Peers func() []Peer
	// Ask gets the host's approvals and passwords, and ssh's own questions. Each title begins with Stamp(Host).
	// It is nil if there is nobody to ask.
	Ask    question.Asker
	Notice func(text string)
	OnJobs func() // if set, it is called when Jobs has changed
	// OnJoin, if set, is called when the host has accepted the terms, before anything is asked of it.
	OnJoin func() error
}

// Stamp is the start of each question and notice that comes from the host with that name.
func Stamp(name string) string { return "On " + name + ": " }

// A Client is one host for one conversation. It is safe for concurrent use.
type Client struct {
	opts       Options
	connecting chan struct{}   // held to connect, and to change the terms
	life       context.Context // ends with Close
	end        context.CancelFunc
	bounded    atomic.Bool // the host has said something while it had a perimeter

	mu    sync.Mutex
	conn  *conn // the latest, which may have dropped
	terms Terms
	turn  string
}

// New checks the host's name, and connects to nothing. The caller closes the Client.
func New(o Options) (*Client, error) {
	if err := checkName(o.Host); err != nil {
		return nil, err
	}
	c := &Client{opts: o, terms: o.Terms, connecting: make(chan struct{}, 1)}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Host is the name that the client was given.
func (c *Client) Host() string { return c.opts.Host }

// A LinkError says that a host could not be reached, or that its link dropped.
type LinkError struct { //nolint:revive // link.Error would not tell it from the host's own errors.
	Host string
	Sent bool // the request may have reached the host, and may have run
	Err  error
}

func (e *LinkError) Unwrap() error { return e.Err }

func (e *LinkError) Error() string {
	if e.Sent {
		return fmt.Sprintf("no result came from %s, so this may or may not have run: %v", e.Host, e.Err)
	}
	return fmt.Sprintf("%s cannot be reached, so nothing ran there: %v", e.Host, e.Err)
}

// Connect joins the host, unless the link is up. The other methods do so when they need to.
// The error may be a *MissingError, a *RefusedError or a *LinkError.
func (c *Client) Connect(ctx context.Context) error {
	_, err := c.connect(ctx)
	return err
}

// live returns the connection, or nil if there is none.
func (c *Client) live() *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil || c.conn.life.Err() != nil {
		return nil
	}
	return c.conn
}

func (c *Client) connect(ctx context.Context) (*conn, error) {
	if n := c.live(); n != nil {
		return n, n.introducePeers(ctx) // A signed policy may have brought a perimeter.
	}
	if err := c.lock(ctx); err != nil {
		return nil, err
	}
	defer c.unlock()
	if n := c.live(); n != nil {
		return n, nil
	}
	return c.join(ctx, c.terms)
}

func (c *Client) lock(ctx context.Context) error {
	select {
	case c.connecting <- struct{}{}:
		return nil
	case <-ctx.Done():
		return &LinkError{Host: c.opts.Host, Err: ctx.Err()}
	}
}

func (c *Client) unlock() { <-c.connecting }

// join makes a new connection on those terms. It needs the lock.
func (c *Client) join(ctx context.Context, t Terms) (*conn, error) {
	n, err := c.dial(ctx, t)
	if err != nil {
		return nil, err
	}
	if c.opts.OnJoin != nil {
		if err := c.opts.OnJoin(); err != nil {
			n.close()
			return nil, &LinkError{Host: c.opts.Host, Err: err}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		c.opts.Notice(Stamp(c.opts.Host) + "connected again. The jobs and Always answers of the old link have ended.")
	}
	c.conn, c.terms = n, t
	return n, nil
}

// SetTerms asks the host before the model is switched, or before a share or a chat gets the transcript. If it fails,
// the old terms stay, and the caller must not make the change: the transcript may hold the host's output.
// Only the Models and the Transcript can change.
func (c *Client) SetTerms(ctx context.Context, t Terms) error { return c.setTerms(ctx, t, true) }

// ExpectTerms is SetTerms for a transcript that has no output from the host but what this client has got.
// A host that has never joined is asked when it does.
func (c *Client) ExpectTerms(ctx context.Context, t Terms) error { return c.setTerms(ctx, t, false) }

// AdmitPlace fails unless the host lets its output go to the origin of a URL. With "", the place is not known.
// A host that has no perimeter is not told of it.
func (c *Client) AdmitPlace(ctx context.Context, origin string) error {
	if !c.Joined() {
		if err := c.Connect(ctx); err != nil {
			return err
		}
	}
	if !c.bounded.Load() {
		return nil
	}
	_, err := c.request(ctx, request{Op: opPlace, Name: origin})
	return err
}

// Live reports whether the link is up.
func (c *Client) Live() bool { return c.live() != nil }

// Joined reports whether the link has ever been up.
func (c *Client) Joined() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conn != nil
}

func (c *Client) setTerms(ctx context.Context, t Terms, mustAsk bool) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	next := c.terms
	next.Models, next.Transcript, next.HasPeers = t.Models, t.Transcript, c.opts.Peers != nil
	if !mustAsk && !c.Joined() {
		c.terms = next
		return nil
	}
	n := c.live()
	if n == nil {
		_, err := c.join(ctx, next)
		return err
	}
	if _, err := n.request(ctx, request{Op: opTerms, Terms: &next}, nil); err != nil {
		return err
	}
	c.terms = next
	return nil
}

func (c *Client) request(ctx context.Context, r request) (reply, error) {
	n, err := c.connect(ctx)
	if err != nil {
		return reply{}, err
	}
	return n.request(ctx, r, nil)
}

// About is what a model needs to work on a host.
type About struct {
	// These are in the host's own words, so they deserve no more trust than a command's output.
	Briefing     string
	Instructions string // from its AGENTS.md and the like

	Offered host.ToolSet
	Tools   []model.Tool // in the words of this binary
}

// Describe returns what g is offered now. A new signed policy can change that, as can a small model's first job.
func (c *Client) Describe(ctx context.Context, g host.Guest) (About, error) {
	r, err := c.request(ctx, request{Op: opDescribe, Guest: g})
	offered := r.About.Tools
	return About{
		Briefing: cleanText(r.About.Briefing), Offered: offered, Tools: offered.Tools(g.Small),
		Instructions: printable.Text(text.Shorten(r.About.Instructions, MaxInstructions, "…")),
	}, err
}

// A Result is how a call ended on a host.
type Result struct {
	toolcall.Result
	Host   string
	Record Record
	// Unanswered says that some question of this connection has found nobody to answer it.
	Unanswered bool
	// Err is the cause of the Failure, if that is not the call's own. It is as from Connect.
	Err error
}

// Call runs one call as g. On the caller's goroutine, it gives progress the output of a call that takes a while.
// When ctx ends, it has the host stop the call, and waits a moment for the result.
func (c *Client) Call(ctx context.Context, g host.Guest, call toolcall.Call, progress func(toolcall.Progress)) Result {
	c.mu.Lock()
	r := request{Op: opCall, Guest: g, Call: call, Turn: c.turn}
	c.mu.Unlock()
	n, err := c.connect(ctx)
	if err != nil {
		return c.Unreached(err)
	}
	done, err := n.request(ctx, r, progress)
	if err == nil {
		return Result{
			Result: cleanResult(done.Result), Host: c.opts.Host, Record: done.Record.bounded(),
			Unanswered: done.Unanswered,
		}
	}
	result := notStarted(err)
	if dropped, ok := errors.AsType[*LinkError](err); !ok || dropped.Sent {
		result.Failure.NotStarted, result.Display.CutShort = false, true
		result.Advice = "Look at the state of that host before you make this call again."
	}
	return Result{Result: result, Host: c.opts.Host, Err: err}
}

// Unreached is the result of a call that was not sent, because of err.
func (c *Client) Unreached(err error) Result {
	return Result{Result: notStarted(err), Host: c.opts.Host, Err: err}
}

// BeginTurn files the changes of the calls from now on under the prompt with that id, until EndTurn.
func (c *Client) BeginTurn(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn = id
}

// EndTurn ends what BeginTurn began.
func (c *Client) EndTurn() {
	c.BeginTurn("")
	c.tell(request{Op: opEndTurn})
}

// ResultsSent is as in host.Session. The host learns of it with the next request, before which it does not matter.
func (c *Client) ResultsSent(conversation string) {
	if n := c.live(); n != nil {
		n.sending.Lock()
		defer n.sending.Unlock()
		if !slices.Contains(n.resultsSent, conversation) {
			n.resultsSent = append(n.resultsSent, conversation)
		}
	}
}

// Summarised is as in host.Session.
func (c *Client) Summarised(conversation string) {
	c.tell(request{Op: opSummarised, Conversation: conversation})
}

// Forget is as in host.Session.
func (c *Client) Forget(conversation string) {
	c.tell(request{Op: opForget, Conversation: conversation})
}

// tell never waits or connects. What it says is about the state of one connection.
func (c *Client) tell(r request) {
	if n := c.live(); n != nil {
		_ = n.send(r) // It fails only if the link has dropped.
	}
}

// Jobs lists the host's background commands, as it last reported them.
func (c *Client) Jobs() []host.Job {
	n := c.live()
	if n == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.jobs)
}

// Grants lists the Always answers that the host holds.
func (c *Client) Grants(ctx context.Context) ([]Grant, error) {
	n := c.live()
	if n == nil {
		return nil, nil
	}
	r, err := n.request(ctx, request{Op: opGrants}, nil)
	grants := r.Grants[:min(len(r.Grants), maxListed)]
	for i, g := range grants {
		grants[i].Text = cleanLine(g.Text)
	}
	return grants, err
}

// Revoke takes back one of Grants.
func (c *Client) Revoke(ctx context.Context, author string, g Grant) error {
	n := c.live()
	if n == nil {
		return nil
	}
	_, err := n.request(ctx, request{Op: opRevoke, Author: author, Grant: g.ID}, nil)
	return err
}

// Close ends the link, and with it the host's commands. The host lets a package manager finish first.
func (c *Client) Close() {
	if n := c.live(); n != nil {
		n.close()
	}
	c.end()
}

// checkName refuses what ssh could take for an option, or could pass to a shell through a ProxyCommand.
func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@:/[]%+"
	if name == "" || len(name) > 300 || name[0] == '-' || strings.Contains(name, "@-") ||
		strings.Trim(name, allowed) != "" {
		return hint.Usage(hint.With(fmt.Errorf("%.80q is not the name of a host", name),
			"Write it as for ssh: web-1, ann@web-1 or ssh://ann@web-1:2222. Options belong in ~/.ssh/config."))
	}
	return nil
}
