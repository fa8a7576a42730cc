package cli

import (
	"context"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host/multi"
	"ambit/internal/record/store"
	"ambit/internal/session"
	"ambit/internal/session/remote"
)

// liveSessions lists the live sessions of the data folder, as far as --identity opens them.
func (c *cli) liveSessions() ([]remote.Info, error) {
	places, err := c.places()
	if err != nil {
		return nil, err
	}
	keys, err := c.keyring()
	if err != nil {
		return nil, err
	}
	return remote.List(places.Data, keys)
}

// join returns a client of the live session that -c or -s names, or nil if that is not live.
func (c *cli) join(ctx context.Context, o session.Options) (*remote.Client, error) {
	want := o.Session
	if want.Fork || want.ID == "" && !want.Continue {
		return nil, nil
	}
	live, refusal := c.liveSessions()
	live = slices.DeleteFunc(live, func(info remote.Info) bool {
		if c.ephemeral && !info.Locked && !info.About.Ephemeral {
			return true // --ephemeral goes on from a copy.
		}
		if want.ID != "" {
			return info.ID != want.ID
		}
		return !info.Locked && !info.In(o.Config.Dir) // A locked one may be this folder's.
	})
	if len(live) == 0 {
		return nil, refusal
	}
	info, found := live[0], true
	if want.ID == "" {
		info, found = c.latestOf(ctx, live, o.Config.Dir)
	}
	if !found {
		return nil, nil
	}
	if flags := c.flagsAgainst(info, o); len(flags) > 0 && !info.Locked {
		return nil, usagef(
			"Join without that, add --fork to go on in a copy, or first run `ambit session stop "+info.ID+"`.",
			"session %s is live, and joining cannot apply %s", info.ID, strings.Join(flags, ", "))
	}
	keys, err := c.keyring()
	if err != nil {
		return nil, err
	}
	return remote.Join(info, keys)
}

// latestOf picks the session for -c among a folder's live ones. One that has work comes first. An idle one gives way to
// a saved session that was used later.
func (c *cli) latestOf(ctx context.Context, live []remote.Info, dir string) (info remote.Info, found bool) {
	hasWork := func(info remote.Info) bool { return !info.Locked && info.Activity != remote.Idle }
	if i := slices.IndexFunc(live, hasWork); i >= 0 {
		return live[i], true
	}
	info, found = live[0], true
	// If the store cannot be read, the live session is all that there is to go on with.
	_ = c.withStore(ctx, func(sessions *store.Store, _ config.Places) error {
		saved, err := sessions.Latest(ctx, dir)
		if err != nil || !saved.Updated.After(info.About.Updated) {
			return err
		}
		i := slices.IndexFunc(live, func(info remote.Info) bool { return info.ID == saved.ID })
		if found = i >= 0; found {
			info = live[i]
		}
		return nil
	})
	return info, found
}

// flagsAgainst lists the flags that ask for something else than what a live session has.
func (c *cli) flagsAgainst(info remote.Info, o session.Options) (flags []string) {
	has, want := info.About, o.Session
	differs := func(flag string, asked bool) {
		if asked {
			flags = append(flags, flag)
		}
	}
	differs("--auto", want.Auto && !has.Auto)
	differs("--model", want.Model != "" && want.Model != has.Model)
	differs("--agent", want.Agent != "" && want.Agent != has.Agent)
	// The last rule that matches wins, so rules are in force as typed only if they are the session's last.
	differs("--permission", !slices.Equal(want.Rules, has.Rules[max(len(has.Rules)-len(want.Rules), 0):]))
	differs("--host", len(multi.Names(has.Hosts, want.Hosts)) > len(has.Hosts))
	differs("--trust", c.trustOnce && has.Project != config.TrustOnce)
	differs("--no-project-config", c.noProject && has.Project != config.RestrictionsOnly)
	return flags
}
