package cli

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/record"
	"ambit/internal/text/printable"
)

func (c *cli) trustCommand() *cobra.Command {
	var revoke, yes bool
	cmd := &cobra.Command{
		Use:   "trust [folder]",
		Short: "Review and accept what the project's config grants",
		Long: "Show what the project's config and agent files grant, and trust them until they change.\n" +
			"On a terminal it asks first. Elsewhere, running it is the consent.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				c.dir = args[0]
			}
			if revoke {
				return c.revokeTrust()
			}
			return c.grantTrust(!yes && isTerminal(c.stdin))
		},
	}
	cmd.Flags().BoolVar(&revoke, "revoke", false, "withdraw trust from the project")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (c *cli) grantTrust(ask bool) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	project, err := config.Inspect(o)
	if err != nil {
		return usage(err)
	}
	root := printable.Line(project.Root)
	if len(project.Files) == 0 {
		fmt.Fprintf(c.stdout, "%s has no config or agent files, so there is nothing to trust.\n", root)
		return nil
	}
	if project.Trusted {
		fmt.Fprintf(c.stdout, "%sAlready trusted. `ambit trust --revoke` withdraws that.\n", describeGrants(project))
		return nil
	}
	if ask {
		// The grants go where the question goes, even if stdout is redirected.
		fmt.Fprintf(c.stderr, "%sTrust it? [y/N] ", describeGrants(project))
		answer, _ := bufio.NewReader(c.stdin).ReadString('\n')
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			fmt.Fprintln(c.stderr, "Not trusted. --no-project-config runs with only its restrictions.")
			return exitStatus(exitFailed)
		}
	} else {
		fmt.Fprint(c.stdout, describeGrants(project))
	}
	detail := fmt.Sprintf("%s (sha256 %s)", project.Root, project.Digest)
	if err := c.recordEvent("trust", strings.Join(append([]string{detail}, project.Grants...), "\n")); err != nil {
		return err
	}
	if err := edit.Trust(project); err != nil {
		return err
	}
	fmt.Fprintf(c.stdout, "Trusted %s until these files change.\n", root)
	return nil
}

func describeGrants(project *config.Project) string {
	heading, lines := "sets:", project.Grants
	if len(lines) == 0 {
		heading, lines = "only restricts, and applies without trust:", project.Files
	}
	var text strings.Builder
	fmt.Fprintf(&text, "The config of the project in %s %s\n", printable.Line(project.Root), heading)
	for _, line := range lines {
		fmt.Fprintf(&text, "  %s\n", printable.Line(line))
	}
	return text.String()
}

func (c *cli) revokeTrust() error {
	places, err := c.places()
	if err != nil {
		return err
	}
	// Revoking comes first: a log that cannot be written must not keep a project trusted.
	found, err := edit.RevokeTrust(places)
	if err != nil {
		return err
	}
	if !found {
		fmt.Fprintf(c.stdout, "%s was not trusted.\n", printable.Line(places.Root))
		return nil
	}
	fmt.Fprintf(c.stdout, "%s is no longer trusted.\n", printable.Line(places.Root))
	return c.recordEvent("revoke trust", places.Root)
}

// recordEvent puts something that the user did on the audit log, durably.
func (c *cli) recordEvent(what, detail string) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	return record.Event(o, what, detail, c.warn)
}
