package cli

import (
	"context"
	"errors"
	"strings"

	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/multi"
	"ambit/internal/host/undo"
	"ambit/internal/session/conversation"
	"ambit/internal/session/question"
)

// pastChanges are those of a stored session, on this machine or on its hosts.
type pastChanges struct {
	conversation.History
	TellModel func(context.Context, undo.Reversal) error
}

// openPast also takes the folder's last session if that has hosts, of whose changes this machine knows nothing.
func openPast(ctx context.Context, m *host.Machine, o host.UndoOptions) (*host.Past, error) {
	if o.Session != "" {
		return m.OpenPast(ctx, o)
	}
	last, err := m.Storage.Store.Latest(ctx, m.Config().Places.Dir)
	if err != nil || len(last.Hosts) == 0 {
		return m.OpenPast(ctx, o)
	}
	past, err := m.OpenPast(ctx, o)
	switch {
	case err == nil && past.Info.Updated.After(last.Updated): // an `ambit exec` since
		return past, nil
	case err == nil:
		past.Close()
	case !errors.Is(err, undo.ErrNothing):
		return nil, err
	}
	o.Session = last.ID
	return m.OpenPast(ctx, o)
}

// usePast reaches the session's hosts, if it has any. No model gets what they say.
func (c *cli) usePast(
	ctx context.Context, m *host.Machine, past *host.Past, ask question.Asker,
	use func(context.Context, pastChanges) error,
) error {
	info := past.Info
	if len(info.Hosts) == 0 {
		return use(ctx, pastChanges{past.History, past.TellModel})
	}
	provider, name, _ := strings.Cut(info.Model, "/")
	routing, _ := m.Config().Routing(provider, name) // A host that needs one says so.
	terms := link.Terms{
		Conversation: info.ID, Origins: info.Origins, Transcript: link.Stored(m.Config()),
		Models: []link.Model{{Name: info.Model, Routing: routing}},
	}
	session, guest := past.AsGuest()
	hosts, err := multi.New(multi.Options{
		Hosts: info.Hosts, Known: info.Joined, Machine: m, Session: session, Terms: terms, Ask: ask,
		Notice: c.warn, NoModel: true,
	})
	if err != nil {
		return err
	}
	defer hosts.Close()
	return use(ctx, pastChanges{hosts.History(guest, m.Operator()), past.TellModel})
}
