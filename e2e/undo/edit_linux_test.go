package undo

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// withBigTexts has the model edit files that are more than the budget, but for one named small.
func withBigTexts(t *testing.T, config string, names ...string) desk {
	var steps []fakemodel.Step
	for _, name := range names {
		steps = append(steps, fakemodel.Edit(name, "first", "edited"))
	}
	d := newDesk(t, config, append(steps, fakemodel.Say("DONE"))...)
	d.Write("../home/.config/ambit/ambit.json", `{"storage": {"undo_budget": "1 MiB"}}`)
	d.Shell("mkdir ../out; echo first >small; { echo first; seq 300000; } | tee big big2 >../out/big")
	return d
}

func TestAutoEditsWhatCannotBeSavedOnlyInTheProject(t *testing.T) {
	d := withBigTexts(t, `{}`, "big", "../out/big")
	d.Run("run", "--auto", "go")
	d.Shell("grep -q edited big && grep -q first ../out/big")
	testkit.Contains(t, d.Told()[0], "Cannot be undone: big", "undo budget")
	testkit.Contains(t, d.Told()[1], "only a person can approve", "cannot be undone")
	d.says(1, words("undo -y"), "big", "not saved")
}

func TestARuleLetsAnEditThatCannotBeSavedGoWithANotice(t *testing.T) {
	d := withBigTexts(t, `{"permission": "allow"}`, "../out/big")
	testkit.Contains(t, d.Run("run", "go").Stderr, "Cannot be undone")
	d.Shell("grep -q edited ../out/big")
}

func TestAnEditThatCannotBeSavedSaysSoAndNoAlwaysCoversIt(t *testing.T) {
	d := withBigTexts(t, `{"permission": {"edit": "ask"}}`, "big", "small", "big2")
	term := testkit.OnTerminal(t, d.Command("run", "go"))
	for _, step := range [][2]string{{"cannot be undone", "y"}, {"project/*", "a"}, {"cannot be undone", "n"}} {
		term.Expect(step[0])
		term.Expect("Allow?")
		term.Type(step[1] + "\n")
	}
	term.Wait()
	d.Shell("grep -q edited big && grep -q edited small && grep -q first big2")
	if n := strings.Count(term.Output(), "Allow?"); n != 3 {
		t.Errorf("%d questions:\n%s", n, term.Output())
	}
}
