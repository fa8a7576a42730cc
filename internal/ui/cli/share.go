package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/fleet"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/fleet/share"
	"ambit/internal/host"
	"ambit/internal/record"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

type shareOptions struct {
	id, expires     string
	yes, show, list bool
}

func (c *cli) shareCommand() *cobra.Command {
	var o shareOptions
	cmd := &cobra.Command{
		Use:   "share [ID]",
		Short: "Share a session through your team's hub, by a link that expires; by default, this folder's last",
		Args:  cobra.MaximumNArgs(1),
		Example: `  ambit share --show | less    # read what would be sent
  ambit share --expires 12h`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.list {
				return c.listShares(cmd.Context())
			}
			if o.id = strings.Join(args, ""); len(args) > 0 && o.id == "" {
				return usagef("`ambit session list` shows the ids.", "the session's id is empty")
			}
			return c.share(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.expires, "expires", "", "how long the link lasts, at most 90d (default 7d)")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.show, "show", false, "print what would be sent, and send nothing")
	flags.BoolVar(&o.list, "list", false, "list the shared sessions")
	cmd.MarkFlagsMutuallyExclusive("yes", "show", "list")
	return cmd
}

func (c *cli) share(ctx context.Context, o shareOptions) (err error) {
	lifetime, err := share.ParseLifetime(o.expires)
	if err != nil {
		return err
	}
	a, err := c.openApp(ctx, "share")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, a.Close()) }()
	offer, err := a.Offer(ctx, o.id, lifetime)
	if err != nil {
		return err
	}
	for _, fact := range offer.Facts {
		fmt.Fprintf(c.stderr, "%-8s %s\n", fact[0], printable.Line(fact[1]))
	}
	if o.show {
		return offer.Markdown(c.stdout)
	}
	if !o.yes {
		if err := c.confirmShare(offer); err != nil {
			return err
		}
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	done, err := offer.Accept(ctx, a.Operator())
	if err != nil {
		return err
	}
	fmt.Fprintf(c.stderr, "Shared. `ambit unshare %s` revokes the link.\n", printable.Line(offer.Session))
	_, err = fmt.Fprintln(c.stdout, printable.Line(done.Link.URL()))
	return err
}

// confirmShare asks before sharing. It prints nothing on standard output, which is kept for the link.
func (c *cli) confirmShare(offer *share.Offer) error {
	if !isTerminal(c.stdin) {
		return usagef("Nothing was sent. Read it with --show, and add --yes to share without being asked.",
			"there is no terminal to ask on")
	}
	for in := bufio.NewReader(c.stdin); ; {
		fmt.Fprint(c.stderr, "Share it? [y]es, [r]ead it all first, [N]o: ")
		answer, _ := in.ReadString('\n')
		switch strings.ToLower(strings.TrimSpace(answer)) {
		case "y", "yes":
			return nil
		case "r", "read":
			if err := offer.Markdown(c.stderr); err != nil {
				return err
			}
			fmt.Fprintln(c.stderr)
		default:
			fmt.Fprintln(c.stderr, "Nothing was sent.")
			return exitStatus(exitFailed)
		}
	}
}

func (c *cli) listShares(ctx context.Context) error {
	return c.withStore(ctx, func(sessions *store.Store, _ config.Places) error {
		shares, err := sessions.Shares(ctx)
		shares = slices.DeleteFunc(shares, func(s store.Share) bool { return s.Expires.Before(time.Now()) })
		if err != nil {
			return err
		}
		if shares = c.stillOpen(ctx, shares); len(shares) == 0 {
			fmt.Fprintln(c.stderr, "No session is shared.")
			return nil
		}
		table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "SESSION\tEXPIRES\tMODE\tLINK")
		for _, s := range shares {
			link := share.Link{Hub: s.Hub, ID: s.ID}
			shown := link.Address() + " (its key needs --identity)"
			if link.Key, err = sessions.ShareKey(ctx, s); err == nil {
				shown = link.URL()
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", printable.Line(s.Session), share.When(s.Expires),
				cmp.Or(wordIf(s.Live, "auto"), "manual"), printable.Line(shown))
		}
		return table.Flush()
	})
}

// stillOpen leaves out the shares that the hub has ended, as when its administrator revoked them.
func (c *cli) stillOpen(ctx context.Context, shares []store.Share) []store.Share {
	if len(shares) == 0 {
		return nil
	}
	err := c.withHub(func(h *hubLink) error {
		if h.client == nil {
			return errors.New("this host is not enrolled")
		}
		var ids []string
		for _, s := range shares {
			ids = append(ids, s.ID)
		}
		open, err := h.client.OpenShares(ctx, ids)
		if err != nil {
			return err
		}
		shares = slices.DeleteFunc(shares, func(s store.Share) bool {
			ended := s.Hub == h.client.URL && !slices.Contains(open, s.ID)
			if ended {
				fmt.Fprintf(c.stderr, "The link of %s was revoked on the hub.\n", printable.Line(s.Session))
			}
			return ended
		})
		return nil
	})
	if err != nil {
		c.warn("the hub could not be asked, so a link that is listed may have been revoked: " + err.Error())
	}
	return shares
}

func (c *cli) unshareCommand() *cobra.Command {
	var forget bool
	cmd := &cobra.Command{
		Use:   "unshare [ID|LINK]",
		Short: "Revoke a session's link, and have the hub delete its copy; by default, this folder's last",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return c.withPurger(ctx, func(p record.Purger) error {
				row, err := c.findShare(ctx, p, args)
				if err != nil {
					return err
				}
				end, outcome := p.Sharer().Revoke, "Revoked %s. It no longer opens.\n"
				if forget && row.Session != "" {
					end = p.Sharer().Forget
					outcome = "Forgot %s. It was NOT revoked, and may open until " + share.When(row.Expires) + ".\n"
				}
				if err := end(ctx, row, p.Person); err != nil {
					return err
				}
				_, err = fmt.Fprintf(c.stdout, outcome, printable.Line(share.Link{Hub: row.Hub, ID: row.ID}.Address()))
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&forget, "forget", false,
		"for a hub that is gone: drop this host's note of the share, without revoking it")
	return cmd
}

// findShare finds the share of a session or a link. It assumes that a link that no session here owns, such as that of
// an ephemeral session, is on this host's hub.
func (c *cli) findShare(ctx context.Context, p record.Purger, args []string) (store.Share, error) {
	name := strings.Join(args, "")
	if len(args) == 0 {
		err := c.withStore(ctx, func(sessions *store.Store, places config.Places) error {
			info, err := sessions.Latest(ctx, places.Dir)
			name = info.ID
			return err
		})
		if err != nil {
			return store.Share{}, hint.With(err,
				"Name the session or its link, which takes no identity. `ambit share --list` shows them.")
		}
	}
	shares, err := p.Store.Shares(ctx)
	if err != nil {
		return store.Share{}, err
	}
	id := hubapi.ShareID(name)
	if i := slices.IndexFunc(shares, func(s store.Share) bool { return s.Session == name || s.ID == id }); i >= 0 {
		return shares[i], nil
	}
	if id == "" {
		name, _, _ = strings.Cut(name, "#")
		return store.Share{}, hint.With(fmt.Errorf("%.80q is not a session that is shared, nor a link", name),
			"`ambit share --list` shows those that are shared.")
	}
	hub, err := p.Hub()
	if err != nil {
		return store.Share{}, err
	}
	return store.Share{ID: id, Hub: hub.URL}, nil
}

// revokingHub needs no valid signed policy, as taking a share back is always allowed. The perimeter holds.
func (c *cli) revokingHub(log *audit.Log) func() (*fleet.Client, error) {
	return sync.OnceValues(func() (*fleet.Client, error) {
		o, err := c.options()
		if err != nil {
			return nil, err
		}
		cfg, err := config.LoadForHub(o)
		if err != nil {
			return nil, err
		}
		return share.OpenHub(cfg.Places, host.NewDialer(cfg, c.getenv, log))
	})
}

func shareFinding(cfg *config.Config, dialer *egress.Dialer) finding {
	f := finding{Name: "sharing", State: cfg.Share}
	hub, err := share.OpenHub(cfg.Places, dialer)
	switch {
	case cfg.Share == "disabled":
	case err != nil:
		f.Detail = "nothing can be shared: " + err.Error()
	case cfg.Share == "auto":
		f.Detail = hub.URL + "; every new session, redacted and encrypted"
	default:
		f.Detail = hub.URL + "; only on /share or `ambit share`, redacted and encrypted"
	}
	return f
}
