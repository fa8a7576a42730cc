package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/toolcall"
	"ambit/internal/redact"
	"ambit/internal/session/question"
	"ambit/internal/text/jsonline"
)

// heartbeat is how often an idle host writes. Only a write makes sshd find out that the operator has gone.
const heartbeat = 30 * time.Second

type server struct {
	stream *jsonline.Stream
	served *Served
	gone   chan struct{} // closed when the operator can no longer be heard
	work   sync.WaitGroup

	mu           sync.Mutex
	running      map[int64]context.CancelFunc
	questions    map[question.ID]chan question.Answer
	lastQuestion question.ID
}

// Serve is the host's end of a link. It returns when the link or ctx has ended, and all that it started with them.
// It calls load only after the greeting, so that a fault in the config reaches the operator as such.
func Serve(
	ctx context.Context, load func() (*config.Config, host.Options, error), in io.Reader, out io.Writer,
) error {
	s := &server{
		stream: jsonline.New(in, out, maxMessage), gone: make(chan struct{}),
		running: map[int64]context.CancelFunc{}, questions: map[question.ID]chan question.Answer{},
	}
	if err := s.stream.WriteLine(fmt.Appendf(nil, "\n%s%d", greetingWord, Protocol)); err != nil {
		return err
	}
	requests := make(chan request)
	go s.read(requests)
	var first request
	select {
	case first = <-requests:
	case <-ctx.Done():
	}
	if first.Op != opTerms || first.Terms == nil || len(first.Terms.Models) == 0 {
		return errors.New("the other side did not state its terms; this command is for `ambit --host` to run")
	}
	if err := s.open(ctx, load, *first.Terms); err != nil {
		// A fault in the config may quote it. The built-in patterns need no config.
		secrets, _ := redact.New(redact.Options{})
		s.send(reply{ID: first.ID, Err: redacted(secrets, failureOf(err))})
		return errors.New("this host has not joined, and has told the other side why")
	}
	s.send(reply{ID: first.ID, Bounded: s.served.bounded()})
	// Calls outlast a signal for as long as a package manager needs.
	calls, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.handleAll(ctx, calls, requests)
	close(s.gone)
	s.served.AwaitPackageManagers()
	stop()
	s.work.Wait()
	return s.served.Close()
}

func (s *server) read(requests chan<- request) {
	defer close(requests)
	for {
		var r request
		if s.stream.Receive(&r) != nil {
			return
		}
		select {
		case requests <- r:
		case <-s.gone:
			return
		}
	}
}

func (s *server) open(ctx context.Context, load func() (*config.Config, host.Options, error), t Terms) error {
	cfg, opts, err := load()
	if err != nil {
		return err
	}
	s.served, err = Open(ctx, cfg, ServedOptions{
		Machine: opts, Terms: t, Ask: s.ask,
		Notice: func(text string) { s.send(reply{Notice: text}) },
		OnJobs: func(jobs []host.Job) { s.send(reply{Jobs: new(append([]host.Job{}, jobs...))}) },
	})
	return err
}

func (s *server) handleAll(ctx, calls context.Context, requests <-chan request) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		select {
		case r, open := <-requests:
			if !open {
				return
			}
			s.handle(calls, r)
		case <-beat.C:
			if s.stream.Send(reply{}) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// send drops what cannot be written, because the end of the input follows.
func (s *server) send(r reply) {
	if err := s.stream.Send(r); errors.Is(err, jsonline.ErrTooLarge) && r.ID != 0 && r.Progress == nil {
		_ = s.stream.Send(reply{ID: r.ID, Err: failureOf(fmt.Errorf("it ran, but its reply was not sent: %w", err))})
	}
}

func (s *server) handle(ctx context.Context, r request) {
	for _, conversation := range r.ResultsSent {
		s.served.ResultsSent(conversation)
	}
	switch r.Op {
	case opHeard:
	case opEndTurn:
		s.served.endTurn()
	case opSummarised:
		s.served.session.Summarised(r.Conversation)
	case opForget:
		s.served.forget(r.Conversation)
	case opAnswer:
		r.Answer.Text = string(r.Typed)
		s.mu.Lock()
		defer s.mu.Unlock()
		select {
		case s.questions[question.ID(r.ID)] <- r.Answer:
		default:
		}
	case opCancel:
		s.mu.Lock()
		defer s.mu.Unlock()
		if cancel := s.running[r.ID]; cancel != nil {
			cancel()
		}
	default:
		s.start(ctx, r)
	}
}

// start works on a request beside the others.
func (s *server) start(ctx context.Context, r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.running) >= maxRequests {
		s.send(reply{ID: r.ID, Err: failureOf(fmt.Errorf("not run: %d requests are running already", maxRequests))})
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	s.running[r.ID] = cancel
	s.work.Go(func() {
		defer cancel()
		done, err := s.perform(ctx, r)
		done.ID, done.Err = r.ID, redacted(s.served.session.Redactor(), failureOf(err))
		done.Bounded = s.served.bounded()
		s.mu.Lock()
		delete(s.running, r.ID)
		s.mu.Unlock()
		s.send(done)
	})
}

func (s *server) perform(ctx context.Context, r request) (done reply, err error) {
	switch r.Op {
	case opCall:
		record := s.served.records.watch(r.Call.ID)
		done.Result = s.served.Call(ctx, r.Guest, r.Turn, r.Call, func(output string) {
			s.send(reply{ID: r.ID, Progress: &toolcall.Progress{Output: output}})
		})
		done.Record = redacted(s.served.session.Redactor(), record())
		done.Unanswered = s.served.session.Unanswered() != nil
	case opDescribe:
		var told About
		told, err = s.served.Describe(ctx, r.Guest)
		done.About = about{Briefing: told.Briefing, Instructions: told.Instructions, Tools: told.Offered}
	case opPlace:
		err = s.served.admitPlace(ctx, r.Name)
	case opPeers:
		err = s.served.setPeers(ctx, r.Peers)
	case opTerms:
		if r.Terms == nil || len(r.Terms.Models) == 0 {
			return done, errors.New("the terms name no model")
		}
		err = s.served.SetTerms(ctx, *r.Terms)
	case opExists, opComplete:
		done.Names, err = s.served.names(ctx, r)
	case opRules:
		done.Rules, err = s.served.rules(ctx, r.Guest)
	case opGrants:
		done.Grants = s.served.grants()
	case opRevoke:
		err = s.served.revoke(r.Author, r.Grant)
	case opLook, opApply, opDiff:
		done.Undo, err = s.served.undo(ctx, r)
	default:
		err = fmt.Errorf("there is no request %q", r.Op)
	}
	return done, err
}

// ask puts a question to the operator.
func (s *server) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	answer := make(chan question.Answer, 1)
	s.mu.Lock()
	s.lastQuestion++
	q.ID = s.lastQuestion
	s.questions[q.ID] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.questions, q.ID)
	}()
	if err := s.stream.Send(reply{Question: &q}); err != nil {
		return question.Answer{}, fmt.Errorf("%w: %w", question.ErrNoAnswer, err)
	}
	select {
	case a := <-answer:
		return a, a.Err()
	case <-s.gone:
		return question.Answer{}, question.ErrNoAnswer
	case <-ctx.Done():
		s.send(reply{Withdrawn: q.ID})
		return question.Answer{}, ctx.Err()
	}
}
