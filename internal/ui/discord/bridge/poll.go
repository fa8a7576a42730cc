package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"ambit/internal/session/question"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

// outcomeRoom is what a poll's text leaves free for its outcome.
const outcomeRoom = 400

// A supersededError ends a poll because this person has sent a new message.
type supersededError struct{ state.Person }

func (supersededError) Error() string { return "a new message came instead" }

// A poll is a message that waits for people: an ask's buttons, or a question's menu.
type poll struct {
	t     *thread
	key   string // in its components' ids, and never used again
	asked question.Question
	post  discord.Post
	// vote takes a click, with the poll locked.
	vote func(who state.Person, action string, data discord.InteractionData) clickResult

	mu      sync.Mutex
	earlier []state.Person // whose clicks counted towards a quorum before the deciding one
	outcome string
	err     error
	closed  chan struct{}
	shown   chan bool // says whether the deciding click put the outcome in the message
}

// A clickResult is the effect of one click on a poll. Exactly one field is set.
type clickResult struct {
	outcome  string // the poll is decided
	progress string // it counts, but more are needed
	refusal  string
	modal    *discord.Modal
}

func (t *thread) newPoll(q question.Question) *poll {
	return &poll{t: t, asked: q, key: rand.Text(), closed: make(chan struct{}), shown: make(chan bool, 1)}
}

func (p *poll) customID(action string) string { return p.key + ":" + action }

// with returns the poll's message with a last line added, and with these components.
func (p *poll) with(line string, components []discord.Component) discord.Post {
	return discord.Post{
		Content:    p.post.Content + "\n" + discord.Clip(line, outcomeRoom-1),
		Components: components,
		Flags:      discord.NoPreviews,
	}
}

// end closes the poll without an answer, unless it has one.
func (p *poll) end(outcome string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outcome == "" {
		p.outcome, p.err = outcome, err
		close(p.closed)
		p.shown <- false
	}
}

// wait posts the poll, and returns nil once it has its answer.
func (p *poll) wait(ctx context.Context) error {
	t, b := p.t, p.t.b
	p.post.Flags = discord.NoPreviews
	b.polls.putNew(p.key, p)
	t.poll.Store(p)
	timeout := time.NewTimer(b.opts.AskTimeout)
	defer timeout.Stop()
	l := t.out.add(p.post, false)
	b.posting.Go(func() { p.showOutcome(l) })
	select {
	case <-p.closed:
	case <-timeout.C:
		p.end(t.timeoutOutcome(), question.ErrNoAnswer)
	case <-ctx.Done():
		p.end(t.withdrawnOutcome(ctx, p.asked))
	}
	t.poll.CompareAndSwap(p, nil)
	b.polls.remove(p.key)
	if errors.Is(p.err, question.ErrNoAnswer) {
		t.unanswered.Store(true)
	}
	if p.err == nil {
		b.pacer.wait()
		return cmp.Or(ctx.Err(), p.confirmEarlier())
	}
	return p.err
}

// confirmEarlier voids the answer of a closed poll if it rests on someone who has lost the right since they clicked.
func (p *poll) confirmEarlier() error {
	for _, who := range p.earlier {
		now, err := p.t.confirm(who)
		if err == nil && !now.Approver {
			err = fmt.Errorf("%s may no longer approve", who.Name)
		}
		if err != nil {
			p.t.out.line("⨯ The request is refused, as " + p.t.plain(err.Error(), maxTitle) + ".")
			p.t.unanswered.Store(true)
			return fmt.Errorf("%w: %w", question.ErrNoAnswer, err)
		}
	}
	return nil
}

// showOutcome makes sure that the poll's message ends up showing the outcome, if need be after a restart.
func (p *poll) showOutcome(l *queuedPost) {
	b := p.t.b
	if <-l.done; l.err != nil {
		p.end("not posted", fmt.Errorf("%w: the question could not be posted: %w", question.ErrNoAnswer, l.err))
		return
	}
	b.log(b.db.AddAsk(state.Ask{Message: string(l.id), Thread: string(p.t.id)}))
	if !<-p.shown {
		_, err := b.api.Edit(b.postingCtx, p.t.id, l.id, p.with(p.outcome, nil))
		if err != nil && !discord.Permanent(err) {
			b.log(err)
			return
		}
	}
	b.log(b.db.RemoveAsk(string(l.id)))
}

func (p *poll) cast(who state.Person, action string, data discord.InteractionData) clickResult {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outcome != "" {
		return clickResult{refusal: alreadyClosed}
	}
	cast := p.vote(who, action, data)
	if cast.progress != "" {
		p.earlier = append(p.earlier, who)
	}
	if p.outcome = cast.outcome; p.outcome != "" {
		close(p.closed)
	}
	return cast
}

const alreadyClosed = "This has already been answered, or it has expired. Your click changed nothing."

// click answers a button, a menu or a modal from memory alone, so that nothing else can make it late.
func (b *Bridge) click(i discord.Interaction) error {
	b.pacer.acking.Add(1)
	defer b.pacer.acking.Add(-1)
	key, action, _ := strings.Cut(i.Data.CustomID, ":")
	p := b.polls.get(key)
	if p == nil && !b.ours(i) {
		return nil // another machine with the same bot answers
	}
	who, mayPrompt := b.rights(i.User, i.Member.Roles)
	cast := clickResult{refusal: alreadyClosed}
	if !mayPrompt && !who.Approver {
		cast.refusal = notAllowed
	} else if p != nil && p.t.id == i.ChannelID {
		cast = p.cast(who, action, i.Data)
	}
	switch {
	case cast.modal != nil:
		return b.api.ShowModal(b.postingCtx, i, *cast.modal)
	case cast.progress != "":
		err := b.api.Update(b.postingCtx, i, p.with(cast.progress, p.post.Components))
		select {
		case <-p.closed: // this update may have overtaken the outcome
			_, err = b.api.Edit(b.postingCtx, i.ChannelID, i.Message.ID, p.with(p.outcome, nil))
		default:
		}
		return err
	case cast.outcome != "":
		err := b.api.Update(b.postingCtx, i, p.with(cast.outcome, nil))
		p.shown <- err == nil
		return err
	}
	return b.api.Reply(b.postingCtx, i, discord.Post{Content: cast.refusal, Flags: discord.Ephemeral})
}

// expire takes the buttons off an ask that an earlier process left open.
func (b *Bridge) expire(ask state.Ask) error {
	thread, id := discord.ID(ask.Thread), discord.ID(ask.Message)
	m, err := b.api.Message(b.ctx, thread, id)
	if err == nil && len(m.Components) > 0 {
		text := discord.Clip(m.Content, discord.MaxContent-100) + "\n⌛ Expired: the bridge was restarted."
		_, err = b.api.Edit(b.ctx, thread, id, discord.Post{Content: text, Flags: discord.NoPreviews})
	}
	if err != nil && !discord.Permanent(err) {
		return err
	}
	return b.db.RemoveAsk(ask.Message)
}

// mention names a person in a message. It notifies nobody.
func mention(p state.Person) string {
	return discord.Escape(discord.Clip(p.Name, 32)) + " (<@" + p.ID + ">)"
}
