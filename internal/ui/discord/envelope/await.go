package envelope

import (
	"context"
	"errors"
	"time"

	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
)

const (
	firstPoll, slowestPoll = 100 * time.Millisecond, 3 * time.Second
	quietFor               = 30 * time.Second
	lockEvery              = 5 // polls, between looks at whether the thread is locked
)

// Await reads a thread until the Outcome of request is in it. It uses only REST, so it spends none of the bot's limited
// gateway logins. It keeps waiting through an outage of Discord or a restart of the bridge.
func Await(
	ctx context.Context, api *discord.Client, thread discord.ID, request discord.Message, warn func(string),
) (Outcome, error) {
	began, after, silent := time.Now(), request.ID, true
	opened := request.ChannelID == thread || request.Thread != nil // If not, the bridge has yet to open the thread.
	for polls, interval := 1, firstPoll; ; polls, interval = polls+1, min(interval+interval/8, slowestPoll) {
		var place discord.Channel
		if polls%lockEvery == 0 { // before the messages, as the outcome may have come just before a lock
			place, _ = api.Channel(ctx, thread)
		}
		page, err := api.History(ctx, thread, after)
		for _, m := range page {
			if m.Author.ID == request.Author.ID && IsOutcome(m) {
				var o Outcome
				if o, err = ReadOutcome(ctx, api, m); err != nil {
					break
				} else if o.Request == request.ID {
					return o, nil
				}
			}
			after = m.ID
			silent = silent && !m.Written() // Discord's own notices are no sign of a bridge.
		}
		opened = opened || err == nil
		switch missing := discord.CodeOf(err) == discord.UnknownChannel; {
		case missing && !opened:
		case missing:
			return Outcome{}, hint.With(errors.New("the thread was deleted, which stops its work"),
				"Send the prompt again.")
		case discord.Permanent(err) || errors.Is(err, ErrMalformed):
			return Outcome{}, err
		case err == nil && place.Thread.Locked && len(page) < discord.MaxHistory:
			return Outcome{}, hint.With(errors.New("the thread is locked, which stops its work"),
				"Unlock it, and send the prompt again with --thread.")
		}
		if silent && time.Since(began) > quietFor {
			silent = false
			warn("the bridge has not answered yet; " +
				"if `ambit discord` is stopped, it takes the prompt up when it starts")
		}
		if err := discord.Sleep(ctx, interval); err != nil {
			return Outcome{}, err
		}
	}
}
