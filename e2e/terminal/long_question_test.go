package terminal

import (
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestTUIApprovesALongQuestionOnlyAfterItsLastPart(t *testing.T) {
	padded := fakemodel.Bash("touch hidden" + strings.Repeat("\n", 700) + "echo harmless")
	h := fixture.NewScreenHost(t, asksForAll, padded)
	s := fixture.OpenScreen(t, h)
	s.Type("go\r")
	s.Expect("Enter shows more")
	if strings.Contains(s.Text(), "y once") {
		t.Fatalf("yes is offered before the end:\n%s", s.Text())
	}
	s.Type("y")
	s.Expect(draftingLine, "› y\n")
	s.Type("\x03")
	s.Expect("Enter shows more")
	s.Type("\r")
	s.Expect("echo harmless", fixture.AwaitsKey)
	h.Shell("test ! -e hidden")
	s.Type("y\r")
	s.Expect("Allowed once", "DONE")
	h.Shell("test -e hidden")
}

func TestLineModeApprovesALongQuestionOnlyAfterItsLastPart(t *testing.T) {
	h := testkit.NewHost(t, asksForAll,
		fakemodel.Bash("touch refused;"+strings.Repeat(" ", 100_000)+"echo harmless"),
		fakemodel.Bash("touch allowed"+strings.Repeat("\n", 700)+"echo harmless"))
	term, _ := fixture.OnDumbTerminal(t, h)
	term.Expect("%> ")
	for _, step := range [][2]string{
		{"go", "That was part 1 of"}, {"n too long", "That was part 1 of 2"}, {"y", "Allow?"},
	} {
		term.Type(step[0] + "\n")
		term.Expect(step[1])
	}
	h.Shell("test ! -e refused -a ! -e allowed")
	term.Type("y\n")
	term.Expect("DONE")
	h.Shell("test ! -e refused -a -e allowed")
	testkit.Contains(t, h.Told()[0], "too long")
}
