package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/egress"
	"ambit/internal/fleet"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/signed"
	"ambit/internal/host"
	"ambit/internal/host/files/textfile"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/line"
)

const howToEnrol = "Run `ambit hub enrol URL` and type the token, pipe it in, or set AMBIT_HUB_TOKEN."

func (c *cli) hubCommand() *cobra.Command {
	var asJSON bool
	status := c.hubSubcommand("status", "Show the hub, the signed policy in force, and what is yet to be shipped",
		func(ctx context.Context, h *hubLink) error { return c.hubStatus(ctx, h, asJSON) })
	status.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	leave := &cobra.Command{
		Use: "leave", Short: "Ship what is left, then forget the hub and this host's credential", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.leaveHub(cmd.Context()) },
	}
	return group("hub", "Enrol with a hub, fetch its policy and ship the audit log", c.enrolCommand(), status,
		c.hubSubcommand("sync", "Fetch the policy and ship the audit log now", c.syncHub), leave)
}

// A hubLink is what the hub's commands need. It does not depend on a valid policy, which they may be run to fetch.
type hubLink struct {
	cfg    *config.Config
	log    *audit.Log
	dialer *egress.Dialer
	client *fleet.Client // nil if not enrolled
}

func (c *cli) withHub(use func(*hubLink) error) (err error) {
	o, err := c.options()
	if err != nil {
		return err
	}
	h := &hubLink{}
	if h.cfg, err = config.LoadForHub(o); err != nil {
		return usage(err)
	}
	if h.log, err = record.OpenLog(h.cfg, c.warn); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, h.log.Close()) }()
	h.dialer = host.NewDialer(h.cfg, c.getenv, h.log)
	if h.client, err = fleet.Open(h.cfg.Places, h.dialer); err != nil {
		return usage(err)
	}
	return use(h)
}

func (c *cli) hubSubcommand(use, short string, run func(context.Context, *hubLink) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return c.withHub(func(h *hubLink) error { return run(ctx, h) })
	}}
}

func (h *hubLink) fetchPolicy(ctx context.Context) error {
	return h.client.FetchPolicy(ctx, string(host.Sandbox(h.cfg.Sandbox).Level()))
}

func (h *hubLink) note(what, detail string) error {
	return h.log.Append(audit.Entry{Event: &audit.Event{What: what, Detail: detail, Person: record.UserName()}})
}

// fetchPolicy is config's last resort when no valid signed policy is at hand.
func (c *cli) fetchPolicy() error {
	places, err := c.places()
	if err != nil || !places.Enrolled() {
		return err
	}
	return c.withHub(func(h *hubLink) error { return h.fetchPolicy(context.Background()) })
}

func (c *cli) enrolCommand() *cobra.Command {
	var ca, name string
	cmd := c.hubSubcommand("enrol URL", "Enrol with a one-time token, typed unseen, piped in, or in AMBIT_HUB_TOKEN",
		nil)
	cmd.Aliases, cmd.Args = []string{"enroll"}, cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return usagef(howToEnrol, "the hub's address is missing")
		}
		if len(args) > 1 || strings.HasPrefix(args[0], hubapi.TokenPrefix) {
			return usagef(howToEnrol,
				"give only the hub's address: a token in an argument shows in `ps` and in shell history")
		}
		host, _ := os.Hostname()
		e := config.Enrolment{Name: cmp.Or(name, host)}
		if e.URL, err = fleet.ParseURL(args[0]); err != nil {
			return usage(err)
		}
		if e.CA, err = c.readAuthorities(ca); err != nil {
			return err
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		return c.withHub(func(h *hubLink) error { return c.enrol(ctx, h, e) })
	}
	cmd.Flags().StringVar(&ca, "ca", "", "trust only the authorities in this PEM `file` for the hub")
	cmd.Flags().StringVar(&name, "name", "", "what the hub calls this host (default: its host name)")
	return cmd
}

// readAuthorities keeps only the certificates, as the file may hold their key too.
func (c *cli) readAuthorities(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := c.readInput(file)
	if err != nil {
		return "", err
	}
	if _, err := x509.ParseCertificate(text); err == nil {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: text})), nil
	}
	text, _ = io.ReadAll(textfile.NewReader(strings.NewReader(string(text))))
	var kept []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	if kept == nil {
		return "", usagef("Name a file that begins with -----BEGIN CERTIFICATE-----.", "%s holds no certificate", file)
	}
	return string(kept), nil
}

func (c *cli) readToken(ctx context.Context) (token string, err error) {
	switch token = c.getenv("AMBIT_HUB_TOKEN"); {
	case token != "":
	case isTerminal(c.stdin):
		token, err = line.ReadSecret(ctx, c.stdin, c.stderr, "Enrolment token (not shown): ")
	default:
		var text []byte
		text, err = io.ReadAll(io.LimitReader(textfile.NewReader(c.stdin), maxKeyBytes))
		token = string(text)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	// The token may come with quotes, or as part of what the hub printed.
	words := strings.FieldsFunc(token, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune("\"'`=", r)
	})
	words = slices.Compact(slices.DeleteFunc(words, func(w string) bool {
		return !strings.HasPrefix(w, hubapi.TokenPrefix)
	}))
	switch {
	case strings.TrimSpace(token) == "":
		return "", usagef(howToEnrol, "no token was given")
	case len(words) != 1:
		return "", usagef(howToEnrol, "that is not one enrolment token, which begins with %s", hubapi.TokenPrefix)
	}
	return words[0], nil
}

func (c *cli) enrol(ctx context.Context, h *hubLink, e config.Enrolment) error {
	if err := edit.BindEnrolment(h.cfg.Places); err != nil {
		return usage(err)
	}
	if old := h.client; old != nil {
		if old.URL != e.URL {
			return usagef("Run `ambit hub leave` first.", "this host is enrolled with %s already", old.URL)
		}
		_, err := old.Host(ctx)
		if err == nil { // Enrolling twice succeeds, so that a playbook can run again.
			_, err = fmt.Fprintf(c.stdout, "Already enrolled with %s; the token was not used.\n",
				printable.Line(old.URL))
			return err
		}
		refusal, ok := errors.AsType[*fleet.Refusal](err)
		if !ok || refusal.Code != hubapi.Revoked && refusal.Code != hubapi.Unauthorized {
			return hint.With(err, "This host is enrolled there already. To start afresh, run `ambit hub leave` first.")
		}
	}
	token, err := c.readToken(ctx)
	if err != nil {
		return err
	}
	if h.client, err = fleet.Enrol(ctx, h.cfg.Places, h.dialer, e, token); err != nil {
		return err
	}
	who := fmt.Sprintf("%s as %s, in the group %s", e.URL, h.client.Name, h.client.Group)
	fmt.Fprintf(c.stdout, "Enrolled with %s. The audit log in %s goes there from now on, earlier records included.\n",
		printable.Line(who), printable.Line(h.cfg.Places.Data))
	if err := edit.PostEnrolment(h.cfg.Places); err != nil {
		c.warn("a run with another data folder will not find this enrolment: " + err.Error())
	}
	if err := h.note("hub enrol", who); err != nil {
		return err
	}
	if err := c.syncPolicy(ctx, h); err != nil {
		c.warn(err.Error() + "\n" + hint.Of(err))
	}
	return nil
}

func (c *cli) syncPolicy(ctx context.Context, h *hubLink) error {
	failure := h.fetchPolicy(ctx)
	if errors.Is(failure, signed.ErrNoSigners) {
		c.warn(failure.Error() + ". " + hint.Of(failure))
		return nil
	}
	s, err := signed.InForce(h.cfg.Places.HubData())
	if s != nil {
		fmt.Fprintf(c.stdout, "Policy in force: %s.\n", printable.Line(s.String()))
	}
	return cmp.Or(failure, usage(err))
}

func (c *cli) ship(ctx context.Context, h *hubLink) error {
	done, err := h.client.Ship(ctx, h.log.Secrets())
	if err == nil || done.Stored > 0 {
		fmt.Fprintf(c.stdout, "Shipped %s. The hub has the log up to record %d.\n",
			english.Plural(done.Stored, "audit record", ""), done.Head.Seq)
	}
	if done.Withheld > 0 {
		fmt.Fprintf(c.stdout, "To keep a secret on this host, %s went as a header alone.\n",
			english.Plural(done.Withheld, "earlier record", ""))
	}
	if err == nil {
		var damage []string
		damage, err = h.client.Check(ctx, h.log.Secrets())
		done.Flagged = append(done.Flagged, damage...)
	}
	if len(done.Flagged) > 0 {
		c.warn("the hub flagged this log: " + strings.Join(slices.Compact(done.Flagged), "; ") +
			". See `ambit audit verify`.")
	}
	return err
}

func (c *cli) syncHub(ctx context.Context, h *hubLink) error {
	if h.client == nil {
		return usagef(howToEnrol, "this host is not enrolled with a hub")
	}
	if err := edit.BindEnrolment(h.cfg.Places); err != nil {
		c.warn(err.Error() + "\n" + hint.Of(err))
	}
	fetched, shipped := c.syncPolicy(ctx, h), c.ship(ctx, h)
	if fetched != nil && shipped != nil && fetched.Error() != shipped.Error() {
		return errors.Join(fetched, shipped)
	}
	return cmp.Or(fetched, shipped)
}

func (c *cli) leaveHub(ctx context.Context) error {
	places, err := c.places()
	if err != nil {
		return err
	}
	if !places.Enrolled() {
		_, err := fmt.Fprintln(c.stdout, "This host is not enrolled with a hub.")
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	noteAndShip := func(h *hubLink) error { return cmp.Or(h.note("hub leave", h.client.URL), c.ship(ctx, h)) }
	if err := c.withHub(noteAndShip); err != nil {
		c.warn("not every audit record has reached the hub; they stay on this host: " + err.Error())
	}
	if err := fleet.Leave(places.HubData()); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.stdout,
		"Left the hub. Its administrator can now revoke this host. "+
			"A policy from it stays in force until it expires or is replaced.")
	return err
}

// A hubReport is the output of `hub status`.
type hubReport struct {
	URL       string    `json:"url,omitempty"`
	Host      string    `json:"host,omitempty"`
	Group     string    `json:"group,omitempty"`
	Problem   string    `json:"problem,omitempty"` // with reaching the hub
	Policy    string    `json:"policy"`
	Serial    int64     `json:"serial"`
	Expires   time.Time `json:"expires,omitzero"`
	Shipped   int64     `json:"shipped"` // the last record that the hub is known to have
	Unshipped int       `json:"unshipped"`
}

func (c *cli) hubStatus(ctx context.Context, h *hubLink, asJSON bool) error {
	r := hubReport{Policy: "none is required, as there is no " + config.SignersFile}
	s, invalid := signed.InForce(h.cfg.Places.HubData())
	if invalid != nil {
		r.Policy = "none is valid"
	} else if s != nil {
		r.Policy, r.Serial, r.Expires = s.String(), s.Serial, s.Expires
	}
	text, trouble := "hub     not enrolled\n", error(nil)
	if h.client != nil {
		var host hubapi.Host
		if host, trouble = h.client.Host(ctx); trouble != nil {
			r.Problem = trouble.Error()
		}
		r.URL, r.Host, r.Group = h.client.URL, cmp.Or(host.Name, h.client.Name), cmp.Or(host.Group, h.client.Group)
		var err error
		if r.Shipped, r.Unshipped, err = h.client.Backlog(); err != nil {
			return err
		}
		text = fmt.Sprintf("hub     %s\nhost    %s, in the group %s\naudit   shipped up to record %d, with %d to go\n",
			printable.Line(r.URL), printable.Line(r.Host), printable.Line(r.Group), r.Shipped, r.Unshipped)
	}
	if asJSON {
		return cmp.Or(export.JSON(c.stdout, r, true), usage(invalid), trouble)
	}
	_, err := fmt.Fprintf(c.stdout, "%spolicy  %s\n", text, printable.Line(r.Policy))
	return cmp.Or(err, usage(invalid), trouble)
}

func hubFindings(cfg *config.Config, dialer *egress.Dialer) []finding {
	if cfg.Hub == nil {
		return nil
	}
	u, err := url.Parse(cfg.Hub.URL)
	if err != nil {
		return []finding{broken("hub", err)}
	}
	return []finding{placeFinding(dialer, "hub", u, "gets every audit record, and any session that is shared")}
}
