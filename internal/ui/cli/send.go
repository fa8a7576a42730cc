package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/envelope"
	"ambit/internal/ui/discord/state"
)

// unnamed is the value of a bare --worktree.
const unnamed = "auto"

type sendOptions struct {
	envelope.Request
	channel, project, thread, user string
	files                          []string
	asJSON                         bool
	timeout                        time.Duration
}

// A receipt is what `send --json` prints.
type receipt struct {
	Channel discord.ID `json:"channel_id"`
	Thread  discord.ID `json:"thread_id,omitempty"`
	Message discord.ID `json:"message_id"`
	URL     string     `json:"url"`
	Session string     `json:"session_id,omitempty"`
	Task    int64      `json:"task_id,omitempty"`
	Due     time.Time  `json:"due,omitzero"`
	Answer  *string    `json:"answer,omitempty"`
	Code    *int       `json:"exit_code,omitempty"`
	Error   string     `json:"error,omitempty"`
}

func (c *cli) sendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use: "send", Short: "Start or continue a session in Discord, from this host or from CI",
		Example: `  ambit send -c 1200000000000000001 -p "why did the deploy fail?" -f deploy.log
  ambit send -c 1200000000000000001 -p "review main" --permission bash:deny --permission edit:deny --wait
  ambit send -d /srv/app -p "check the backups" --send-at '0 9 * * 1-5'`,
		Args: func(cmd *cobra.Command, args []string) error {
			o.Worktree = cmd.Flags().Changed("worktree")
			if o.WorktreeName == unnamed {
				if o.WorktreeName = ""; len(args) > 0 {
					o.WorktreeName, args = args[0], args[1:]
				}
			}
			if len(args) > 0 {
				return errors.New("give the prompt with -p, in quotes")
			}
			// An unset variable must not send the prompt somewhere else, or at once.
			for _, name := range []string{"channel", "project", "thread", "session", "agent", "send-at", "cwd"} {
				if f := cmd.Flag(name); f.Changed && strings.TrimSpace(f.Value.String()) == "" {
					return fmt.Errorf("--%s is empty", name)
				}
			}
			if !cmd.Flags().Changed("prompt") {
				o.Prompt = "-"
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return c.send(cmd.Context(), o) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Prompt, "prompt", "p", "", "the `text` to send; without it, or with -, standard input")
	flags.StringVarP(&o.channel, "channel", "c", "", "open a thread in the channel with this `id`")
	flags.StringVarP(&o.project, "project", "d", "",
		"open a thread in this `folder`'s channel (default: the current folder's)")
	flags.StringVar(&o.thread, "thread", "", "continue the thread with this `id`")
	flags.StringVar(&o.Session, "session", "", "continue the session with this `id`")
	flags.StringVarP(&o.Name, "name", "n", "", "the new thread's `name`")
	flags.StringVarP(&o.user, "user", "u", "", "notify the user with this `id`")
	flags.StringVarP(&o.Model, "model", "m", "", "the model, as `provider/model`")
	flags.StringArrayVarP(&o.files, "file", "f", nil, "attach a `file`, or - for standard input (repeatable)")
	flags.StringVar(&o.WorktreeName, "worktree", "", "work in a git worktree, optionally with this `name`")
	flags.Lookup("worktree").NoOptDefVal = unnamed
	flags.StringVar(&o.Cwd, "cwd", "", "work in this `folder` of the project, or of one of its git worktrees")
	flags.BoolVar(&o.NotifyOnly, "notify-only", false, "post it, but start no turn")
	flags.BoolVar(&o.Wait, "wait", false, "print the answer, and exit as ambit run would")
	flags.DurationVar(&o.timeout, "timeout", 0, "with --wait, give up after this `time`, such as 30m")
	flags.StringVar(&o.SendAt, "send-at", "", "run at this ISO `time`, or by this cron expression in UTC")
	flags.BoolVar(&o.Concurrent, "allow-concurrency", false, "with --send-at, start a run even while another lasts")
	flags.BoolVar(&o.asJSON, "json", false, "print the ids, and with --wait the answer, as JSON")
	policyFlags(cmd, &o.Agent, &o.Permissions)
	for _, pair := range [][2]string{
		{"channel", "project"}, {"channel", "thread"}, {"project", "thread"}, {"session", "thread"},
		{"wait", "send-at"}, {"wait", "notify-only"}, {"cwd", "worktree"}, {"cwd", "thread"}, {"cwd", "session"},
	} {
		cmd.MarkFlagsMutuallyExclusive(pair[0], pair[1])
	}
	return cmd
}

func (c *cli) send(ctx context.Context, o sendOptions) error {
	cfg, err := c.ownConfig()
	if err != nil {
		return err
	}
	due, err := c.checkSend(cfg, &o)
	if err != nil {
		return usage(err)
	}
	target, err := o.target(cfg)
	if err != nil {
		return usage(err)
	}
	// The bridge starts from the channel's folder. Only on its host does the current folder mean anything.
	if folder := cfg.Discord.Channels[string(target)]; o.Cwd != "" && folder != "" {
		if o.Cwd, err = filepath.Rel(realFolder(cfg.Places, folder), realFolder(cfg.Places, o.Cwd)); err != nil {
			return usage(err)
		}
	}
	post, err := c.composeSend(cfg, &o)
	if err != nil {
		return usage(err)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	err = c.withDiscord(cfg, func(api *discord.Client) error {
		r, message, err := c.postRequest(ctx, cfg, api, o, target, post)
		if err != nil {
			return err
		}
		if r.Due = due; o.Wait {
			return c.awaitAnswer(ctx, api, o, r, message)
		}
		if !due.IsZero() && cfg.Discord.Channels[string(r.Channel)] != "" {
			r.Task = awaitTask(ctx, cfg.Places.Data, r.Message)
		}
		return c.printReceipt(o, r)
	})
	return cmp.Or(ctx.Err(), err)
}

// target is the channel or thread to post in.
func (o *sendOptions) target(cfg *config.Config) (discord.ID, error) {
	if o.Session != "" {
		if err := state.With(cfg.Places.Data, func(db *state.DB) error {
			thread, found, err := db.ThreadOf(o.Session)
			if found {
				o.thread, o.Session = thread.ID, ""
			}
			return err
		}); err != nil {
			return "", err
		}
	}
	if typed := cmp.Or(o.thread, o.channel); typed != "" {
		id, err := config.ParseDiscordID(typed)
		return discord.ID(id), err
	}
	if o.Session != "" && o.project == "" {
		return "", hint.With(fmt.Errorf("session %s has no thread that this host knows of", o.Session),
			"Name its thread with --thread, or add --channel to open one for it.")
	}
	start := realFolder(cfg.Places, o.project)
	for dir := start; ; dir = filepath.Dir(dir) {
		switch ids := channelsOf(cfg.Discord, dir); {
		case len(ids) == 1:
			return discord.ID(ids[0]), nil
		case len(ids) > 1:
			return "", hint.With(fmt.Errorf("several channels lead to %s: %s", dir, strings.Join(ids, ", ")),
				"Pick one with --channel.")
		case dir == "/" || o.project != "":
			return "", hint.With(fmt.Errorf("no channel leads to %s", start),
				"Name one with --channel or --thread, or map the folder with `ambit project add`.")
		}
	}
}

// postRequest posts the request and opens its thread.
// The message stays in Discord, where a bridge that is stopped finds it later.
func (c *cli) postRequest(
	ctx context.Context, cfg *config.Config, api *discord.Client, o sendOptions, target discord.ID, post discord.Post,
) (r receipt, m discord.Message, err error) {
	place, err := api.Channel(ctx, target)
	if discord.Unserved(err) { // The server cannot describe the channel, so the flag decides what it is.
		if err = nil; o.thread != "" {
			place.Type = discord.PublicThread
		}
	}
	switch r.Channel = target; {
	case err != nil:
		return r, m, fmt.Errorf("channel %s: %w", target, err)
	case place.IsThread() && (o.Name != "" || o.Worktree || o.Cwd != ""):
		return r, m, usagef("Leave them out, or name a channel.",
			"--name, --worktree and --cwd are for a new thread, and %s is one already", target)
	case place.IsThread():
		r.Channel, r.Thread = place.ParentID, target
	case o.thread != "":
		return r, m, usagef("Use --channel to open a thread there.", "%s is a channel, not a thread", target)
	}
	if err := checkTarget(ctx, api, place, o); err != nil {
		return r, m, fmt.Errorf("channel %s: %w", target, err)
	}
	mapped := cfg.Discord.Channels
	if len(mapped) > 0 && r.Channel != "" && mapped[string(r.Channel)] == "" && !o.NotifyOnly {
		c.warn(fmt.Sprintf("channel %s leads to no folder on this host, so only another host's bridge can answer",
			r.Channel))
	}
	if m, err = api.Send(ctx, target, post); err != nil {
		return r, m, err
	}
	if r.Message = m.ID; r.Thread == "" && o.SendAt == "" {
		title, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(o.Name, o.Prompt)), "\n")
		thread, err := api.StartThread(ctx, target, m.ID, title)
		if discord.Permanent(err) {
			return r, m, fmt.Errorf("message %s is posted, but its thread could not be opened: %w", m.ID, err)
		} else if err == nil {
			m.Thread = &thread
		}
		r.Thread = cmp.Or(thread.ID, m.ID) // After a temporary failure, the bridge opens the thread.
	}
	if o.User != "" && (m.Thread != nil || place.IsThread()) {
		if err := api.AddThreadMember(ctx, r.Thread, o.User); err != nil {
			c.warn(err.Error())
		}
	}
	r.URL = fmt.Sprintf("https://discord.com/channels/%s/%s", cmp.Or(place.GuildID, "@me"), cmp.Or(r.Thread, r.Channel))
	return r, m, nil
}

// checkTarget fails where a request could get no thread, or where --wait would never see the answer: to a bot that may
// not read history, Discord says that there is none.
func checkTarget(ctx context.Context, api *discord.Client, place discord.Channel, o sendOptions) error {
	if err := place.CheckKind(); err != nil && !place.IsThread() {
		return usage(err)
	}
	if !o.Wait || place.GuildID == "" {
		return nil
	}
	bot, err := api.Me(ctx)
	if err != nil {
		return err
	}
	permissions, err := api.Permissions(ctx, place, bot.ID)
	if err == nil {
		return permissions.Require(discord.ReadHistory | discord.EmbedLinks)
	}
	if discord.Unserved(err) {
		return nil
	}
	return err
}

func (c *cli) printReceipt(o sendOptions, r receipt) error {
	if o.asJSON {
		return export.JSON(c.stdout, r, false)
	}
	switch due := r.Due.Format(time.RFC3339); {
	case r.Task != 0:
		fmt.Fprintf(c.stdout, "Scheduled as task %d, next due at %s.\n", r.Task, due)
	case o.SendAt != "":
		fmt.Fprintf(c.stdout,
			"Scheduled for %s. `ambit task list` on the bridge's host shows it once the bridge has read it.\n", due)
	}
	_, err := fmt.Fprintln(c.stdout, printable.Line(r.URL))
	return err
}

// awaitTask waits briefly for a bridge on this host to store the task, and returns its id or 0.
func awaitTask(ctx context.Context, data string, message discord.ID) (id int64) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = state.With(data, func(db *state.DB) error { // the task is posted, whatever its id
		for id == 0 && discord.Sleep(ctx, 50*time.Millisecond) == nil {
			tasks, _ := db.Tasks()
			for _, t := range tasks {
				if t.Message == string(message) {
					id = t.ID
				}
			}
		}
		return nil
	})
	return id
}

func (c *cli) awaitAnswer(
	ctx context.Context, api *discord.Client, o sendOptions, r receipt, request discord.Message,
) error {
	fmt.Fprintln(c.stderr, "Waiting for the answer in", printable.Line(r.URL))
	if o.timeout > 0 {
		var cancel context.CancelFunc
		late := hint.With(fmt.Errorf("there was no answer within %s", o.timeout),
			"The prompt stays in its thread. "+
				"Check that `ambit discord` is running, and whether it waits for an approval.")
		ctx, cancel = context.WithTimeoutCause(ctx, o.timeout, late)
		defer cancel()
	}
	outcome, err := envelope.Await(ctx, api, r.Thread, request, c.warn)
	switch {
	case err != nil:
		outcome.Code, outcome.Error = exitCode(err), err.Error()
	case outcome.Code < 0 || outcome.Code > 255: // a shell would read 256 as success
		outcome.Code = exitFailed
	case outcome.Code == exitUnanswered:
		outcome.Error = cmp.Or(outcome.Error, "a call needed approval, and nobody gave it in time")
	}
	if o.asJSON {
		r.Session, r.Answer, r.Code, r.Error = outcome.Session, &outcome.Answer, &outcome.Code, outcome.Error
		err = cmp.Or(err, export.JSON(c.stdout, r, false))
	} else if outcome.Answer != "" {
		_, err = fmt.Fprintln(c.stdout, printable.Text(outcome.Answer))
	}
	if err != nil || outcome.Code == 0 {
		return err
	}
	fmt.Fprintln(c.stderr, "ambit:", printable.Text(cmp.Or(outcome.Error, "the turn did not finish; see its thread")))
	return exitStatus(outcome.Code)
}
