package signed_test

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"ambit/internal/fleet/signed"
	"ambit/internal/testkit"
)

const policy = `{"permission": {"bash": {"rm *": "deny"}}}` + "\n"

// A bench is a folder with a policy, in which the real ssh-keygen works.
type bench struct {
	*testing.T
	dir string
}

func newBench(t *testing.T) bench {
	testkit.Need(t, "ssh-keygen")
	b := bench{t, t.TempDir()}
	b.write("policy", policy)
	return b
}

func (b bench) write(name, text string) {
	if err := os.WriteFile(b.dir+"/"+name, []byte(text), 0o600); err != nil {
		b.Fatal(err)
	}
}

func (b bench) read(name string) []byte {
	data, err := os.ReadFile(b.dir + "/" + name)
	if err != nil {
		b.Fatal(err)
	}
	return data
}

func (b bench) try(args string) ([]byte, error) {
	cmd := exec.Command("sh", "-c", "ssh-keygen -q "+args)
	cmd.Dir = b.dir
	return cmd.CombinedOutput()
}

func (b bench) keygen(args string) {
	if out, err := b.try(args); err != nil {
		b.Fatalf("ssh-keygen %s: %v\n%s", args, err, out)
	}
}

func (b bench) theyAccept(signers string) bool {
	b.write("signers", signers)
	_, err := b.try("-Y verify -n ambit-policy -I ops@example.com -f signers -s policy.sig < policy")
	return err == nil
}

func (b bench) verify(signers string) error {
	s, err := signed.ParseSigners("signers", []byte(signers))
	if err == nil {
		_, err = s.Verify(b.read("policy"), b.read("policy.sig"), time.Now())
	}
	return err
}

func TestSignaturesPassBothWays(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa -b 2048"} {
		b := newBench(t)
		b.keygen("-N '' -f key -t " + kind)
		line := "ops@example.com " + string(b.read("key.pub"))
		b.keygen("-Y sign -n ambit-policy -f key policy")
		if err := b.verify(line); err != nil {
			t.Errorf("%s, signed by ssh-keygen: %v", kind, err)
		}
		key, err := ssh.ParsePrivateKey(b.read("key"))
		if err != nil {
			t.Fatal(err)
		}
		signature, err := signed.Sign([]byte(policy), key)
		if b.write("policy.sig", string(signature)); err != nil || !b.theyAccept(line) {
			t.Errorf("%s: ssh-keygen refuses the signature (%v)", kind, err)
		}
	}
}

func TestLinesMeanWhatTheyDoToSSHKeygen(t *testing.T) {
	b := newBench(t)
	for _, name := range []string{"key", "other", "ca"} {
		b.keygen("-N '' -t ed25519 -f " + name)
	}
	keys := strings.NewReplacer("KEY", strings.TrimSpace(string(b.read("key.pub"))),
		"OTHER", string(b.read("other.pub")), "AUTH", string(b.read("ca.pub")))
	compare := func(lines map[string]bool) {
		for line, want := range lines {
			text := keys.Replace(line) + "\n"
			if theirs, err := b.theyAccept(text), b.verify(text); theirs != want || (err == nil) != want {
				t.Errorf("%s: want %t; ssh-keygen says %t, and ambit %v", line, want, theirs, err)
			}
		}
	}
	b.keygen("-Y sign -n ambit-policy -f key policy")
	compare(map[string]bool{
		"* KEY": true, "* OTHER": false, "KEY": false, "# * KEY": false,
		"\n  # note\n* OTHER\ta,*@example.com\tKEY": true,
		`"ops@example.com,a b" KEY`:                 true, "* cert-authority KEY": false, "* no-such-option KEY": false,
		`* namespaces="git" KEY`: false, `* NAMESPACES="git,ambit-*" KEY`: true,
		`* namespaces="*,!ambit-policy" KEY`: false, `* namespaces="" KEY`: false,
		"* namespaces=\"git\" KEY\n* KEY": true,
		`* valid-after="20200101" KEY`:    true, `* valid-after="29990101Z" KEY`: false,
		`* valid-after="tomorrow" KEY`:      false,
		`* valid-before="202001011200" KEY`: false, `* valid-after="20200101",valid-before="29990101000000Z" KEY`: true,
	})
	for certificate, want := range map[string]bool{
		"-n ops@example.com":                      true,
		"-n ops@other.example":                    false,
		"-h -n ops@example.com":                   false,
		"-n ops@example.com -V 20200101:20200102": false,
	} {
		b.keygen("-s ca -I test " + certificate + " key.pub")
		b.keygen("-Y sign -n ambit-policy -f key-cert.pub < policy > policy.sig")
		compare(map[string]bool{
			"*@example.com cert-authority AUTH": want, "* AUTH": false, "* cert-authority OTHER": false,
		})
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	b := newBench(t)
	b.keygen("-N '' -t ed25519 -f key")
	b.keygen("-Y sign -n ambit-policy -f key policy")
	windows := func(text []byte) string {
		return "\ufeff" + string(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
	}
	signers := windows(append([]byte("# ops\nops "), b.read("key.pub")...))
	if b.write("policy.sig", windows(b.read("policy.sig"))); b.verify(signers) != nil {
		t.Error(b.verify(signers))
	}
	for text, cause := range map[string]string{
		windows([]byte(policy)): "line ends", strings.Replace(policy, "deny", "allow", 1): "was altered",
	} {
		b.write("policy", text)
		if err := b.verify(signers); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want %q", text, err, cause)
		}
	}
	b.keygen("-Y sign -n git -f key < policy > policy.sig")
	if err := b.verify(signers); err == nil || !strings.Contains(err.Error(), `namespace "git"`) {
		t.Errorf("a signature for git: %v", err)
	}
}
