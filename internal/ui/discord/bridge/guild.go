package bridge

import (
	"fmt"
	"slices"
	"strings"

	"ambit/internal/ui/discord"
)

// mentions lists the ways in which m may mention the bot. Discord offers the bot's own role beside the bot, under the
// same name, so people pick either.
func (b *Bridge) mentions(m discord.Message) ([]string, error) {
	self := string(b.self().ID)
	forms := []string{"<@" + self + ">", "<@!" + self + ">"}
	if !strings.Contains(m.Content, "<@&") {
		return forms, nil
	}
	role, err := b.ownRole(m)
	if role != "" {
		forms = append(forms, "<@&"+string(role)+">")
	}
	if discord.Permanent(err) {
		return forms, nil
	}
	return forms, err
}

// ownRole is the role that Discord made for the bot in m's guild, if there is one.
func (b *Bridge) ownRole(m discord.Message) (discord.ID, error) {
	guild := m.GuildID
	if guild == "" {
		channel, err := b.api.Channel(b.ctx, m.ChannelID)
		if guild = channel.GuildID; guild == "" {
			return "", err
		}
	}
	if known := b.ownRoles.get(guild); known != nil {
		return known.ID, nil
	}
	roles, err := b.api.Roles(b.ctx, guild) // A missed message may be read before the guild's event has come.
	if err != nil {
		return "", err
	}
	return b.noteRoles(guild, roles), nil
}

func (b *Bridge) noteRoles(guild discord.ID, roles []discord.Role) discord.ID {
	var own discord.Role
	if i := slices.IndexFunc(roles, func(r discord.Role) bool { return r.Tags.BotID == b.self().ID }); i >= 0 {
		own = roles[i]
	}
	b.ownRoles.remove(guild)
	b.ownRoles.putNew(guild, &own)
	return own.ID
}

// checkChannels tells the operator of mapped channels in which the bot cannot work. Some of that shows nowhere else:
// to a bot that may not read history, Discord says that no message was missed.
func (b *Bridge) checkChannels(g discord.Guild) {
	self := slices.IndexFunc(g.Members, func(m discord.Member) bool { return m.User.ID == b.self().ID })
	for _, channel := range g.Channels {
		if !b.mapped(channel.ID) {
			continue
		}
		channel.GuildID = g.ID
		err := channel.CheckKind()
		if err == nil && self >= 0 {
			err = channel.PermissionsOf(g.Members[self], g.Roles).Require(discord.Needed)
		}
		if err != nil {
			b.log(fmt.Errorf("channel %s: %w", channel.ID, err))
		}
	}
}

// addMember puts a new thread in a person's list of threads. The thread's work does not wait for that.
func (b *Bridge) addMember(thread, user discord.ID) {
	if user != "" {
		b.working.Go(func() { b.log(b.api.AddThreadMember(b.ctx, thread, user)) })
	}
}
