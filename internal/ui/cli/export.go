package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/agent/transcript"
	"ambit/internal/config"
	"ambit/internal/record/export"
	"ambit/internal/record/page"
	"ambit/internal/record/store"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

func (c *cli) exportCommand() *cobra.Command {
	var sanitize bool
	to := destination{formats: []string{"json", "md", "html"}}
	cmd := &cobra.Command{
		Use:   "export [ID]",
		Short: "Print a session as JSON, Markdown or HTML; by default, this folder's last",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := to.resolveFormat(); err != nil {
				return err
			}
			ctx := cmd.Context()
			return c.withStore(ctx, func(sessions *store.Store, places config.Places) (err error) {
				var info transcript.Session
				if len(args) == 1 {
					info, err = sessions.Session(ctx, args[0])
				} else {
					info, err = sessions.Latest(ctx, places.Dir)
				}
				if err != nil {
					return err
				}
				session, err := export.Load(ctx, sessions, info)
				if err != nil {
					return err
				}
				if sanitize {
					session = session.Sanitized()
				}
				if to.format == "json" {
					return c.deliver(to.file, session.JSON)
				}
				return c.deliverPage(to, session.Page())
			})
		},
	}
	to.flags(cmd)
	cmd.Flags().BoolVar(&sanitize, "sanitize", false, "withhold all text, paths, tool input and tool output")
	return cmd
}

// A destination is the --format and --output flags.
type destination struct {
	formats      []string // the default first
	format, file string
}

func (d *destination) flags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.format, "format", "",
		strings.Join(d.formats, ", ")+"; by default the output's extension, else "+d.formats[0])
	cmd.Flags().StringVarP(&d.file, "output", "o", "", "write to this new `file`, which only you can read")
}

// resolveFormat checks the format, or picks one.
func (d *destination) resolveFormat() error {
	known := func(name string) string {
		switch name = strings.ToLower(name); name {
		case "markdown":
			name = "md"
		case "htm":
			name = "html"
		}
		return wordIf(slices.Contains(d.formats, name), name)
	}
	if d.format != "" && known(d.format) == "" {
		return usagef("Use one of: "+strings.Join(d.formats, ", ")+".", "unknown format %q", d.format)
	}
	d.format = cmp.Or(known(d.format), known(strings.TrimPrefix(filepath.Ext(d.file), ".")), d.formats[0])
	return nil
}

func (c *cli) deliverPage(to destination, doc page.Doc) error {
	if to.format == "html" {
		return c.deliver(to.file, doc.HTML)
	}
	return c.deliver(to.file, doc.Markdown)
}

// deliver writes to standard output, or to a new file. It overwrites nothing, and follows no link.
func (c *cli) deliver(file string, write func(io.Writer) error) error {
	if file == "" || file == "-" || file == "/dev/stdout" {
		return write(c.stdout)
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return hint.With(fmt.Errorf("%s exists already", file),
			"It was left as it is. Name a new file, or remove that one.")
	} else if err != nil {
		return hint.With(err, "Name a file in a folder that exists and that you may write to.")
	}
	if err := errors.Join(write(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(file))
	}
	fmt.Fprintln(c.stderr, "Wrote", printable.Line(file))
	return nil
}
