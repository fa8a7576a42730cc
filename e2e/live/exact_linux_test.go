package live

import (
	"fmt"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

func TestAQuestionSpellsOutBytesThatAreNotUTF8(t *testing.T) {
	fixture.NeedSupervisor(t)
	h := newHost(t, `{"permission": {"bash": "allow", "edit": {"*": "allow", "caf*": "ask"}}}`,
		fakemodel.Bash("sh make.sh"))
	h.Write("make.sh", "touch caf\xe9\n")
	term := open(t, h, "--prompt", "go")
	term.Expect("Allow?")
	term.hangUp()
	again := open(t, h, "-c")
	again.Expect("Allow?")
	for _, screen := range []terminal{term, again} {
		testkit.Contains(t, screen.Output(), `caf\xe9`)
	}
}

func TestAPasswordReachesItsCommandByteForByte(t *testing.T) {
	h := fixture.NewSudoHost(t, "oncall", "Defaults !authenticate", fixture.SudoAllowed,
		fakemodel.Bash(`sudo bash -c 'read -rsp "Key passphrase: " key </dev/tty 2>/dev/tty; echo $key | od -An -tx1'`))
	term := testkit.OnTerminal(t, h.Ambit("export TERM=dumb", "--prompt", "go"))
	term.Expect("asks for a password")
	term.Expect("-tx1")
	term.Expect("Key passphrase:")
	term.Type("caf\xffe\n")
	term.Expect("finished")
	term.Expect("> ")
	term.Type("/quit\n")
	term.Wait()
	h.WasTold("63 61 66 ff 65 0a")
}

func TestTheRestOfAPasswordThatIsNoLongerAskedIsDropped(t *testing.T) {
	h := fixture.NewSudoHost(t, "root", "Defaults !authenticate", fixture.SudoAllowed,
		fakemodel.Bash(`sudo bash -c 'read -rsp "Key passphrase: " key </dev/tty 2>/dev/tty'`))
	slow := testkit.OnTerminal(t, h.Ambit("export TERM=dumb", "--prompt", "go"))
	awaitPrompt := func(term *testkit.Terminal) {
		term.Expect("asks for a password")
		term.Expect("2>/dev/tty")
		term.Expect("Key passphrase:")
	}
	awaitPrompt(slow)
	slow.Type("c0rrect ")
	quick := open(t, h.Host, "-c")
	awaitPrompt(quick.Terminal)
	quick.Type("secret\n")
	slow.Expect("no longer asked")
	slow.Expect("finished")
	slow.Type("h0rse\n/quit\n")
	slow.Wait()
	if strings.Contains(fmt.Sprint(h.Model.Requests())+h.Data(), "h0rse") {
		t.Errorf("the rest of the password was sent or stored:\n%s", slow.Output())
	}
}
