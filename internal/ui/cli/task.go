package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"ambit/internal/record/export"
	"ambit/internal/text/printable"
	"ambit/internal/ui/discord/state"
)

func (c *cli) taskCommand() *cobra.Command {
	var asJSON bool
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the scheduled tasks", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var tasks []state.Task
			if err := c.withTasks(func(db *state.DB) (err error) { tasks, err = db.Tasks(); return err }); err != nil {
				return err
			}
			return c.printTasks(tasks, asJSON)
		},
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("task", "List or delete what `send --send-at` has scheduled on this host's bridge", list,
		&cobra.Command{
			Use: "delete ID", Aliases: []string{"rm"}, Short: "Delete a scheduled task", Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return c.deleteTask(args[0]) },
		})
}

// withTasks does nothing where no bridge has ever run.
func (c *cli) withTasks(use func(*state.DB) error) error {
	places, err := c.places()
	if err != nil {
		return err
	}
	return state.With(places.Data, use)
}

func (c *cli) deleteTask(text string) error {
	var found bool
	if id, err := strconv.ParseInt(text, 10, 64); err == nil {
		err := c.withTasks(func(db *state.DB) (err error) { found, err = db.DeleteTask(id); return err })
		if err != nil {
			return err
		}
	}
	if !found {
		return usagef("`ambit task list` shows them.", "there is no task %q", text)
	}
	_, err := fmt.Fprintf(c.stdout, "Deleted task %s.\n", text)
	return err
}

func (c *cli) printTasks(tasks []state.Task, asJSON bool) error {
	if asJSON {
		type row struct {
			ID         int64     `json:"id"`
			Next       time.Time `json:"next"`
			Cron       string    `json:"cron,omitempty"`
			Channel    string    `json:"channel"`
			Message    string    `json:"message"`
			Prompt     string    `json:"prompt,omitempty"`
			Concurrent bool      `json:"allow_concurrency,omitempty"`
		}
		rows := []row{}
		for _, t := range tasks {
			rows = append(rows, row{t.ID, t.Due, t.Cron, t.Channel, t.Message, t.Summary, t.Concurrent})
		}
		return export.JSON(c.stdout, rows, true)
	}
	if len(tasks) == 0 {
		_, err := fmt.Fprintln(c.stderr,
			"No task is scheduled. One from `ambit send --send-at` is listed once the bridge has seen it.")
		return err
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNEXT\tREPEATS\tCHANNEL\tPROMPT")
	for _, t := range tasks {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", t.ID, t.Due.Format(time.RFC3339),
			printable.Line(cmp.Or(t.Cron, "no")), t.Channel, printable.Line(t.About()))
	}
	return table.Flush()
}
