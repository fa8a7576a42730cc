package answers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// tidies gives h a script that changes three folders outside the project, and then runs the rest.
func tidies(h *testkit.Host, rest string) {
	for _, folder := range []string{"a", "b", "c"} {
		h.Write("../out/"+folder+"/f", "old")
	}
	h.Write("tidy.sh", "rm ../out/a/f; rm ../out/b/f; rm ../out/c/f; "+rest)
}

func TestEverythingInDiscordLeavesTheQuorum(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	const everything = "Accept Everything"
	g := fixture.NewGuild(t, "", fakemodel.Bash("sh tidy.sh"), fakemodel.Say("Done."))
	tidies(g.Host, "echo x >>~/.bashrc")
	thread := g.Start().Open("tidy up")

	first := g.WaitAsk(thread, "out/a/f")
	if strings.Contains(fmt.Sprint(first.Components), everything) {
		t.Error("the first question offers everything")
	}
	g.Ann.Click(first, "Accept")
	second := g.WaitAsk(thread, "out/b/f")
	g.Holds("a prompter's click", g.Pat.Click(second, everything).WaitReply().Content, "not allowed")
	g.Holds("the outcome", g.Ann.Click(second, everything).WaitReply().Content, "Accepted everything by ann")

	guarded := g.WaitAsk(thread, ".bashrc")
	g.FileHolds("../out/c/f", "")
	g.Holds("the ask", g.Ann.Click(guarded, everything).WaitReply().Content, "1 of 2")
	g.FileHolds("../home/.bashrc", "")
	g.Holds("the outcome of two different answers", g.Bob.Click(guarded, "Accept Always").WaitReply().Content,
		"Accepted by ann")
	g.WaitTurns(thread, 1)
	g.FileHolds("../home/.bashrc", "x\n")
}

func TestEverythingInAnEditor(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{}`, fakemodel.Bash("sh tidy.sh"), fakemodel.Bash("sh tidy.sh"), fakemodel.Say("Done."))
	tidies(h, "")
	editor := fixture.NewEditor(t, h)
	// The first answer is not on offer yet, so it refuses the first call.
	editor.Answers = []string{"everything", "once", "everything"}
	editor.Prompt("go")
	var offered []bool
	for _, question := range editor.Questions {
		offered = append(offered, strings.Contains(question, `"optionId":"everything"`))
	}
	if left := h.Shell("find ../out -type f"); !slices.Equal(offered, []bool{false, false, true}) || left != "" {
		t.Errorf("everything was offered as %v, and these are left: %s", offered, left)
	}
}

func TestTheRulesForAnUnansweredCommandWorkAtOnce(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	for _, config := range []string{`{}`, fixture.AskForBash} {
		for _, line := range []string{
			"rm ../out/a/f ../out/b/f", "sed -i s/old/new/ ../out/a/f", "mkdir -p ../out/x/y",
			"cp -r ../out/a ../out/n",
			"gzip ../out/a/f", "echo new >../out/a/f", "cat ../out/a/f",
		} {
			h := testkit.NewHost(t, config, fakemodel.Bash(line), fakemodel.Say("refused"), fakemodel.Bash(line),
				fakemodel.Say("done"))
			tidies(h, "")
			hint, args := h.Run("run", "go").Stderr, []string{"run"}
			for _, flag := range regexp.MustCompile(`--permission '([^']*)'`).FindAllStringSubmatch(hint, -1) {
				args = append(args, "--permission", flag[1])
			}
			if out := h.Run(append(args, "go")...); len(args) == 1 || out.Code != 0 {
				t.Errorf("under %s, after %s\ncame %+v", config, hint, out)
			}
		}
	}
}

func TestTheRulesForAnUnansweredCommandLiftNoDeny(t *testing.T) {
	t.Parallel()
	fixture.NeedSupervisor(t)
	h := testkit.NewHost(t, `{"permission": {"external_directory": {"*.pem": "deny"}}}`,
		fakemodel.Bash("rm -r ../out/a"))
	tidies(h, "")
	if out := h.Run("run", "go"); out.Code != 3 || strings.Contains(out.Stderr, "/*:allow") {
		t.Errorf("%+v", out)
	}
}
