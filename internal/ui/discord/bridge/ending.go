package bridge

import (
	"context"
	"errors"

	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

var errEnded = errors.New("this thread's session is gone: it was ephemeral, or it has been removed from the host")

func ended() error { return hint.With(errEnded, "Start a new thread.") }

// refusedIn treats Discord's refusal of a request as a sign that the thread is closed, in case its event was missed.
func (b *Bridge) refusedIn(id discord.ID, err error) {
	switch code := discord.CodeOf(err); code {
	case discord.UnknownChannel, discord.ThreadLocked, discord.MissingAccess:
		b.intake.now(func() { b.closed(id, code == discord.UnknownChannel) })
	}
}

// closed stops the work of a thread, or of a channel's threads, where nobody could watch it or /abort it any more.
func (b *Bridge) closed(id discord.ID, deleted bool) {
	for _, t := range b.threads.values() {
		if t.id == id || t.record().Channel == string(id) {
			t.halt(deleted)
		}
	}
	if deleted {
		b.log(b.db.RemoveThreads(string(id)))
	}
}

func (t *thread) halt(deleted bool) {
	waiting := t.pull(func(*job) bool { return true })
	if t.conversing() {
		t.b.opts.Say(
			"thread " + string(t.id) + " is deleted, locked, hidden or no longer mapped, so its turn is stopped")
	}
	t.abort()
	t.b.working.Go(func() {
		for _, j := range waiting {
			t.finish(j, "", errCleared)
		}
	})
	t.enqueue(&job{do: func(context.Context) error {
		if t.unload(); deleted {
			t.b.threads.remove(t.id)
			t.b.log(t.b.db.RemoveThreads(string(t.id))) // the job that was stopped may have saved it again
		}
		return nil
	}})
}

// checkSessionExists fails if the thread's session has been removed, which another process may do while it is not
// loaded. The session's rules were removed with it, so the thread must not start another.
func (t *thread) checkSessionExists() error {
	row := t.record()
	if row.Session != "" && t.session.Load() == nil {
		_, kept, err := t.b.db.Thread(row.ID)
		if kept || err != nil {
			return err
		}
		markEnded := func(r *state.Thread) { *r = state.Thread{ID: row.ID, Channel: row.Channel, Ended: true} }
		if err := t.change(markEnded); err != nil {
			return err
		}
	}
	if t.record().Ended {
		return ended()
	}
	return nil
}

// threadOf finds the thread of a session, unless that was deleted while the bridge did not listen.
func (b *Bridge) threadOf(ctx context.Context, session string) (state.Thread, bool, error) {
	row, found, err := b.db.ThreadOf(session)
	if found {
		if _, err := b.api.Channel(ctx, discord.ID(row.ID)); discord.CodeOf(err) == discord.UnknownChannel {
			b.closed(discord.ID(row.ID), true)
			return state.Thread{}, false, nil
		}
	}
	return row, found, err
}
