package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet/signed"
	"ambit/internal/host/files/fspath"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) signCommand() *cobra.Command {
	var key string
	cmd := &cobra.Command{
		Use: "sign FILE --key KEY", Short: "Check a policy file, and sign it with an SSH key", Args: cobra.ExactArgs(1),
		Long: "Check a policy file, and write its signature to FILE.sig.\n\n" +
			"KEY is an SSH private key, or the public key of one that ssh-agent holds.",
		RunE: func(_ *cobra.Command, args []string) error { return c.sign(args[0], key) },
	}
	cmd.Flags().StringVarP(&key, "key", "f", "", "the SSH key's `file`")
	return cmd
}

// readInput reads a small file that the user named, which may be a pipe.
func (c *cli) readInput(path string) ([]byte, error) {
	const most = 4 << 20
	f, err := os.Open(fspath.ExpandHome(path, c.getenv("HOME")))
	if err != nil {
		return nil, usagef("Check the file's name.", "%w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if len(data) > most {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", path, most>>20)
	}
	return data, usage(err)
}

func (c *cli) sign(file, keyFile string) error {
	if keyFile == "" {
		return usagef("Add --key FILE. To make a key: ssh-keygen -t ed25519 -f policy-key", "no key is named")
	}
	data, err := c.readInput(file)
	if err != nil {
		return err
	}
	p, err := config.ParsePolicy(file, data)
	if err != nil {
		return usage(hint.With(err, "Nothing was signed. Correct the file, and try again."))
	}
	if p.Expired(time.Now()) {
		return usagef(`Nothing was signed. Set a later "expires".`, "%s expired at %s, so every host would refuse it",
			file, p.Expires.UTC().Format(time.RFC3339))
	}
	var signature []byte
	var public ssh.PublicKey
	if err := c.withSigner(keyFile, func(key ssh.Signer) (err error) {
		public = key.PublicKey()
		signature, err = signed.Sign(data, key)
		return err
	}); err != nil {
		return err
	}
	if err := os.WriteFile(file+".sig", signature, 0o644); err != nil {
		return hint.With(err, "Copy the policy to a folder that you can write, and sign it there.")
	}
	for _, n := range p.Notices {
		fmt.Fprintln(c.stderr, "note:", printable.Line(n.Source.String()+": "+n.Message))
	}
	if p.Complete() != nil {
		fmt.Fprintln(c.stderr,
			`note: without "serial" and "expires", a policy can be rolled back or kept for ever, `+
				`and a hub does not take it`)
	}
	_, err = fmt.Fprintf(c.stdout,
		"Wrote %s.sig, signed with %s. A host needs this line in %s:\nambit-policy namespaces=%q %s",
		printable.Line(file), signed.Fingerprint(public), config.SignersFile, signed.Namespace,
		ssh.MarshalAuthorizedKey(public))
	return err
}

// withSigner prefers ssh-agent to asking for a passphrase.
func (c *cli) withSigner(file string, use func(ssh.Signer) error) error {
	text, err := c.readInput(file)
	if err != nil {
		return err
	}
	text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf"))
	key, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return use(key)
	}
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	public, _, _, _, notPublic := ssh.ParseAuthorizedKey(text)
	if isLocked {
		public = locked.PublicKey
	} else if notPublic != nil {
		return usagef("For a key on a security token, add it to ssh-agent and name its .pub file.",
			"%s is not an SSH key that ambit can read: %w", file, err)
	}
	if conn, err := egress.SSHAgent(c.getenv("SSH_AUTH_SOCK")); err == nil {
		defer conn.Close()
		held, _ := sshagent.NewClient(conn).Signers() // an agent that fails holds nothing
		if i := slices.IndexFunc(held, func(k ssh.Signer) bool {
			return public != nil && bytes.Equal(k.PublicKey().Marshal(), public.Marshal())
		}); i >= 0 {
			return use(held[i])
		}
	}
	if !isLocked {
		return usagef("Name the private key, usually "+strings.TrimSuffix(file, ".pub")+", or add it with ssh-add.",
			"%s is a public key, and no ssh-agent holds its private half", file)
	}
	phrase, err := askPassphrase(file)
	if err == nil {
		key, err = ssh.ParsePrivateKeyWithPassphrase(text, phrase)
	}
	if err != nil {
		return usagef("Nothing was signed. Try again on a terminal, or add the key with ssh-add.", "%s: %w", file, err)
	}
	return use(key)
}
