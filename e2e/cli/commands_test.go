package cli

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

const customCommands = `{"permission": {"bash": "ask"}, "command": {
	"greet": {"description": "Say hello", "template": "Greet $1: !` + "`echo hi $1`" +
	`"}, "undo": {"template": "SHADOW"}}}`

func TestCustomCommandOnATerminal(t *testing.T) {
	t.Parallel()
	h := testkit.NewHost(t, customCommands, fakemodel.Say("Greeted."))
	term, _ := fixture.OnDumbTerminal(t, h)
	for _, step := range [][2]string{{"/help", "Say hello"}, {"/undo", "undo"}, {"/greet Ann", "Allow?"}} {
		term.Expect("%> ")
		term.Type(step[0] + "\n")
		term.Expect(step[1])
	}
	term.Type("y\n")
	term.Expect("Greeted.")
	if got := strings.Join(h.Model.Requests()[0].Texts("user"), "|"); got != "Greet Ann: hi Ann" {
		t.Fatalf("the model got %q", got)
	}
}

func TestCustomCommandInDiscord(t *testing.T) {
	t.Parallel()
	g := fixture.NewGuild(t, strings.Replace(customCommands, "ask", "allow", 1), fakemodel.Say("One."),
		fakemodel.Say("Two.")).Start()
	if choices := g.Ann.Complete(g.Channel, "command", "name", "hello").WaitAck().Choices; len(choices) != 1 {
		t.Fatalf("on offer: %v", choices)
	}
	g.Ann.Command(g.Channel, "command", map[string]string{"name": "greet", "arguments": "Ann"}).WaitReply()
	thread := g.Threads()[0].ID
	g.WaitTurns(thread, 1)
	g.Ann.Send(thread, "/greet Bob")
	g.WaitTurns(thread, 2)
	g.Holds("the prompts", g.Prompts(), "Greet Ann: hi Ann", "Greet Bob: hi Bob")
	g.Ann.Command(thread, "command", map[string]string{"name": "nope"}).WaitReply()
	g.WaitText(thread, "no custom command")
}
