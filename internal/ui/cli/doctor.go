package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/sandbox"
	"ambit/internal/record/export"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// A doctorReport is the output of `ambit doctor`.
type doctorReport struct {
	Level    sandbox.Level `json:"level"`
	Sections []section     `json:"sections"`
}

type section struct {
	Name     string    `json:"name"`
	Title    string    `json:"title"`
	Findings []finding `json:"findings"`
}

type finding struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
	Next   string `json:"next,omitempty"` // what to do about it
}

// The states that several sections share.
const (
	stateOK      = "ok"
	stateMissing = "missing"
	stateBroken  = "broken"
)

func broken(name string, err error) finding {
	return finding{name, stateBroken, err.Error(), hint.Of(err)}
}

func (c *cli) doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "doctor", Short: "Say which kinds of rule this host enforces, and where data can go", Args: cobra.NoArgs,
		Long: "Try the sandbox, say which kinds of rule this host enforces, and list where data can go.\n\n" +
			"It exits 1 if commands cannot run here, or if a rule that should be enforced is not.",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			report, sound := c.examine(ctx)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case asJSON:
				err = export.JSON(c.stdout, report, true)
			default:
				err = report.print(c.stdout)
			}
			if err == nil && !sound {
				err = exitStatus(exitFailed)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

func (c *cli) examine(ctx context.Context) (report doctorReport, sound bool) {
	cfg, err := c.config()
	data, recordable := c.dataFinding()
	setup := append([]finding{configFinding(cfg, err), data}, c.temporaryFindings()...)
	loaded := err == nil
	if loaded {
		setup = append(setup, undoFinding(cfg))
	} else {
		cfg = &config.Config{}
	}
	box := host.Sandbox(cfg.Sandbox)
	proofs, err := host.Prove(ctx, cfg.Sandbox, c.getenv)
	rules := ruleFindings(box, cfg.Sandbox, proofs, err)
	leaving := []finding{{Name: "all", State: "unknown", Detail: "the config does not load"}}
	if loaded {
		leaving = c.egressFindings(cfg, box)
	}
	return doctorReport{Level: box.Level(), Sections: []section{
		{"rules", "Rules, for all that a command starts", rules},
		{"kernel", "Kernel features", kernelFindings(sandbox.Probe())},
		{"setup", "Setup", append(setup, c.doorFinding(box))},
		{"egress", "Where data can go", leaving},
	}}, recordable && !slices.ContainsFunc(rules, func(f finding) bool { return f.State == stateBroken })
}

func configFinding(cfg *config.Config, err error) finding {
	switch {
	case err != nil:
		return broken("config", err)
	case len(cfg.Files) == 0:
		return finding{Name: "config", State: stateOK, Detail: "no file; the built-in defaults apply"}
	}
	return finding{Name: "config", State: stateOK, Detail: strings.Join(cfg.Files, "\n")}
}

func (r doctorReport) print(w io.Writer) error {
	var b strings.Builder
	for i, s := range r.Sections {
		fmt.Fprintf(&b, "%s%s\n", wordIf(i > 0, "\n"), s.Title)
		for _, f := range s.Findings {
			margin := fmt.Sprintf("  %-20s %-11s ", f.Name, f.State)
			for line := range strings.SplitSeq(phrases("\n", f.Detail, f.Next), "\n") {
				fmt.Fprintln(&b, strings.TrimRight(margin+printable.Line(line), " "))
				margin = strings.Repeat(" ", len(margin))
			}
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
