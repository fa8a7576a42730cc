package discord_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/testkit/fakediscord"
	"ambit/internal/ui/discord"
)

type ledger []time.Time

func (l *ledger) Identifies() ([]time.Time, error)     { return slices.Clone(*l), nil }
func (l *ledger) SaveIdentifies(all []time.Time) error { *l = slices.Clone(all); return nil }

// listen runs the gateway. Its handler blocks until the test takes each event.
func listen(t *testing.T, c *discord.Client, l discord.Ledger) (events chan discord.Event, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	events, ended := make(chan discord.Event), make(chan struct{})
	go func() {
		defer close(ended)
		if err := c.Gateway(l).Run(ctx, func(e discord.Event) {
			select {
			case events <- e:
			case <-ctx.Done():
			}
		}); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	return events, stop
}

func next[T discord.Event](t *testing.T, events chan discord.Event) T {
	t.Helper()
	for deadline := time.After(20 * time.Second); ; {
		select {
		case e := <-events:
			if wanted, is := e.(T); is {
				return wanted
			}
		case <-deadline:
			t.Fatalf("no %T", *new(T))
		}
	}
}

func TestABrokenConnectionIsResumedWithItsEvents(t *testing.T) {
	breaks := map[string]func(*fakediscord.Server){
		"drop": (*fakediscord.Server).Drop,
		"op 7": func(s *fakediscord.Server) { s.SendFrame(`{"op":7,"d":null}`) },
		"op 9": func(s *fakediscord.Server) { s.SendFrame(`{"op":9,"d":true}`) },
	}
	for _, code := range []int{1001, 4000, 4001, 4002, 4003, 4005, 4008} {
		breaks[fmt.Sprint(code)] = func(s *fakediscord.Server) { s.CloseWith(code) }
	}
	for name, sever := range breaks {
		t.Run(name, func(t *testing.T) {
			s, c := connect(t, fakediscord.Options{})
			events, _ := listen(t, c, nil)
			ann := s.AddUser("ann")
			next[discord.Ready](t, events)
			ann.Send(s.Channel, "before")
			next[discord.Message](t, events)
			sever(s)
			next[discord.Disconnected](t, events)
			ann.Send(s.Channel, "missed")
			if m := next[discord.Message](t, events); m.Content != "missed" || s.Stats().Identifies != 1 {
				t.Errorf("got %q, %+v", m.Content, s.Stats())
			}
		})
	}
}

func TestALostSessionIsSignalledByReady(t *testing.T) {
	for name, sever := range map[string]func(*fakediscord.Server){
		"forgotten": (*fakediscord.Server).Forget,
		"4007":      func(s *fakediscord.Server) { s.CloseWith(4007) },
		"4009":      func(s *fakediscord.Server) { s.CloseWith(4009) },
	} {
		t.Run(name, func(t *testing.T) {
			s, c := connect(t, fakediscord.Options{})
			var spent ledger
			events, stop := listen(t, c, &spent)
			next[discord.Ready](t, events)
			sever(s)
			next[discord.Ready](t, events)
			if stop(); len(spent) != 2 || s.Stats().Resumes != 0 {
				t.Errorf("%d on record, %+v", len(spent), s.Stats())
			}
			s.Await("a clean close", func() bool { return slices.Contains(s.Stats().CloseCodes, 1000) })
		})
	}
}

func TestFatalCloseCodesEndTheRun(t *testing.T) {
	for _, code := range []int{4004, 4010, 4011, 4012, 4013, 4014} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			s, c := connect(t, fakediscord.Options{NoContentIntent: code == 4014})
			err := c.Gateway(nil).Run(t.Context(), func(discord.Event) { s.CloseWith(code) })
			if err == nil || s.Stats().Identifies != 1 || errors.Is(err, discord.ErrToken) != (code == 4004) ||
				strings.Contains(err.Error(), "Message Content") != (code == 4014) {
				t.Errorf("%v, %+v", err, s.Stats())
			}
		})
	}
}

func TestHeartbeatsOutlastAStuckHandlerAndFindADeadLink(t *testing.T) {
	s, c := connect(t, fakediscord.Options{Heartbeat: 200 * time.Millisecond})
	listen(t, c, nil)
	s.Await("heartbeats", func() bool { return s.Stats().Heartbeats >= 3 })
	s.WithholdAcks(true)
	s.Await("a resume", func() bool { return s.Stats().Resumes > 0 })
	if stats := s.Stats(); stats.Identifies != 1 {
		t.Errorf("%+v", stats)
	}
}

func TestARequestedHeartbeatIsSentAtOnce(t *testing.T) {
	s, c := connect(t, fakediscord.Options{Heartbeat: 100 * time.Hour})
	listen(t, c, nil)
	s.WaitConnected()
	s.SendFrame(`{"op":1,"d":null}`)
	s.Await("a heartbeat", func() bool { return s.Stats().Heartbeats > 0 })
}

func TestEarlierProcessesCountAgainstTheIdentifyBudget(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	spent := slices.Repeat(ledger{time.Now()}, 300)
	events, stop := listen(t, c, &spent)
	why := next[discord.Disconnected](t, events).Err
	if !strings.Contains(why.Error(), "too often") || s.Stats().Identifies != 0 {
		t.Errorf("%v, %+v", why, s.Stats())
	}
	stop()
	spent = slices.Repeat(ledger{time.Now().Add(-25 * time.Hour)}, 300)
	events, stop = listen(t, c, &spent)
	next[discord.Ready](t, events)
	if stop(); len(spent) != 1 {
		t.Errorf("%d on record", len(spent))
	}
}

func TestOddEventsAreSurvived(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	events, _ := listen(t, c, nil)
	s.WaitConnected()
	for _, frame := range []string{
		`not json`, `[]`, `{"op":42}`, `{"op":0,"t":"MESSAGE_CREATE","d":null}`,
		`{"op":0,"t":"INTERACTION_CREATE","d":7}`,
		`{"op":0,"t":"MESSAGE_CREATE","d":{"id":"1","member":null,"embeds":{},` +
			`"mention_roles":[1234567890123456789],"content":"hi"}}`,
		`{"op":0,"t":"INTERACTION_CREATE","d":{"id":"2","member":{"user":{"id":"3"},"roles":["4"]},` +
			`"channel":{"id":"5"}}}`,
	} {
		s.SendFrame(frame)
	}
	if m := next[discord.Message](t, events); m.Content != "hi" || m.MentionRoles[0] != "1234567890123456789" {
		t.Errorf("%+v", m)
	}
	if i := next[discord.Interaction](t, events); i.User.ID != "3" || i.ChannelID != "5" {
		t.Errorf("%+v", i)
	}
}
