package bridge

import (
	"fmt"
	"slices"

	"ambit/internal/ui/discord"
)

// lookBack is how many messages of a channel that is new to the bridge are searched for an `ambit send`.
const lookBack = 1000

// catchUp takes what was written in a channel or thread while the bridge did not listen.
func (in *intake) catchUp(channel discord.ID) error {
	if in.current[channel] {
		return nil
	}
	cursor, known, err := in.b.db.Cursor(string(channel))
	if err != nil {
		return err
	}
	if known {
		err = in.readOn(channel, discord.ID(cursor))
	} else {
		err = in.readFirst(channel)
	}
	if in.current[channel] = err == nil || discord.Permanent(err); in.current[channel] {
		delete(in.initial, string(channel))
	}
	if err != nil {
		if discord.CodeOf(err) == discord.UnknownChannel {
			in.b.closed(channel, true)
		}
		return fmt.Errorf("fetching the missed messages of %s: %w", channel, err)
	}
	return nil
}

func (in *intake) readOn(channel, after discord.ID) error {
	for {
		page, err := in.b.api.History(in.b.ctx, channel, after)
		page = slices.DeleteFunc(page, func(m discord.Message) bool { return m.ID.Compare(after) <= 0 })
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].ID
		if err := in.takeAll(channel, page, after); err != nil || len(page) < discord.MaxHistory {
			return err
		}
	}
}

func (in *intake) takeAll(channel discord.ID, messages []discord.Message, last discord.ID) error {
	for _, m := range messages {
		if err := in.take(m); err != nil {
			return err
		}
	}
	return in.b.db.Advance(string(channel), string(last))
}

// readFirst reads a channel or thread that the bridge has not served before. Earlier messages from people were not
// meant for the agent, so they are skipped. An `ambit send` is taken, unless a bridge has worked there since.
func (in *intake) readFirst(channel discord.ID) error {
	b := in.b
	var waiting []discord.Message
	last, before, served := discord.ID("1"), discord.ID(""), !b.mapped(channel)
	_, sinceStart := in.initial[string(channel)]
	for range lookBack / discord.MaxHistory {
		page, err := b.api.HistoryBefore(b.ctx, channel, before)
		if err != nil {
			return err
		}
		if before == "" && len(page) > 0 {
			last = page[len(page)-1].ID
		}
		for _, m := range slices.Backward(page) {
			if before = m.ID; !served {
				if served, err = b.handledByBridge(m); err != nil {
					return err
				}
			}
			if !served && (b.isEnvelope(m) || sinceStart && !m.ID.Time().Before(b.began)) {
				waiting = append(waiting, m)
			}
		}
		if served || len(page) < discord.MaxHistory {
			break
		}
	}
	slices.Reverse(waiting)
	return in.takeAll(channel, waiting, last)
}

// handledByBridge reports whether a bridge wrote m or answered it.
// A bridge takes messages in order, so it saw those before m too.
func (b *Bridge) handledByBridge(m discord.Message) (bool, error) {
	fromBridge := func(m discord.Message) bool { return m.Written() && m.Author.ID == b.self().ID && !b.isEnvelope(m) }
	if !b.isEnvelope(m) {
		return fromBridge(m) || m.Thread != nil && m.Thread.OwnerID == b.self().ID, nil
	}
	thread := m.ID
	if m.Thread != nil {
		thread = m.Thread.ID
	}
	replies, err := b.api.History(b.ctx, thread, "")
	if discord.Permanent(err) { // it has no thread
		return false, nil
	}
	return slices.ContainsFunc(replies, fromBridge), err
}
