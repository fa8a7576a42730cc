package discord

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/text/hint"
)

// Permissions are what a member may do, one bit each.
type Permissions uint64

// The permissions that matter here.
const (
	Administrator Permissions = 1 << 3
	ViewChannel   Permissions = 1 << 10
	SendMessages  Permissions = 1 << 11
	EmbedLinks    Permissions = 1 << 14
	AttachFiles   Permissions = 1 << 15
	ReadHistory   Permissions = 1 << 16
	CreateThreads Permissions = 1 << 35
	SendInThreads Permissions = 1 << 38

	// Needed is the least that the bot needs.
	Needed = ViewChannel | SendMessages | EmbedLinks | AttachFiles | ReadHistory | CreateThreads | SendInThreads
)

// MarshalText writes p as Discord does: a number in a string.
func (p Permissions) MarshalText() ([]byte, error) {
	return strconv.AppendUint(nil, uint64(p), 10), nil
}

// UnmarshalJSON takes what it cannot read for no permissions, so that the event around it is not lost.
func (p *Permissions) UnmarshalJSON(data []byte) error {
	if n, err := strconv.ParseUint(string(bytes.Trim(data, `"`)), 10, 64); err == nil {
		*p = Permissions(n)
	}
	return nil
}

// Require fails if p lacks any of wanted. It names them as Discord's settings do.
func (p Permissions) Require(wanted Permissions) error {
	var lacking []string
	for _, known := range []struct {
		bit  Permissions
		name string
	}{
		{ViewChannel, "View Channel"},
		{SendMessages, "Send Messages"},
		{SendInThreads, "Send Messages in Threads"},
		{CreateThreads, "Create Public Threads"},
		{EmbedLinks, "Embed Links"},
		{AttachFiles, "Attach Files"},
		{ReadHistory, "Read Message History"},
	} {
		if wanted&^p&known.bit != 0 {
			lacking = append(lacking, known.name)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return hint.With(fmt.Errorf("the bot lacks these permissions there: %s", strings.Join(lacking, ", ")),
		"In Discord, open Edit Channel, then Permissions, and allow them for the bot.")
}

// A Role gives permissions to its members. The one that everybody has shares its guild's id.
type Role struct {
	ID          ID          `json:"id"`
	Permissions Permissions `json:"permissions"`
	Tags        RoleTags    `json:"tags,omitzero"`
}

// RoleTags mark the role that Discord made for a bot when it was invited.
type RoleTags struct {
	BotID ID `json:"bot_id,omitempty"`
}

// An Overwrite changes what a role or a member may do in one channel.
type Overwrite struct {
	ID    ID          `json:"id"`
	Allow Permissions `json:"allow"`
	Deny  Permissions `json:"deny"`
}

// PermissionsOf works out what m may do in c, which is not a thread.
func (c Channel) PermissionsOf(m Member, roles []Role) Permissions {
	var p Permissions
	for _, role := range roles {
		if role.ID == c.GuildID || slices.Contains(m.Roles, role.ID) {
			p |= role.Permissions
		}
	}
	if p&Administrator != 0 {
		return ^Permissions(0)
	}
	// Each level overrules the one before it. Within a level, an allow beats a deny.
	for _, level := range [][]ID{{c.GuildID}, m.Roles, {m.User.ID}} {
		var allow, deny Permissions
		for _, o := range c.Overwrites {
			if slices.Contains(level, o.ID) {
				allow |= o.Allow
				deny |= o.Deny
			}
		}
		p = p&^deny | allow
	}
	return p
}

// CheckKind fails unless a thread can be opened on a message in c.
func (c Channel) CheckKind() error {
	var kind string
	switch c.Type {
	case TextChannel, NewsChannel:
		return nil
	case NewsThread, PublicThread, PrivateThread:
		return hint.Withf(fmt.Errorf("it is a thread of the channel %s", c.ParentID), "Use that channel.")
	case Forum, MediaChannel:
		kind = "a forum"
	case VoiceChannel, StageChannel:
		kind = "a voice channel"
	case Category:
		kind = "a category"
	default:
		kind = "not a server's text channel"
	}
	return hint.With(fmt.Errorf("it is %s, so no thread can be opened on a message there", kind),
		"Use a text channel.")
}

// Roles lists a guild's roles.
func (c *Client) Roles(ctx context.Context, guild ID) ([]Role, error) {
	return get[[]Role](ctx, c, "/guilds/{}/roles", guild)
}

// Permissions asks what a user may do in a channel or a thread.
func (c *Client) Permissions(ctx context.Context, in Channel, user ID) (p Permissions, err error) {
	if in.IsThread() {
		if in, err = c.Channel(ctx, in.ParentID); err != nil {
			return 0, err
		}
	}
	roles, err := c.Roles(ctx, in.GuildID)
	if err != nil {
		return 0, err
	}
	member, err := c.Member(ctx, in.GuildID, user)
	return in.PermissionsOf(member, roles), err
}
