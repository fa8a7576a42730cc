package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/mcp"
	"ambit/internal/text/printable"
)

func (c *cli) mcpCommand() *cobra.Command {
	var format string
	var tools bool
	list := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Start each MCP server, and show how it stands",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if format != "default" && format != "json" {
				return usagef("Use default or json.", "there is no format %q", format)
			}
			return c.listMCP(cmd.Context(), format == "json", tools)
		},
	}
	list.Flags().StringVar(&format, "format", "default", "`default` or json")
	list.Flags().BoolVar(&tools, "tools", false, "name each tool, as rules do")
	return group("mcp", "List MCP servers, log in to them, or be one", list, c.mcpServeCommand(),
		&cobra.Command{
			Use:     "auth NAME",
			Aliases: []string{"login"},
			Short:   "Log in to a remote server with OAuth, over SSH too",
			Args:    cobra.ExactArgs(1),
			RunE:    func(cmd *cobra.Command, args []string) error { return c.loginMCP(cmd.Context(), args[0]) },
		},
		&cobra.Command{
			Use: "logout NAME", Short: "Forget a server's tokens", Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return c.logoutMCP(args[0]) },
		})
}

func (c *cli) listMCP(ctx context.Context, asJSON, withTools bool) (err error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	a, err := c.openApp(ctx, "mcp")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(a.Close(), err) }()
	all, err := a.MCPStatus(ctx)
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(c.stdout).Encode(all)
	}
	if len(all) == 0 {
		fmt.Fprintln(c.stderr, `No MCP server is configured. Add one under "mcp" in opencode.json.`)
	}
	width := 0
	for _, s := range all {
		width = max(width, len(s.Name))
	}
	for _, s := range all {
		detail := phrases("  ", wordIf(s.Status == "connected", english.Plural(len(s.Tools), "tool", "")), s.Target)
		lines := append([]string{fmt.Sprintf("%-*s  %-11s  %s", width, s.Name, s.Status, detail)}, s.Notes...)
		if withTools {
			lines = append(lines, s.Tools...)
		}
		if _, err := fmt.Fprintln(c.stdout, strings.Join(lines, "\n  ")); err != nil {
			return err
		}
	}
	return nil
}

func (c *cli) loginMCP(ctx context.Context, name string) (err error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	a, err := c.openApp(ctx, "mcp")
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(a.Close(), err) }()
	pasted := make(chan string, 1)
	err = a.MCPLogin(ctx, name, mcp.Login{
		Pasted: pasted,
		Wrong:  func(why string) { fmt.Fprintln(c.stderr, why) },
		Show: func(address string) {
			fmt.Fprintln(c.stderr, "Open this address in a browser, on any machine:")
			fmt.Fprintln(c.stdout, printable.Line(address))
			fmt.Fprintln(c.stderr,
				"If the browser ends at a page that it cannot load, as it will over SSH, "+
					"paste that page's address here.")
			go func() {
				defer close(pasted)
				for lines := bufio.NewScanner(c.stdin); lines.Scan(); {
					pasted <- lines.Text()
				}
			}()
		},
	})
	if err == nil {
		fmt.Fprintf(c.stderr, "Logged in to %s.\n", printable.Line(name))
	}
	return err
}

func (c *cli) logoutMCP(name string) error {
	places, err := c.places()
	if err != nil {
		return err
	}
	found, err := mcp.Tokens{Dir: places.Data}.Logout(name)
	if err != nil {
		return err
	}
	if !found {
		return usagef("`ambit mcp list` shows the servers.", "there is no login for %q", name)
	}
	fmt.Fprintf(c.stderr, "Logged out of %s.\n", printable.Line(name))
	return nil
}

// mcpFindings are doctor's lines for the servers that a session would use.
func mcpFindings(cfg *config.Config, dialer *egress.Dialer) (findings []finding) {
	for _, s := range cfg.MCP {
		u, err := url.Parse(s.URL)
		switch name := "MCP " + s.Name; {
		case !s.Usable():
		case s.URL == "" || err != nil:
			findings = append(findings, finding{
				Name: name, State: hostLabel(false), Detail: "a program, which connects as approved commands do",
			})
		default:
			findings = append(findings, placeFinding(dialer, name, u, "gets the arguments of its tools"))
		}
	}
	return findings
}
