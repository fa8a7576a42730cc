package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ambit/internal/config"
	"ambit/internal/config/keys"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/line"
)

const (
	maxKeyBytes = 16 << 10
	howToLogIn  = "Run `ambit auth login PROVIDER` and type the key, or pipe it in: " +
		"`ambit auth login PROVIDER < key.txt`."
)

func (c *cli) authCommand() *cobra.Command {
	login := c.providerCommand("login",
		"Store a provider's API key or the discord bot's token, typed unseen or piped in", c.login)
	login.Flags().Func("method", "", func(method string) error {
		if method != "key" && method != "api" {
			return errors.New("ambit stores only API keys, which is --method key")
		}
		return nil
	})
	hide(login.Flags(), "method")
	refuse(login.Flags(), "answer", "pipe the key in, and put other settings under the provider in the config")
	var format string
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the providers that have a stored key", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return c.listKeys(format) },
	}
	list.Flags().StringVar(&format, "format", "default", "default or json")
	return group("auth", "Store, list and remove providers' API keys",
		login, list, c.providerCommand("logout", "Remove a provider's stored key", c.logout))
}

// providerCommand makes a command that takes a provider as an argument, as a flag, or by asking.
func (c *cli) providerCommand(name, short string, run func(config.Places, string) error) *cobra.Command {
	var provider string
	cmd := &cobra.Command{
		Use: name + " [provider]", Short: short,
		RunE: func(_ *cobra.Command, args []string) error {
			if provider != "" {
				args = append(args, provider)
			}
			if len(args) == 0 && isTerminal(c.stdin) {
				fmt.Fprint(c.stderr, "Provider, as in provider/model: ")
				line, _ := bufio.NewReader(c.stdin).ReadString('\n')
				args = strings.Fields(line)
			}
			if len(args) == 0 || args[0] == "" {
				return usagef("Run `ambit auth "+name+" PROVIDER`, where PROVIDER is the first part of provider/model.",
					"no provider is named")
			}
			// The argument may be a key, so the message does not repeat it.
			if len(args) > 1 || strings.HasPrefix(args[0], "sk-") || len(args[0]) > 64 {
				return usagef(howToLogIn,
					"give only the provider's name: a key in an argument shows in `ps` and in shell history")
			}
			if strings.ContainsFunc(args[0], func(r rune) bool { return r == '/' || r == ' ' || !unicode.IsPrint(r) }) {
				return usagef("Give the first part of provider/model.", "%q is not a provider's name", args[0])
			}
			places, err := c.places()
			if err != nil {
				return err
			}
			return run(places, args[0])
		},
	}
	cmd.Flags().StringVarP(&provider, "provider", "p", "", "the provider's `name`")
	return cmd
}

func (c *cli) login(places config.Places, provider string) error {
	o, err := c.options()
	if err != nil {
		return err
	}
	if provider != keys.Discord {
		if err := config.LoginAllowed(o, provider); err != nil {
			return usage(err)
		}
	}
	raw, err := c.readKey(provider)
	if err != nil {
		return err
	}
	key := strings.TrimSpace(string(raw))
	if provider == keys.Discord && key != "" {
		if key, err = keys.CleanDiscordToken(key, "the input"); err != nil {
			return usage(err)
		}
	}
	switch {
	case key == "":
		return usagef(howToLogIn, "no key was given")
	case len(raw) > maxKeyBytes:
		return usagef(howToLogIn, "the key is longer than the limit of %d KiB", maxKeyBytes>>10)
	case strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return usagef("Give the key alone, on one line.",
			"the key holds a space, a line break or a character that is not ASCII")
	}
	if err := c.recordEvent("store key", provider); err != nil {
		return err
	}
	if err := keys.Save(places, provider, key); err != nil {
		return err
	}
	fmt.Fprintf(c.stdout, "Stored the key for %s in %s.\n", provider, printable.Line(places.KeyFiles[0]))
	return nil
}

func (c *cli) readKey(provider string) ([]byte, error) {
	if !isTerminal(c.stdin) {
		decoded := transform.NewReader(c.stdin, xunicode.BOMOverride(transform.Nop))
		return io.ReadAll(io.LimitReader(decoded, maxKeyBytes+1))
	}
	// Without this, Ctrl-C would leave the terminal with its echo off.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	what := "API key for " + provider
	if provider == keys.Discord {
		what = "Bot token"
	}
	key, err := line.ReadSecret(ctx, c.stdin, c.stderr, what+" (not shown): ")
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return []byte(key), err
}

func (c *cli) listKeys(format string) error {
	if format != "default" && format != "json" {
		return usagef("Use --format default or --format json.", "there is no format %q", format)
	}
	places, err := c.places()
	if err != nil {
		return err
	}
	stored, unread := keys.Stored(places)
	if format == "json" {
		type row struct {
			ID   string `json:"id"`
			File string `json:"file"`
		}
		rows := []row{}
		for _, provider := range slices.Sorted(maps.Keys(stored)) {
			rows = append(rows, row{provider, stored[provider].File})
		}
		return errors.Join(json.NewEncoder(c.stdout).Encode(rows), usage(unread))
	}
	if len(stored) == 0 && unread == nil {
		fmt.Fprintln(c.stdout, "No keys are stored. A local model needs none; `ambit auth login PROVIDER` stores one.")
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, provider := range slices.Sorted(maps.Keys(stored)) {
		fmt.Fprintf(table, "%s\t%s\n", printable.Line(provider), printable.Line(stored[provider].File))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return usage(unread)
}

func (c *cli) logout(places config.Places, provider string) error {
	found, err := keys.Delete(places, provider)
	if err != nil {
		return err
	}
	stored, _ := keys.Stored(places) // only for the note below; `auth list` reports a broken file
	var note string
	if other, ok := stored[provider]; ok {
		note = fmt.Sprintf(
			"opencode has a key for %s in %s, which ambit uses but never changes. `opencode auth logout` removes it.",
			provider, other.File)
	}
	if !found {
		if note == "" {
			note = "`ambit auth list` shows the stored keys."
		}
		return hint.With(fmt.Errorf("ambit has no stored key for %s", provider), note)
	}
	fmt.Fprintf(c.stdout, "Removed the key for %s.\n", provider)
	if note != "" {
		fmt.Fprintln(c.stdout, printable.Line(note))
	}
	return c.recordEvent("remove key", provider)
}
