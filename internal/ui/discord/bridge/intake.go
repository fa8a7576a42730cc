package bridge

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

const (
	retryAfter    = 15 * time.Second
	latestThreads = 20 // read after a gap, however long ago they were used
	maxOthers     = 1000
)

// The intake turns messages into jobs, one at a time, so that their order holds. It starts once the gateway is ready.
type intake struct {
	b    *Bridge
	wake chan struct{}

	mu                 sync.Mutex
	urgent, background []func()

	// These belong to its goroutine.
	current map[discord.ID]bool            // channels with no gap since the gateway's session began
	others  map[discord.ID]discord.Channel // channels and threads that were not on record when someone wrote there
	initial map[string]string              // the channels that were mapped at the start, until they are first read
}

func newIntake(b *Bridge) *intake {
	return &intake{
		b: b, wake: make(chan struct{}, 1), current: map[discord.ID]bool{}, others: map[discord.ID]discord.Channel{},
		initial: maps.Clone(b.current.Channels),
	}
}

func (in *intake) now(work func())   { in.add(&in.urgent, work) }
func (in *intake) later(work func()) { in.add(&in.background, work) }

func (in *intake) add(queue *[]func(), work func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	*queue = append(*queue, work)
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *intake) next() (work func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, queue := range []*[]func(){&in.urgent, &in.background} {
		if len(*queue) > 0 && in.b.ready.Load() != nil {
			work, (*queue)[0], *queue = (*queue)[0], nil, (*queue)[1:]
			break
		}
	}
	return work
}

func (in *intake) run() {
	for in.b.ctx.Err() == nil {
		if work := in.next(); work != nil {
			work()
			continue
		}
		select {
		case <-in.wake:
		case <-in.b.ctx.Done():
		}
	}
}

// try runs work, and retries it later for as long as its failure may be temporary.
func (in *intake) try(work func() error) {
	err := work()
	if in.b.log(err); err != nil && !discord.Permanent(err) {
		time.AfterFunc(retryAfter, func() { in.now(func() { in.try(work) }) })
	}
}

// recover resumes the jobs that an earlier process left. A job that had started is never run again.
func (in *intake) recover() error {
	b := in.b
	asks, err := b.db.Asks()
	if err != nil {
		return err
	}
	jobs, err := b.db.Jobs()
	for _, ask := range asks {
		in.now(func() { in.try(func() error { return b.expire(ask) }) })
	}
	for _, stored := range jobs {
		in.now(func() { in.try(func() error { return b.dispatch(&job{Job: stored}) }) })
	}
	return err
}

// reconnected fetches what was written while the gateway had no session.
func (in *intake) reconnected() {
	clear(in.current)
	clear(in.others)
	channels := slices.Sorted(maps.Keys(in.b.access().Channels))
	in.b.log(in.b.db.KeepChannels(channels))
	for _, channel := range channels {
		in.try(func() error { return in.catchUp(discord.ID(channel)) })
	}
	// Threads in recent use are read now. An old, archived one is read when its next message comes.
	threads, err := in.b.db.ThreadsSince(string(discord.IDAt(time.Now().Add(-remembered))), latestThreads)
	in.b.log(err)
	for _, id := range threads {
		in.catchUpLater(discord.ID(id))
	}
	ready := in.b.ready.Load()
	in.b.working.Go(func() { in.b.log(in.b.register(ready.Application.ID)) })
}

func (in *intake) joined(g discord.Guild) {
	in.b.noteRoles(g.ID, g.Roles)
	in.b.checkChannels(g)
	for _, thread := range g.Threads {
		_, known, _ := in.b.db.Thread(string(thread.ID))
		if known || in.b.mapped(thread.ParentID) && thread.OwnerID == in.b.self().ID {
			in.catchUpLater(thread.ID)
		}
	}
}

func (in *intake) catchUpLater(channel discord.ID) {
	in.later(func() { in.try(func() error { return in.catchUp(channel) }) })
}

func (b *Bridge) isEnvelope(m discord.Message) bool {
	return m.Author.ID == b.self().ID && m.WebhookID == "" && envelope.IsRequest(m)
}

// mayMatter filters out the bot's own posts and Discord's notices, without making a request.
func (b *Bridge) mayMatter(m discord.Message) bool {
	return m.Written() && (m.Author.ID != b.self().ID || b.isEnvelope(m))
}

func (in *intake) live(m discord.Message) {
	in.try(func() error {
		t, err := in.b.thread(m.ChannelID)
		if err == nil && (t != nil || in.b.mapped(m.ChannelID)) {
			if err = in.catchUp(m.ChannelID); discord.Permanent(err) {
				in.b.log(err)
				err = nil
			}
		}
		if err == nil {
			err = in.take(m)
		}
		if err != nil {
			return err
		}
		// A message that is ignored now must not be fetched and run later, when rights or settings have changed.
		return in.b.db.Pass(string(m.ChannelID), string(m.ID))
	})
}

// take turns m into a job if it is a prompt, its author may prompt, and it has not been taken before.
func (in *intake) take(m discord.Message) error {
	b := in.b
	if !b.mayMatter(m) {
		return nil
	}
	j := &job{
		message: &m, Job: state.Job{Channel: string(m.ChannelID), Message: string(m.ID), Envelope: b.isEnvelope(m)},
	}
	mentions, err := b.mentions(m)
	if err != nil {
		return err
	}
	if !j.Envelope && promptText(m, mentions) == "" && len(m.Attachments)+len(m.Snapshots) == 0 && !m.IsReply() {
		return nil
	}
	called := j.Envelope ||
		slices.ContainsFunc(mentions, func(mention string) bool { return strings.Contains(m.Content, mention) }) ||
		slices.ContainsFunc(m.Mentions, func(u discord.User) bool { return u.ID == b.self().ID })
	place, meant, err := in.addressed(m, called)
	if err != nil || !meant {
		return err
	}
	if j.Envelope {
		j.Author = state.Person{ID: string(m.Author.ID), Name: "ambit send"}
	} else if j.Author, meant, err = b.author(b.ctx, m); err != nil || !meant {
		return err
	}
	if place.ID != "" {
		if _, err := b.adopt(place, m.ID); err != nil {
			return err
		}
		j.Thread = j.Channel
	}
	if fresh, err := b.db.Take(&j.Job); err != nil || !fresh {
		return err
	}
	in.try(func() error { return b.dispatch(j) })
	return nil
}

// addressed reports whether m is meant for the bot, and returns its thread if it is in one.
func (in *intake) addressed(m discord.Message, called bool) (row state.Thread, meant bool, err error) {
	b := in.b
	self := b.self().ID
	if !called && strings.HasPrefix(m.Content, "<@") && !strings.HasPrefix(m.Content, "<@&") { // it is for a colleague
		return row, false, nil
	}
	if b.mapped(m.ChannelID) {
		settings, err := b.db.Settings(string(m.ChannelID))
		return row, called || settings.Mention == "off" || settings.Mention == "" && !b.opts.MentionMode, err
	}
	t, err := b.thread(m.ChannelID)
	if t != nil {
		row = t.record()
		return row, b.mapped(discord.ID(row.Channel)), nil
	}
	if err != nil {
		return row, false, err
	}
	place, known := in.others[m.ChannelID]
	if !known {
		if place, err = b.api.Channel(b.ctx, m.ChannelID); err != nil && !discord.Permanent(err) {
			return row, false, err
		}
		if len(in.others) == maxOthers {
			clear(in.others)
		}
		in.others[m.ChannelID] = place
	}
	// A thread of the bot's own that is not on record had its session removed.
	row = state.Thread{ID: string(m.ChannelID), Channel: string(place.ParentID), Ended: place.OwnerID == self}
	return row, place.IsThread() && b.mapped(place.ParentID) && (called || row.Ended), nil
}

// dispatch brings a stored job to its thread, which it opens if need be. After an error it can be called again.
func (b *Bridge) dispatch(j *job) error {
	if j.refusal == nil {
		err := b.read(j)
		if err != nil && !discord.Permanent(err) && !errors.Is(err, envelope.ErrMalformed) {
			return err
		}
		j.refusal = err
	}
	if j.request.SendAt != "" && j.Task == 0 && j.refusal == nil {
		return b.schedule(j)
	}
	code := discord.CodeOf(j.refusal)
	if j.Task != 0 && (code == discord.UnknownMessage || code == discord.UnknownChannel) {
		_, err := b.db.DeleteTask(j.Task)
		b.log(errors.Join(fmt.Errorf("task %d has ended, as its message was deleted", j.Task), err))
		return b.db.RemoveJob(j.Seq)
	}
	t, err := b.threadFor(j)
	if errors.Is(err, errEnded) && j.Task == 0 { // its thread was deleted meanwhile
		return b.db.RemoveJob(j.Seq)
	}
	if errors.Is(err, errEnded) {
		_, err = b.db.DeleteTask(j.Task)
		(&outbox{b: b, to: discord.ID(j.Channel)}).line(fmt.Sprintf("⏰ Task %d has ended, as %v.", j.Task, errEnded))
		return errors.Join(err, b.db.RemoveJob(j.Seq))
	}
	if discord.Permanent(err) {
		(&outbox{b: b, to: discord.ID(j.Channel)}).line("⨯ No thread could be opened: " + discord.Escape(explain(err)))
		return errors.Join(err, b.db.RemoveJob(j.Seq))
	}
	if err != nil {
		return err
	}
	t.enqueue(j)
	return nil
}

func (b *Bridge) threadFor(j *job) (*thread, error) {
	if j.Thread != "" {
		t, err := b.thread(discord.ID(j.Thread))
		if err == nil && (t == nil || j.Task != 0 && t.record().Ended) {
			err = errEnded
		}
		return t, err
	}
	name := cmp.Or(j.request.Name, strings.TrimSpace(j.request.Prompt), "ambit")
	start := discord.ID(j.Message)
	if j.Task != 0 {
		m, err := b.api.Send(b.ctx, discord.ID(j.Channel), discord.Post{
			Content: fmt.Sprintf("⏰ Task %d: %s", j.Task, discord.Escape(b.title(name))),
			Flags:   quiet,
			Nonce:   discord.NonceFor(fmt.Sprint(j.Message, " ", j.Seq)),
		})
		if err != nil {
			return nil, err
		}
		start = m.ID
	}
	t, err := b.openThread(state.Thread{Channel: j.Channel}, start, name)
	if err != nil {
		return nil, err
	}
	j.Thread = string(t.id)
	b.intake.catchUpLater(t.id) // its sender may have opened it long ago
	if j.Envelope {
		b.addMember(t.id, j.request.User)
	} else {
		b.addMember(t.id, discord.ID(j.Author.ID))
	}
	return t, nil
}

func (b *Bridge) title(text string) string {
	text, _ = b.redactor.Text(text)
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return discord.Clip(line, 80)
}

// openThread opens a thread on a message of row's channel.
func (b *Bridge) openThread(row state.Thread, on discord.ID, name string) (*thread, error) {
	made, err := b.api.StartThread(b.ctx, discord.ID(row.Channel), on, b.title(name))
	if err != nil {
		return nil, err
	}
	row.ID = string(made.ID)
	t, err := b.adopt(row, on)
	if err == nil && t.record().Ended { // someone wrote there before its `ambit send` was read
		err = t.change(func(r *state.Thread) { *r = row })
	}
	return t, err
}
