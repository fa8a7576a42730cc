package hubcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ambit/internal/config"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/signed"
	"ambit/internal/hub/db"
)

func (c *cli) policyCommand() *cobra.Command {
	var signers string
	push := c.admin("push GROUP FILE", "Make FILE, signed in FILE.sig, the policy of a group", cobra.ExactArgs(2),
		func(ctx context.Context, d *db.DB, args []string) error {
			p, err := readPolicy(args[0], args[1], signers)
			if err != nil {
				return usageError{err}
			}
			if err := d.PushPolicy(ctx, p); err != nil {
				return err
			}
			return c.say("Group %s now has serial %d, signed by %s. It expires at %s.",
				p.Group, p.Serial, p.Signer, stamp(p.Expires))
		})
	push.Flags().StringVar(&signers, "allowed-signers", "", "also check the signer against this `file`, as hosts will")
	return group("policy", "policies", "Give each group its signed policy", push,
		c.admin("list", "List the groups' policies", cobra.NoArgs, c.listPolicies),
		c.admin("show GROUP", "Print a group's policy file", cobra.ExactArgs(1), c.showPolicy))
}

// readPolicy refuses now what every host would refuse later.
func readPolicy(group, name, signersName string) (p db.Policy, err error) {
	if err := db.CheckName(group); err != nil {
		return p, err
	}
	p.Group = group
	if p.File, err = readSmall(name); err != nil {
		return p, err
	}
	if p.Signature, err = readSmall(name + ".sig"); errors.Is(err, fs.ErrNotExist) {
		return p, usagef("Sign it where the key is: ssh-keygen -Y sign -n "+signed.Namespace+" -f KEY FILE",
			"%s has no signature: %w", name, err)
	} else if err != nil {
		return p, err
	}
	key, err := signed.Intact(p.File, p.Signature)
	if err != nil {
		return p, fmt.Errorf("%s: %w", name, err)
	}
	if signersName != "" {
		if err := checkSigner(p.Policy, signersName); err != nil {
			return p, fmt.Errorf("%s: %w", name, err)
		}
	}
	parsed, err := config.ParsePolicy(name, p.File)
	if err != nil {
		return p, err
	}
	if err := parsed.Complete(); err != nil {
		return p, fmt.Errorf("%s: %w", name, err)
	}
	p.Signer, p.Serial, p.Expires = signed.Fingerprint(key), parsed.Serial, parsed.Expires
	if p.Expired() {
		return p, usagef(`Set a later "expires", and sign it again.`, "%s expired at %s", name, stamp(p.Expires))
	}
	return p, nil
}

func checkSigner(p hubapi.Policy, name string) error {
	data, err := readSmall(name)
	if err != nil {
		return err
	}
	signers, err := signed.ParseSigners(name, data)
	if err != nil {
		return err
	}
	_, err = signers.Verify(p.File, p.Signature, time.Now())
	return err
}

func readSmall(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, hubapi.MaxPolicy+1))
	if len(data) > hubapi.MaxPolicy {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, hubapi.MaxPolicy>>20)
	}
	return data, err
}

func (c *cli) listPolicies(ctx context.Context, d *db.DB, _ []string) error {
	policies, err := d.Policies(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, p := range policies {
		rows = append(rows,
			[]string{p.Group, strconv.FormatInt(p.Serial, 10), stamp(p.Expires), stamp(p.Pushed), p.Signer})
	}
	return c.table("GROUP SERIAL EXPIRES PUSHED SIGNER", rows)
}

func (c *cli) showPolicy(ctx context.Context, d *db.DB, args []string) error {
	p, err := d.Policy(ctx, args[0])
	if errors.Is(err, db.ErrNotFound) {
		return usagef("See `ambit-hub policy list`.", "group %.80q has no policy", args[0])
	} else if err != nil {
		return err
	}
	if term.IsTerminal(int(c.stdout.Fd())) {
		return c.say("%s", p.File)
	}
	_, err = c.stdout.Write(p.File) // the very bytes that were signed
	return err
}
