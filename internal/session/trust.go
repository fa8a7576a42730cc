package session

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/record"
	"ambit/internal/text/hint"
)

// loadConfig asks about a project that is not trusted, and again if its files change while the question is open.
func (c *Console) loadConfig(ctx context.Context) (*config.Config, error) {
	for {
		cfg, err := config.Load(c.opts.Config)
		if _, untrusted := errors.AsType[*config.UntrustedError](err); !untrusted {
			return cfg, usage(err)
		}
		project, err := config.Inspect(c.opts.Config)
		if err != nil {
			return nil, usage(err)
		}
		mode, err := c.askTrust(ctx, project)
		if err != nil {
			return nil, err
		}
		chosen := c.opts.Config
		chosen.Project = mode
		if mode == config.RequireTrust {
			continue
		}
		if cfg, err = config.Load(chosen); err != nil {
			return nil, usage(err)
		}
		if now, err := config.Inspect(chosen); mode == config.RestrictionsOnly || err == nil && now.Digest == project.Digest {
			c.opts.Config = chosen
			return cfg, nil
		}
	}
}

func usage(err error) error {
	if err == nil {
		return nil
	}
	return &hint.UsageError{Err: err}
}

// askTrust returns the mode to load in. Lasting trust is on record by then.
func (c *Console) askTrust(ctx context.Context, project *config.Project) (config.ProjectMode, error) {
	c.ui.Say(Note{Tone: Warning, Title: "The config of the project in " + project.Root + " is new or has changed. It would set:", Text: strings.Join(project.Grants, "\n")})
	const lasting, once, restricted = 0, 1, 2
	choice, err := c.ui.Choose(ctx, Menu{Title: "Trust this project?", Careful: true, Selected: restricted, Items: []Item{
		{"Trust", "until these files change"},
		{"This run only", "ask again next time"},
		{"Restrictions only", "keep its denies and asks, and nothing above"},
		{"Quit", ""},
	}})
	switch {
	case errors.Is(err, ErrCancelled):
		return 0, ErrQuit
	case err != nil:
		return 0, err
	case choice == lasting:
		if err := c.recordTrust("trust", project); err != nil {
			return 0, err
		}
		return config.RequireTrust, edit.Trust(project)
	case choice == once:
		return config.TrustOnce, c.recordTrust("trust for one run", project)
	case choice == restricted:
		c.ui.Say(Note{Text: "Only the project's denies and asks apply."})
		return config.RestrictionsOnly, nil
	}
	return 0, ErrQuit
}

func (c *Console) recordTrust(what string, project *config.Project) error {
	detail := fmt.Sprintf("%s (sha256 %s)\n%s", project.Root, project.Digest, strings.Join(project.Grants, "\n"))
	return record.Event(c.opts.Config, what, detail, func(string) {}) // the session that follows meets the same failure, and says so
}
