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
func (t *turn) loadConfig(ctx context.Context) (*config.Config, error) {
	for {
		cfg, err := config.Load(t.opts.Config)
		if _, untrusted := errors.AsType[*config.UntrustedError](err); !untrusted {
			return cfg, usage(err)
		}
		project, err := config.Inspect(t.opts.Config)
		if err != nil {
			return nil, usage(err)
		}
		mode, err := t.askTrust(ctx, project)
		if err != nil {
			return nil, err
		}
		chosen := t.opts.Config
		chosen.Project = mode
		if mode == config.RequireTrust {
			continue
		}
		if cfg, err = config.Load(chosen); err != nil {
			return nil, usage(err)
		}
		now, err := config.Inspect(chosen)
		if mode == config.RestrictionsOnly || err == nil && now.Digest == project.Digest {
			t.opts.Config = chosen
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

// askTrust asks whether to trust the project, and returns the mode in which to load its config. If the person trusts it
// for good, that is recorded before askTrust returns.
func (t *turn) askTrust(ctx context.Context, project *config.Project) (config.ProjectMode, error) {
	t.say(Note{
		Tone:  Warning,
		Title: "The config of the project in " + project.Root + " is new or has changed. It would set:",
		Text:  strings.Join(project.Grants, "\n"),
	})
	const lasting, once, restricted = 0, 1, 2
	choice, err := t.choose(ctx, choices{
		Title: "Trust this project?", Careful: true, Selected: restricted, Items: []Item{
			{"Trust", "until these files change"},
			{"This run only", "ask again next time"},
			{"Restrictions only", "keep its denies and asks, and nothing above"},
			{"Quit", ""},
		},
	})
	switch {
	case errors.Is(err, errBackedOut):
		return 0, errQuit
	case err != nil:
		return 0, err
	case choice == lasting:
		if err := t.recordTrust("trust", project); err != nil {
			return 0, err
		}
		return config.RequireTrust, edit.Trust(project)
	case choice == once:
		return config.TrustOnce, t.recordTrust("trust for one run", project)
	case choice == restricted:
		t.say(Note{Text: "Only the project's denies and asks apply."})
		return config.RestrictionsOnly, nil
	}
	return 0, errQuit
}

func (t *turn) recordTrust(what string, project *config.Project) error {
	detail := fmt.Sprintf("%s (sha256 %s)\n%s", project.Root, project.Digest, strings.Join(project.Grants, "\n"))
	// Warnings are dropped here, because the session that follows meets the same failure and reports it.
	return record.Event(t.opts.Config, what, detail, func(string) {})
}
