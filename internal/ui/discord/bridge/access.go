package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ambit/internal/config"
	"ambit/internal/text/hint"
	"ambit/internal/ui/discord"
	"ambit/internal/ui/discord/state"
)

const (
	notAllowed = "You are not allowed to use this bot: its config does not list your id or one of your roles. " +
		"Nothing was changed."

	accessLife = 250 * time.Millisecond
	rolesWait  = 30 * time.Second // for Discord to name someone's roles
	// rolesLife is how long the roles in an event are trusted, if api_url names a server that cannot be asked for them.
	rolesLife = 10 * time.Second
)

type currentAccess struct {
	mu sync.Mutex
	config.Discord
	read    time.Time
	failure string
}

// access returns the config's discord section as it is now, so that a new channel or a revoked right needs no restart.
// While the config does not load, the last good one is used.
func (b *Bridge) access() config.Discord {
	c := &b.current
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < accessLife {
		return c.Discord
	}
	o := b.opts.Config
	o.Project = config.RestrictionsOnly
	if cfg, err := config.Load(o); err == nil {
		c.Discord, c.failure = cfg.Discord, ""
	} else if err.Error() != c.failure {
		c.failure = err.Error()
		b.log(fmt.Errorf("the config no longer loads, so channels and rights stay as they were: %w", err))
	}
	c.read = time.Now()
	return c.Discord
}

// rights says who a user is, and whether they may prompt.
func (b *Bridge) rights(user discord.User, roles []discord.ID) (who state.Person, mayPrompt bool) {
	who = state.Person{ID: string(user.ID), Name: user.Username, Approver: !user.Bot, Seen: time.Now()}
	for _, role := range roles {
		if !user.Bot { // a role is not enough for a bot
			who.Roles = append(who.Roles, string(role))
		}
	}
	who = b.review(who)
	return who, who.Prompter
}

// review checks a person's rights again, against the config as it is now. It never makes anyone an approver.
func (b *Bridge) review(who state.Person) state.Person {
	access := b.access()
	listed := func(users, roles []string) bool {
		return slices.Contains(users, who.ID) ||
			slices.ContainsFunc(who.Roles, func(role string) bool { return slices.Contains(roles, role) })
	}
	who.Prompter = listed(access.Users, access.Roles)
	who.Approver = who.Approver &&
		(listed(access.Approvers, access.Approvers) || len(access.Approvers) == 0 && who.Prompter)
	return who
}

// confirm is like review, for someone whose work has waited. Discord does not tell the bridge that a role was taken
// away, so confirm asks it. A role that was given meanwhile adds no rights.
func (t *thread) confirm(who state.Person) (state.Person, error) {
	b := t.b
	access := b.access()
	counts := func(role string) bool {
		return slices.Contains(access.Roles, role) || slices.Contains(access.Approvers, role)
	}
	if !slices.ContainsFunc(who.Roles, counts) {
		return b.review(who), nil
	}
	ctx, cancel := context.WithTimeout(b.postingCtx, rolesWait)
	defer cancel()
	member, err := b.member(ctx, t.id, discord.ID(who.ID))
	switch {
	case discord.Unserved(err) && time.Since(who.Seen) < rolesLife:
		return b.review(who), nil
	case err != nil && discord.CodeOf(err) != discord.UnknownMember:
		return state.Person{}, fmt.Errorf("the roles of %s could not be checked: %w", who.Name, err)
	}
	who.Roles = slices.DeleteFunc(slices.Clone(who.Roles), func(role string) bool {
		return !slices.Contains(member.Roles, discord.ID(role))
	})
	return b.review(who), nil
}

// confirmPrompter returns who with the rights that they have now, or an error if their queued work is to be dropped.
func (t *thread) confirmPrompter(who state.Person) (state.Person, error) {
	now, err := t.confirm(who)
	if err != nil {
		return who, hint.With(fmt.Errorf("what %s had queued is dropped, as %w", who.Name, err), "Send it again.")
	}
	if !now.Prompter {
		return who, fmt.Errorf("what %s had queued is dropped, as they may no longer prompt", who.Name)
	}
	return now, nil
}

func (b *Bridge) member(ctx context.Context, in, user discord.ID) (discord.Member, error) {
	channel, err := b.api.Channel(ctx, in)
	if err != nil {
		return discord.Member{}, err
	}
	return b.api.Member(ctx, channel.GuildID, user)
}

// author returns the rights of whoever wrote m. A message from history does not carry its author's roles.
func (b *Bridge) author(ctx context.Context, m discord.Message) (state.Person, bool, error) {
	var member discord.Member
	switch access := b.access(); {
	case m.WebhookID != "":
		return state.Person{}, false, nil
	case m.Member != nil:
		member = *m.Member
	case len(access.Roles)+len(access.Approvers) > 0:
		var err error
		member, err = b.member(ctx, m.ChannelID, m.Author.ID)
		if err != nil && !discord.Permanent(err) {
			return state.Person{}, false, err
		}
	}
	who, mayPrompt := b.rights(m.Author, member.Roles)
	return who, mayPrompt, nil
}

func (b *Bridge) mapped(channel discord.ID) bool { return b.access().Channels[string(channel)] != "" }

// ours reports whether an interaction is in a mapped channel, or in a thread of one.
func (b *Bridge) ours(i discord.Interaction) bool { return b.mapped(b.channelOf(i)) }

func (b *Bridge) channelOf(i discord.Interaction) discord.ID {
	if b.mapped(i.ChannelID) {
		return i.ChannelID
	}
	if i.Channel.IsThread() && i.Channel.ParentID != "" {
		return i.Channel.ParentID
	}
	if t, _ := b.thread(i.ChannelID); t != nil {
		return discord.ID(t.record().Channel)
	}
	return ""
}

// acquire opens the project of a channel. The caller releases it.
func (b *Bridge) acquire(ctx context.Context, channel string) (*project, error) {
	return b.projectOf(ctx, state.Thread{Channel: channel})
}

// projectOf is like acquire, for the worktree or folder in which a thread works.
func (b *Bridge) projectOf(ctx context.Context, row state.Thread) (*project, error) {
	dir := b.access().Channels[row.Channel]
	if dir == "" {
		return nil, &hint.UsageError{
			Err: hint.With(errors.New("this channel is no longer mapped to a project"),
				"Map it with `ambit project add`."),
		}
	}
	return b.projects.acquire(ctx, dir, row)
}
