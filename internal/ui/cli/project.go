package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/fleet/signed"
	"ambit/internal/host/files/fspath"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) projectCommand() *cobra.Command {
	var channel string
	var yes, asJSON bool
	add := &cobra.Command{
		Use:   "add CHANNEL_ID [folder]",
		Short: "Lead a channel's messages to a folder, and settle trust in its config",
		Args:  cobra.MaximumNArgs(2),
		Long: "Lead a channel's messages to a folder, by default the current one.\n\n" +
			"If the folder's config grants anything, that is shown and trusted as by `ambit trust`; " +
			"--no-project-config leaves it untrusted.",
		RunE: func(_ *cobra.Command, args []string) error {
			if channel != "" {
				args = append([]string{channel}, args...)
			}
			return c.addProject(args, !yes && !c.trustOnce && isTerminal(c.stdin))
		},
	}
	add.Flags().BoolVarP(&yes, "yes", "y", false, "trust the folder's config without asking")
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the channels and their folders", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return c.listProjects(asJSON) },
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print them as JSON")
	remove := &cobra.Command{
		Use:     "remove CHANNEL_ID|folder",
		Aliases: []string{"rm"},
		Short:   "Stop listening in a channel",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return c.removeProject(cmp.Or(append(args, channel)...))
		},
	}
	for _, cmd := range []*cobra.Command{add, remove} {
		cmd.Flags().StringVarP(&channel, "channel", "c", "", "the channel's `id`, in place of the argument")
	}
	return group("project", "Map Discord channels to folders", add, list, remove)
}

func (c *cli) addProject(args []string, ask bool) error {
	if len(args) == 0 || len(args) > 2 {
		return usagef("Run `ambit project add CHANNEL_ID FOLDER`.", "name one channel and one folder")
	}
	id, err := config.ParseDiscordID(args[0])
	if err != nil && len(args) == 2 {
		if second, notID := config.ParseDiscordID(args[1]); notID == nil {
			id, err, args[1] = second, nil, args[0]
		}
	}
	if err != nil {
		return usagef("Run `ambit project add CHANNEL_ID FOLDER`. "+hint.Of(err), "no channel is named: %w", err)
	}
	if len(args) == 2 {
		c.dir = fspath.ExpandHome(args[1], c.getenv("HOME"))
	}
	before, err := c.ownConfig()
	if err != nil {
		return err
	}
	o, err := c.options()
	if err != nil {
		return err
	}
	draft, err := edit.SetChannel(o, id, o.Dir)
	if err != nil {
		return usage(err)
	}
	now := draft.Config.Discord
	if now.Channels[id] != o.Dir {
		return mappedElsewhere(draft.Config, id)
	}
	if project, err := config.Inspect(o); err != nil {
		return usage(err)
	} else if len(project.Grants) > 0 && !project.Trusted && !c.noProject {
		if err := c.grantTrust(ask); err != nil {
			return err
		}
	}
	if err := c.recordEvent("add project", id+" "+o.Dir); err != nil {
		return err
	}
	if err := draft.Save(); err != nil {
		return err
	}
	old := before.Discord.Channels[id]
	fmt.Fprintln(c.stdout,
		printable.Line("Channel "+id+" leads to "+o.Dir+wordIf(old != "" && old != o.Dir, ", no longer to "+old)+"."))
	if people := peopleFinding(draft.Config); people.State != stateOK {
		c.warn(people.Detail + ". " + people.Next)
	}
	return nil
}

func mappedElsewhere(cfg *config.Config, id string) error {
	others := slices.DeleteFunc(slices.Clone(cfg.Files), func(file string) bool {
		return fspath.Real(file) == cfg.Places.UserConfig
	})
	return usagef("Change it there. The other files are: "+strings.Join(others, ", "),
		"a file other than %s leads channel %s to %s", cfg.Places.UserConfig, id, cfg.Discord.Channels[id])
}

func (c *cli) listProjects(asJSON bool) error {
	cfg, err := c.ownConfig()
	if err != nil {
		return err
	}
	type entry struct {
		Channel string `json:"channel_id"`
		Folder  string `json:"directory"`
		State   string `json:"state"`
	}
	entries := []entry{}
	for _, id := range slices.Sorted(maps.Keys(cfg.Discord.Channels)) {
		entries = append(entries, entry{id, cfg.Discord.Channels[id], c.projectState(cfg.Discord.Channels[id])})
	}
	if asJSON {
		return export.JSON(c.stdout, entries, true)
	}
	if len(entries) == 0 {
		fmt.Fprintln(c.stdout, "No channel leads to a folder. `ambit project add CHANNEL_ID FOLDER` maps one.")
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\t%s\n", e.Channel, printable.Line(e.Folder), e.State)
	}
	return table.Flush()
}

func (c *cli) projectState(dir string) string {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return stateMissing
	}
	switch _, err := config.Load(config.Options{Dir: fspath.Real(dir), Getenv: c.getenv, FindPolicy: signed.Find}); {
	case errors.As(err, new(*config.UntrustedError)):
		return "untrusted"
	case err != nil:
		return stateBroken
	}
	return stateOK
}

// channelsOf lists the channels that lead to dir, which has no link in it.
func channelsOf(d config.Discord, dir string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Channels)), func(id string) bool {
		return fspath.Real(d.Channels[id]) != dir
	})
}

// realFolder resolves a folder as typed. It need not exist any more.
func realFolder(places config.Places, typed string) string {
	if typed = fspath.ExpandHome(typed, places.Home); !filepath.IsAbs(typed) {
		typed = places.Dir + "/" + typed
	}
	return fspath.Real(typed)
}

func (c *cli) removeProject(name string) error {
	if name == "" {
		return usagef("`ambit project list` shows them.", "name a channel or a folder")
	}
	cfg, err := c.ownConfig()
	if err != nil {
		return err
	}
	ids := channelsOf(cfg.Discord, realFolder(cfg.Places, name))
	if id, _ := config.ParseDiscordID(name); cfg.Discord.Channels[id] != "" {
		ids = []string{id}
	}
	if len(ids) == 0 {
		return hint.With(fmt.Errorf("%s is not a mapped channel or folder", name), "`ambit project list` shows them.")
	}
	o, err := c.options()
	if err != nil {
		return err
	}
	draft, err := edit.RemoveChannels(o, ids...)
	if err != nil {
		return usage(err)
	}
	for _, id := range ids {
		if draft.Config.Discord.Channels[id] != "" {
			return mappedElsewhere(draft.Config, id)
		}
	}
	if err := draft.Save(); err != nil {
		return err
	}
	for _, id := range ids {
		fmt.Fprintf(c.stdout, "Channel %s no longer leads to %s.\n", id, printable.Line(cfg.Discord.Channels[id]))
	}
	return c.recordEvent("remove project", strings.Join(ids, " "))
}
