package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ambit/internal/model/provider"
	"ambit/internal/session"
)

// This file holds the flags that scripts written for opencode pass. Each has its meaning, asks for what ambit does
// anyway, or is refused with the reason. Help leaves out those that add nothing.

const noServer = "ambit has no server to connect to. For another machine, use --host NAME"

// opencodeGlobalFlags adds the flags that any of opencode's commands takes.
func opencodeGlobalFlags(flags *pflag.FlagSet) {
	// ambit starts no service, loads no plugin, and has no log beside the warnings on standard error.
	for _, name := range []string{"standalone", "pure", "print-logs"} {
		flags.Bool(name, false, "")
		hide(flags, name)
	}
	flags.Func("log-level", "", func(level string) error {
		const levels = "all trace debug info warn warning error fatal none"
		if !slices.Contains(strings.Fields(levels), strings.ToLower(level)) {
			return fmt.Errorf("the levels are: %s", levels)
		}
		return nil
	})
	hide(flags, "log-level")
	refuse(flags, "server", noServer)
	refuse(flags, "wizard", "ambit has no wizard")
	refuse(flags, "completions", "use `ambit completion SHELL`")
}

// opencodeSessionFlags adds those of a command that starts a session.
func opencodeSessionFlags(cmd *cobra.Command, o *session.Settings) {
	flags := cmd.Flags()
	for _, name := range []string{"yolo", "dangerously-skip-permissions"} {
		flags.BoolVar(&o.Auto, name, false, "")
		hide(flags, name)
	}
	for _, name := range []string{"attach", "port", "hostname", "username", "password"} {
		refuse(flags, name, noServer)
	}
	refuse(flags, "share", `share the session afterwards with "ambit share", or set "share": "auto" in the config`)
	variant := flags.String("variant", "", "how hard the model thinks: a `name` such as low or high")
	cmd.PreRun = func(*cobra.Command, []string) {
		if *variant != "" {
			o.Model = provider.Override("#"+*variant, o.Model)
		}
	}
}

func hide(flags *pflag.FlagSet, name string) { flags.Lookup(name).Hidden = true }

// refuse adds a flag that is always an error, with or without a value.
func refuse(flags *pflag.FlagSet, name, reason string) {
	flags.BoolFunc(name, "", func(string) error {
		return &refusedFlagError{fmt.Sprintf("opencode's --%s cannot be used: %s", name, reason)}
	})
	hide(flags, name)
}

type refusedFlagError struct{ message string }

func (e *refusedFlagError) Error() string { return e.message }

// plainRefusal drops the parser's own words around a refused flag. They quote its value, which may be a password.
func plainRefusal(err error) error {
	if refused, ok := errors.AsType[*refusedFlagError](err); ok {
		return refused
	}
	return err
}
