package envelope

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/egress"
	"ambit/internal/testkit/fakediscord"
	"ambit/internal/ui/discord"
)

func through(t *testing.T, p discord.Post) (*discord.Client, discord.Message) {
	s := fakediscord.New(t, fakediscord.Options{})
	api := discord.New(discord.Options{Token: s.Token, APIURL: s.URL, Dialer: egress.New(egress.Options{})})
	m, err := api.Send(t.Context(), s.Channel, p)
	if err != nil {
		t.Fatal(err)
	}
	return api, m
}

func TestARequestSurvivesDiscord(t *testing.T) {
	for _, want := range []Request{
		{Prompt: "why?", User: "7", Agent: "plan", Permissions: []string{`bash:echo "a:b" *:deny`}, Wait: true},
		{Prompt: strings.Repeat("a", 2000), User: "7"},
		{Prompt: "  indented\n  lines"},
		{Prompt: strings.Repeat("😀", 5000), Permissions: slices.Repeat([]string{"edit:*.env:deny"}, 500)},
	} {
		post, err := want.Post(discord.File{Name: promptFile, Data: []byte("mine")})
		if err != nil {
			t.Fatal(err)
		}
		api, m := through(t, post)
		got, files, err := ReadRequest(t.Context(), api, m)
		if err != nil || !IsRequest(m) || IsOutcome(m) || !reflect.DeepEqual(got, want) || len(files) != 1 ||
			files[0].Size != 4 {
			t.Errorf("%.40q: got %.40q with %v, %v", want.Prompt, got.Prompt, files, err)
		}
	}
}

func TestAnOutcomeSurvivesDiscord(t *testing.T) {
	for _, answer := range []string{
		"", "fine", "  indented", strings.Repeat("a", maxDescription), strings.Repeat("<😀", 9000),
	} {
		want := Outcome{Request: "1", Session: "ses_1", Code: 3, Error: strings.Repeat("e", 1000), Answer: answer}
		api, m := through(t, want.Post())
		if got, err := ReadOutcome(t.Context(), api, m); err != nil || got != want {
			t.Errorf("%.40q: got %.40q, %v", answer, got.Answer, err)
		}
	}
}

func TestAnUnknownOptionIsRefused(t *testing.T) {
	m := discord.Message{
		Embeds: []discord.Embed{{Footer: discord.Footer{Text: requestMark + `{"read_only":true,"wait":true}`}}},
	}
	if r, _, err := ReadRequest(t.Context(), nil, m); !errors.Is(err, ErrMalformed) || !r.Wait {
		t.Errorf("%+v, %v", r, err)
	}
	if m.Embeds[0].URL = "https://example.com/"; IsRequest(m) {
		t.Error("a link's preview passes for a request")
	}
}

func TestSchedules(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2030-01-01T09:00:00Z", " 2030-01-01t09:00z ", "2030-01-01T09:00:00.000Z", "2030-01-01 10:00:00+01:00",
		"2030-01-01T10:00:00+0100",
		"2030-01-01 09:00 UTC", "0  9 * * *", "TZ=UTC 0 9 * * tue",
	} {
		if s, err := ParseSchedule(text); err != nil || !s.Next(now).Equal(now.Add(9*time.Hour)) {
			t.Errorf("%q: %v, %v", text, s.Next(now), err)
		}
	}
	for _, text := range []string{
		"", "TZ=UTC", "TZ=UTC ", "tomorrow", "2030-01-01", "2030-01-01T09:00", "2030-02-30T09:00:00Z", "61 * * * *",
		"* * * * * *", "0 0 30 2 *", "@every 1s", ", * * * *",
	} {
		if _, err := ParseSchedule(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}
