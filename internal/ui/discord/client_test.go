package discord_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/egress"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
)

func connect(t *testing.T, o fakediscord.Options) (*fakediscord.Server, *discord.Client) {
	t.Parallel()
	s := fakediscord.New(t, o)
	return s, clientOf(s.URL, s.Token)
}

func clientOf(api, token string) *discord.Client {
	return discord.New(discord.Options{Token: token, APIURL: api, Dialer: egress.New(egress.Options{})})
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func TestOnlyNamedUsersArePinged(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	const loud = "@everyone @here <@1> <@!2> <@&3>"
	m := must(c.Send(t.Context(), s.Channel, discord.Post{Content: loud, Ping: []discord.ID{"2", "2"}}))
	must(c.Edit(t.Context(), s.Channel, m.ID, discord.Post{Content: loud + " again"}))
	i := s.AddUser("ann").Interact(discord.CommandUsed, s.Channel, discord.Message{}, discord.InteractionData{})
	ok(c.Reply(t.Context(), i.Interaction, discord.Post{Content: loud}))
	must(c.EditReply(t.Context(), i.Interaction, discord.Post{Content: loud}))
	if got := s.Pings(); !slices.Equal(got, []string{"2"}) {
		t.Errorf("pinged %q", got)
	}
}

func TestARetryPostsOnce(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	s.Inject(fakediscord.Fault{Status: 502, After: true})
	s.Inject(fakediscord.Fault{After: true})
	m := must(c.Send(t.Context(), s.Channel, discord.Post{
		Content: "hi", Files: []discord.File{{Name: "a \"b\"\n.txt", Data: []byte("x")}},
	}))
	s.Inject(fakediscord.Fault{Status: 500, After: true})
	thread := must(c.StartThread(t.Context(), s.Channel, m.ID, strings.Repeat("😀 long\n", 50)))
	if got := s.Messages(s.Channel); len(got) != 1 || string(got[0].Files[0].Data) != "x" || thread.ID != m.ID {
		t.Errorf("thread %s after:\n%s", thread.ID, s.Transcript())
	}
	i := s.AddUser("ann").Interact(discord.ComponentUsed, s.Channel, m, discord.InteractionData{})
	s.Inject(fakediscord.Fault{After: true})
	ok(c.Update(t.Context(), i.Interaction, discord.Post{Content: "done"}))
}

func TestBucketsAndTheGlobalLimitAreKept(t *testing.T) {
	s, c := connect(t, fakediscord.Options{BucketSize: 3})
	var senders sync.WaitGroup
	for range 10 {
		channel := s.AddChannel("c")
		for range 8 {
			senders.Go(func() { must(c.Send(t.Context(), channel, discord.Post{Content: "hi"})) })
		}
	}
	senders.Wait()
	if stats := s.Stats(); stats.Limited != 0 || stats.Requests != 80 {
		t.Errorf("%+v", stats)
	}
}

func TestAGlobal429HoldsEveryRouteButInteractions(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	const wait = 400 * time.Millisecond
	s.Inject(fakediscord.Fault{Status: 429, RetryAfter: wait, Global: true})
	began := time.Now()
	if err := c.Typing(t.Context(), s.Channel); err == nil || discord.Permanent(err) {
		t.Fatalf("typing: %v", err)
	}
	must(c.Me(t.Context()))
	if took := time.Since(began); took < wait {
		t.Errorf("went on after %s", took)
	}
	s.Inject(fakediscord.Fault{Status: 429, RetryAfter: time.Hour, Global: true})
	_ = c.Typing(t.Context(), s.AddChannel("other"))
	i := s.AddUser("ann").Interact(discord.CommandUsed, s.Channel, discord.Message{}, discord.InteractionData{})
	ok(c.DeferReply(t.Context(), i.Interaction))
}

func TestA429IsWaitedOut(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	s.Inject(fakediscord.Fault{Status: 429, RetryAfter: 50 * time.Millisecond, Times: 3})
	must(c.Send(t.Context(), s.Channel, discord.Post{Content: "hi"}))
	if stats := s.Stats(); stats.Requests != 4 || len(s.Messages(s.Channel)) != 1 {
		t.Errorf("%+v", stats)
	}
}

func TestNothingFollowsA401(t *testing.T) {
	s, _ := connect(t, fakediscord.Options{})
	s.Tolerate("wrong token")
	c := clientOf(s.URL, "stale")
	_, first := c.Me(t.Context())
	_, second := c.Channel(t.Context(), s.Channel)
	third := c.Gateway(nil).Run(t.Context(), func(discord.Event) {})
	for _, err := range []error{first, second, third} {
		if !errors.Is(err, discord.ErrToken) || hint.Of(err) == "" {
			t.Errorf("got %v", err)
		}
	}
	if n := s.Stats().Requests; n != 1 {
		t.Errorf("%d requests", n)
	}
}

func TestThreadStates(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	ctx, post := t.Context(), discord.Post{Content: "hi"}
	thread := must(c.StartThread(ctx, s.Channel, must(c.Send(ctx, s.Channel, post)).ID, " ")).ID
	m := must(c.Send(ctx, thread, post))
	s.SetThread(thread, true, false)
	must(c.Edit(ctx, thread, m.ID, post))
	s.SetThread(thread, true, true)
	if _, err := c.Send(ctx, thread, post); discord.CodeOf(err) != discord.ThreadLocked || !discord.Permanent(err) {
		t.Errorf("a locked thread: %v", err)
	}
}

func TestHistoryPagesForward(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	role := s.NewID()
	ann := s.AddUser("ann", role)
	after := ann.Send(s.Channel, "seen").ID
	for n := range 150 {
		ann.Send(s.Channel, fmt.Sprint(n))
	}
	first := must(c.History(t.Context(), s.Channel, after))
	rest := must(c.History(t.Context(), s.Channel, first[len(first)-1].ID))
	if first[0].Content != "0" || rest[0].Content != "100" || len(rest) != 50 || first[0].Member != nil {
		t.Errorf("pages start with %+v and %+v", first[0], rest[0])
	}
	if roles := must(c.Member(t.Context(), s.Guild, ann.ID)).Roles; !slices.Equal(roles, []discord.ID{role}) {
		t.Errorf("roles %v", roles)
	}
}

func TestDownloadsAreBounded(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	data := bytes.Repeat([]byte("x"), 100)
	file := s.AddUser("ann").Send(s.Channel, "", discord.File{Name: "a.txt", Data: data}).Attachments[0]
	if got := must(c.Download(t.Context(), file, 100)); !bytes.Equal(got, data) {
		t.Errorf("got %q", got)
	}
	file.Size = 1
	if _, err := c.Download(t.Context(), file, 99); !errors.Is(err, discord.ErrTooLarge) {
		t.Errorf("an understated size: %v", err)
	}
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("another host was reached")
	}))
	defer other.Close()
	if _, err := c.Download(t.Context(), discord.Attachment{URL: other.URL}, 100); err == nil {
		t.Error("no error for another host")
	}
}

func TestFormsAndSuggestions(t *testing.T) {
	s, c := connect(t, fakediscord.Options{})
	ctx, ann := t.Context(), s.AddUser("ann")
	ok(c.SetCommands(ctx, must(c.Application(ctx)).ID,
		[]discord.Command{{Name: "model", Description: "Pick one", Options: []discord.CommandOption{
			{Type: discord.StringOption, Name: "name", Description: "Which", Autocomplete: true},
		}}}))
	typing := ann.Complete(s.Channel, "model", "name", "qw")
	ok(c.Suggest(ctx, typing.Interaction,
		slices.Repeat([]discord.Choice{{Name: strings.Repeat("n", 200), Value: typing.Data.Focused().Text()}}, 40)))
	if got := typing.WaitAck().Choices; len(got) != 25 || got[0].Value != "qw" {
		t.Errorf("choices %v", got)
	}
	must(c.Send(ctx, s.Channel, discord.Post{Content: "which?", Components: []discord.Component{
		discord.Row(discord.Component{
			Type: discord.Select, CustomID: "menu", Options: []discord.MenuOption{{Label: "Other", Value: "o"}},
		}),
	}}))
	picked := ann.Select(s.WaitControl(s.Channel, ""), "Other")
	ok(c.ShowModal(ctx, picked.Interaction, discord.Modal{
		CustomID: "form", Title: "Say", Components: []discord.Component{
			discord.Row(discord.Component{
				Type: discord.TextInput, CustomID: "text", Label: "Answer", Style: discord.Paragraph,
			}),
		},
	}))
	sent := ann.Submit(picked, "neither")
	ok(c.Update(ctx, sent.Interaction, discord.Post{Content: sent.Data.Input("text")}))
	if m := s.Messages(s.Channel)[0]; m.Content != "neither" || len(m.Components) != 0 {
		t.Errorf("%+v", m)
	}
}

func TestTheFakeCatchesWhatDiscordRefuses(t *testing.T) {
	s, c := connect(t, fakediscord.Options{BucketSize: 50})
	s.Tolerate("")
	button := discord.Component{Type: discord.Button, Style: discord.Primary, Label: "a", CustomID: "a"}
	for want, post := range map[string]discord.Post{
		"length of content": {Content: strings.Repeat("😀", 1001)},
		"empty message":     {Content: " \n"},
		"length of nonce":   {Content: "a", Nonce: strings.Repeat("n", 26)},
		"length of embeds":  {Embeds: slices.Repeat([]discord.Embed{{Description: strings.Repeat("d", 3001)}}, 2)},
		"used twice":        {Components: []discord.Component{discord.Row(button, button)}},
		"in a row": {
			Components: []discord.Component{discord.Row(slices.Repeat([]discord.Component{button}, 6)...)},
		},
		"outside a row": {Components: []discord.Component{button}},
	} {
		_, err := c.Send(t.Context(), s.Channel, post)
		if all := s.Violations(); err == nil || !strings.Contains(all[len(all)-1], want) {
			t.Errorf("%s: %v, %q", want, err, all)
		}
	}
	i := s.AddUser("ann").Interact(discord.CommandUsed, s.Channel, discord.Message{},
		discord.InteractionData{}).Interaction
	_, early := c.EditReply(t.Context(), i, discord.Post{Content: "a"})
	ok(c.DeferReply(t.Context(), i))
	twice := c.DeferReply(t.Context(), i)
	if discord.CodeOf(early) != discord.UnknownWebhook || discord.CodeOf(twice) != discord.AlreadyAcknowledged ||
		len(s.Violations()) != 9 {
		t.Errorf("%v, %v, %q", early, twice, s.Violations())
	}
}
