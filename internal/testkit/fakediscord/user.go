package fakediscord

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"ambit/internal/ui/discord"
)

// A User is a member of the guild, played by the test.
type User struct {
	discord.User
	server *Server
}

// AddUser makes a member.
func (s *Server) AddUser(name string, roles ...discord.ID) *User {
	u := &User{discord.User{ID: s.NewID(), Username: name}, s}
	u.SetRoles(roles...)
	return u
}

// SetRoles replaces the user's roles.
func (u *User) SetRoles(roles ...discord.ID) {
	u.server.change(func() {
		u.server.members[u.ID] = discord.Member{User: u.User, Roles: append([]discord.ID{}, roles...)}
	})
}

// Send writes in a channel or thread.
func (u *User) Send(channel discord.ID, content string, files ...discord.File) Message {
	u.server.t.Helper()
	return u.Post(channel, discord.Message{Content: content}, files...)
}

// Reply answers a message.
func (u *User) Reply(to Message, content string) Message {
	u.server.t.Helper()
	return u.Post(to.ChannelID, discord.Message{Content: content, Referenced: &to.Message})
}

// Post writes any message, such as one with embeds or of another type.
func (u *User) Post(channel discord.ID, message discord.Message, files ...discord.File) (posted Message) {
	s := u.server
	s.t.Helper()
	s.change(func() {
		m := &Message{Message: message}
		m.Author = u.User
		users, roles, _ := mentions(m.Content)
		for _, id := range users {
			m.Mentions = append(m.Mentions, s.members[discord.ID(id)].User)
		}
		for _, id := range roles {
			m.MentionRoles = append(m.MentionRoles, discord.ID(id))
		}
		var replyTo discord.ID
		if m.Referenced != nil {
			replyTo = m.Referenced.ID
		}
		s.attach(m, files)
		s.publish(s.must(channel), m, replyTo)
		posted = *m
	})
	return posted
}

func (s *Server) must(id discord.ID) *channel {
	s.t.Helper()
	if s.channels[id] == nil {
		s.t.Fatalf("fakediscord: there is no channel %q", id)
	}
	return s.channels[id]
}

// Click presses a button of m, by label or custom id. m may be out of date, as a person's screen can be.
func (u *User) Click(m Message, label string) *Interaction {
	u.server.t.Helper()
	button, ok := m.Control(label)
	if !ok || button.Disabled {
		u.server.t.Fatalf("fakediscord: no button %q on %q", label, m.Text())
	}
	return u.Interact(discord.ComponentUsed, m.ChannelID, m.Message, discord.InteractionData{CustomID: button.CustomID})
}

// Select chooses options, by label or value, in the first menu of m that has them all.
func (u *User) Select(m Message, choices ...string) *Interaction {
	u.server.t.Helper()
	for _, menu := range discord.Flatten(m.Components) {
		var values []string
		for _, o := range menu.Options {
			if slices.Contains(choices, o.Label) || slices.Contains(choices, o.Value) {
				values = append(values, o.Value)
			}
		}
		if len(values) == len(choices) && len(values) <= max(menu.MaxValues, 1) && !menu.Disabled {
			return u.Interact(discord.ComponentUsed, m.ChannelID, m.Message, discord.InteractionData{
				CustomID: menu.CustomID, Values: values,
			})
		}
	}
	u.server.t.Fatalf("fakediscord: no menu on %q takes %q", m.Text(), choices)
	return nil
}

// Submit waits for the modal that answers i, and sends it with a text for each input in turn.
func (u *User) Submit(i *Interaction, texts ...string) *Interaction {
	u.server.t.Helper()
	modal := i.WaitAck().Modal
	inputs := discord.Flatten(modal.Components)
	if len(inputs) != len(texts) {
		u.server.t.Fatalf("fakediscord: %d texts for a modal of %d inputs", len(texts), len(inputs))
	}
	data := discord.InteractionData{CustomID: modal.CustomID}
	for n, input := range inputs {
		data.Components = append(data.Components,
			discord.Row(discord.Component{Type: input.Type, CustomID: input.CustomID, Value: texts[n]}))
	}
	return u.Interact(discord.ModalSent, i.ChannelID, i.Message, data)
}

// Command runs a slash command, once the bot has registered it.
func (u *User) Command(channel discord.ID, name string, options map[string]string) *Interaction {
	u.server.t.Helper()
	return u.Interact(discord.CommandUsed, channel, discord.Message{}, u.server.invocation(name, options))
}

// Complete types into an option of a slash command.
func (u *User) Complete(channel discord.ID, name, option, typed string) *Interaction {
	u.server.t.Helper()
	data := u.server.invocation(name, map[string]string{option: typed})
	data.Options[0].Focused = true
	return u.Interact(discord.Autocomplete, channel, discord.Message{}, data)
}

func (s *Server) invocation(name string, options map[string]string) discord.InteractionData {
	s.t.Helper()
	var command discord.Command
	s.Await("the command /"+name, func() bool {
		// A person sees both kinds. The guild's are the ones that a test is after.
		offered := slices.Concat(s.GuildCommands(), s.Commands())
		return slices.ContainsFunc(offered, func(c discord.Command) bool { command = c; return c.Name == name })
	})
	data := discord.InteractionData{Name: name}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		i := slices.IndexFunc(command.Options, func(o discord.CommandOption) bool { return o.Name == key })
		if i < 0 {
			s.t.Fatalf("fakediscord: /%s has no option %q", name, key)
		}
		argument := discord.Argument{Name: key, Type: command.Options[i].Type}
		argument.Value, _ = json.Marshal(options[key])
		data.Options = append(data.Options, argument)
	}
	return data
}

// Interact sends any interaction. Its 3 seconds start now.
func (u *User) Interact(
	kind discord.InteractionType, channel discord.ID, on discord.Message, data discord.InteractionData,
) (i *Interaction) {
	s := u.server
	s.t.Helper()
	s.change(func() {
		i = &Interaction{server: s, began: time.Now(), Interaction: discord.Interaction{
			ID: s.newID(), ApplicationID: s.Bot.ID, Type: kind, Token: rand.Text(), GuildID: s.Guild,
			ChannelID: channel, Channel: s.must(channel).Channel, Member: s.members[u.ID], Message: on, Data: data,
		}}
		s.interactions[i.Token] = i
		s.dispatch("INTERACTION_CREATE", i.Interaction)
	})
	return i
}
