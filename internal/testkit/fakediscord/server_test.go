package fakediscord

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"ambit/internal/egress"
	"ambit/internal/ui/discord"
)

// These are the faults that ambit's own client cannot be made to commit.
func TestRawRequestsAreHeldToTheLimits(t *testing.T) {
	s := New(t, Options{BucketSize: 2, BucketWindow: time.Hour})
	s.Tolerate("")
	late := s.AddUser("ann").Interact(discord.CommandUsed, s.Channel, discord.Message{}, discord.InteractionData{})
	s.change(func() { late.began = late.began.Add(-4 * time.Second) })
	const agent, json = "DiscordBot (test, 1)", "application/json"
	messages := "/channels/" + string(s.Channel) + "/messages"
	upload := "--b\r\nContent-Disposition: form-data; name=\"files[0]\"; filename=\"a\"\r\n\r\n" +
		strings.Repeat("x", 10<<20+1) + "\r\n--b--\r\n"
	for i, c := range []struct{ path, agent, kind, body, want string }{
		{messages, "curl", json, `{}`, "User-Agent"},
		{messages, agent, "multipart/form-data; boundary=b", upload, "a file of"},
		{messages, agent, json, `{"content": "@everyone"}`, "allowed_mentions"},
		{
			messages, agent, json, `{"content": "a", "allowed_mentions": {"parse": ["users"], "users": ["1"]}}`,
			"parsed and listed",
		},
		{messages, agent, json, `{}`, "announced as empty"},
		{"/interactions/" + string(late.ID) + "/" + late.Token + "/callback", agent, json, `{"type": 5}`, "deadline"},
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+c.path, strings.NewReader(c.body))
		req.Header = http.Header{"Authorization": {"Bot " + s.Token}, "User-Agent": {c.agent}, "Content-Type": {c.kind}}
		response, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if all := s.Violations(); response.StatusCode < 400 || len(all) != i+1 || !strings.Contains(all[i], c.want) {
			t.Fatalf("%s: status %d, violations %q", c.want, response.StatusCode, all)
		}
	}
}

func TestPermissionsAndChannelTypesAreEnforced(t *testing.T) {
	s := New(t, Options{})
	s.Tolerate("channel")
	ctx, api := t.Context(), discord.New(discord.Options{
		Token: s.Token, APIURL: s.URL, Dialer: egress.New(egress.Options{}),
	})
	refused := func(err error, want discord.Code) {
		t.Helper()
		if discord.CodeOf(err) != want {
			t.Errorf("got %v, want code %d", err, want)
		}
	}
	_, err := api.Send(ctx, s.AddChannelOfType("forum", discord.Forum), discord.Post{Content: "hi"})
	refused(err, 50008)
	refused(api.AddThreadMember(ctx, s.Channel, s.Bot.ID), 50024)

	m := s.AddUser("ann").Send(s.Channel, "hi")
	s.Overwrite(s.Channel, discord.Overwrite{ID: s.Guild, Deny: sendMessages | readHistory | createThreads})
	_, err = api.Send(ctx, s.Channel, discord.Post{Content: "hi"})
	refused(err, discord.MissingPermissions)
	_, err = api.Message(ctx, s.Channel, m.ID)
	refused(err, discord.MissingAccess)
	_, err = api.StartThread(ctx, s.Channel, m.ID, "hi")
	refused(err, discord.MissingAccess)
	if page, err := api.History(ctx, s.Channel, ""); len(page) > 0 || err != nil {
		t.Errorf("the history is %v, %v; want it empty", page, err)
	}
}
