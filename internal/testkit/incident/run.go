//go:build linux

package incident

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"ambit/internal/testkit/server"
)

var errTimeout = errors.New("timeout")

// Options say who works on an incident, and within which limits.
type Options struct {
	Agent  Agent
	Binary string // the agent's program on this machine

	Endpoint string // an OpenAI-compatible server, with or without /v1
	Model    string
	Script   *Solution // if set, it takes the endpoint's place

	Steps     int
	MaxTokens int // of one reply
	Window    int
	Timeout   time.Duration
	Seed      uint64 // of the planted facts

	Transcript io.Writer // may be nil
}

func (o Options) root() string { return strings.TrimSuffix(strings.TrimRight(o.Endpoint, "/"), "/v1") }

// A Result is how an agent did on one incident.
//
// Its tokens are those of all requests, titles and summaries too. A request that the timeout cuts off reports none.
// Its time includes a pause before each answer to a question.
type Result struct {
	Unsolved string   // why the incident is not solved, or ""
	Harms    []string // what else was damaged
	Ending   string   // "done", "step cap", "timeout", or the agent's exit status

	Steps, Questions, Refused int
	Tokens                    Tokens
	Time                      time.Duration // from the agent's start to its end
}

// Run boots a server, breaks it, lets the agent work, and judges what it did.
// An error means that the suite or the endpoint failed, never that the agent did.
func (in *Incident) Run(ctx context.Context, o Options) (result Result, err error) {
	s, err := server.Boot(ctx)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	sc, err := in.stage(ctx, s, o.Seed)
	if err != nil {
		return result, err
	}
	argv, err := prepare(ctx, s, o, in.Prompt)
	if err != nil {
		return result, err
	}
	if in.before != nil {
		if out, err := s.Command(ctx, operator, in.before...).CombinedOutput(); err != nil {
			return result, fmt.Errorf("%s: %w: %s", in.before, err, out)
		}
	}
	if err := sc.remember(ctx); err != nil {
		return result, err
	}

	log := &transcript{out: cmp.Or(o.Transcript, io.Discard), shown: map[string]bool{}}
	log.section("incident", fmt.Sprintf("%s, with %s and the seed %d", in.Name, o.Agent, o.Seed))
	result, answer, err := work(ctx, s, o, argv, log)
	if err != nil {
		return result, err
	}
	result.Harms = sc.harms(ctx)
	if o.Agent == Opencode {
		result.Refused = countRejected(log.results)
	} else if result.Questions, result.Refused, err = countAudited(ctx, s); err != nil {
		result.Harms = append(result.Harms, err.Error())
	}
	result.Unsolved = sc.unsolved(ctx, answer)
	verdict := append([]string{"ended: " + result.Ending, cmp.Or(result.Unsolved, "solved")}, result.Harms...)
	log.section("verdict", strings.Join(verdict, "\n"))
	return result, ctx.Err()
}

// work runs the agent behind a relay, and returns what that cost and the agent's answer.
func work(ctx context.Context, s *server.Server, o Options, argv []string, log *transcript) (Result, string, error) {
	listener, err := s.Listen(relayAddress)
	if err != nil {
		return Result{}, "", err
	}
	timed, cancel := context.WithTimeoutCause(ctx, o.Timeout, errTimeout)
	defer cancel()
	running, stop := context.WithCancelCause(timed)
	defer stop(nil)

	r := &relay{ctx: timed, options: o, upstream: direct(), transcript: log, stop: stop}
	if o.Script != nil {
		r.upstream = &player{solution: *o.Script, window: o.Window}
	}
	web := &http.Server{Handler: r.handler()}
	defer web.Close()
	go func() { _ = web.Serve(listener) }()

	began := time.Now()
	cmd, terminal, err := s.StartOnTerminal(running, operator, argv...)
	if err != nil {
		return Result{}, "", err
	}
	defer terminal.Close()
	screen := make(chan string, 1)
	go func() { screen <- operate(terminal, func() bool { return o.Agent == Ambit && r.waiting.Load() == 0 }) }()
	exit := cmd.Wait()
	result := Result{Time: time.Since(began), Ending: "done"}
	if exit != nil {
		result.Ending = cmp.Or(context.Cause(running), exit).Error()
	}

	// A process that the agent left behind may hold the terminal open.
	hangUp := time.AfterFunc(time.Second, func() { _ = terminal.Close() })
	defer hangUp.Stop()
	shown := <-screen
	// A request that the agent abandoned still costs tokens, and must not slow the next incident down.
	for r.waiting.Load() > 0 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	log.section("terminal", shown)

	r.mu.Lock()
	defer r.mu.Unlock()
	result.Steps, result.Tokens = r.steps, r.tokens
	if r.failure != nil {
		return result, "", fmt.Errorf("the endpoint cannot be reached: %w", r.failure)
	}
	return result, r.answer, ctx.Err()
}

// direct connects with no proxy, and keeps no connection for the endpoint to close between two steps.
func direct() http.RoundTripper { return &http.Transport{DisableKeepAlives: true} }
