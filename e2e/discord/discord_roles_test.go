package discord

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestDiscordDropsTheQueueOfSomeoneWhoLostTheirRole(t *testing.T) {
	t.Parallel()
	reached, release := make(chan struct{}), make(chan struct{})
	g := fixture.NewGuild(t, `{"permission": "allow"}`, fakemodel.All(fakemodel.Do(func() {
		close(reached)
		<-release
	}), fakemodel.Say("First."))).Start()
	thread := g.Open("take your time")
	<-reached
	g.Pat.Send(thread, "PAT-STEERS")
	g.Await("the steer to be handed over", func() bool {
		return strings.Contains(g.Run("audit", "show", "--json").Stdout, "discord:"+string(g.Pat.ID))
	})
	g.Pat.Command(thread, "queue", map[string]string{"message": "PAT-QUEUES"}).WaitReply()
	g.Pat.Command(thread, "compact", nil).WaitReply()
	g.Pat.Send(thread, "!echo ran > pat.txt")
	g.Bob.Command(thread, "queue", map[string]string{"message": "BOB-QUEUES"}).WaitReply()
	g.Pat.SetRoles()
	close(release)

	g.WaitTurns(thread, 2)
	g.Await("four refusals", func() bool { return strings.Count(g.Said(thread), "may no longer prompt") == 4 })
	g.Holds("the prompts", g.Prompts(), "BOB-QUEUES")
	g.Lacks("the prompts", g.Prompts(), "PAT-")
	g.FileHolds("pat.txt", "")
	if n := len(g.Model.Requests()); n != 2 {
		t.Errorf("the model got %d requests, want 2", n)
	}
}

func TestDiscordQuorumNeedsRolesThatStillHold(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, "", fakemodel.WriteText(".git/hooks/pre-commit", "one"),
		fakemodel.WriteText(".git/hooks/pre-push", "two"))
	role := g.NewID()
	g.Pat.SetRoles(role)
	g.Write("../home/.config/ambit/ambit.json", fmt.Sprintf(
		`{"discord": {"api_url": %q, "channels": {%q: %q}, "users": [%[4]q], "approvers": `+
			`[%[4]q, %[5]q], "quorum": 2}}`,
		g.URL, g.Channel, g.Project, g.Ann.ID, role))
	thread := g.Start().Open("add hooks")
	first := g.WaitAsk(thread, "pre-commit")
	g.Pat.Click(first, "Accept").WaitReply()
	g.Ann.Click(first, "Accept").WaitReply()

	second := g.WaitAsk(thread, "pre-push")
	g.Pat.Click(second, "Accept").WaitReply()
	g.Pat.SetRoles()
	g.Ann.Click(second, "Accept").WaitReply()
	g.WaitTurns(thread, 1)
	g.Holds("the thread", g.Said(thread), "pat may no longer approve")
	g.FileHolds(".git/hooks/pre-commit", "one")
	g.FileHolds(".git/hooks/pre-push", "")
}
