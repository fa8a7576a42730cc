package discord

// An Event is one of the types below. It may arrive more than once.
type Event interface{ event() }

// Ready starts a new gateway session. Whatever happened before it was not delivered: fetch history.
type Ready struct {
	User        User        `json:"user"`
	Application Application `json:"application"`
}

// Disconnected says that the connection broke or could not be made, and will be tried again.
type Disconnected struct{ Err error }

// A Guild arrives after Ready, and when the bot joins one.
type Guild struct {
	ID       ID        `json:"id"`
	Name     string    `json:"name,omitempty"`
	Channels []Channel `json:"channels,omitempty"`
	Threads  []Channel `json:"threads,omitempty"` // the active ones
	Roles    []Role    `json:"roles,omitempty"`
	Members  []Member  `json:"members,omitempty"` // the bot, and few others
}

// ChannelChanged is a channel or thread that is new or different.
type ChannelChanged struct{ Channel }

// ChannelDeleted is a channel or thread that is gone.
type ChannelDeleted struct{ Channel }

func (Ready) event()          {}
func (Disconnected) event()   {}
func (Guild) event()          {}
func (ChannelChanged) event() {}
func (ChannelDeleted) event() {}
func (Message) event()        {}
func (Interaction) event()    {}

func decoded[T Event](data []byte) Event {
	var e T
	if decode(data, &e) != nil {
		return nil
	}
	return e
}

// eventOf is nil for what is of no interest or cannot be read.
func eventOf(name string, data []byte) Event {
	switch name {
	case "READY":
		return decoded[Ready](data)
	case "GUILD_CREATE":
		return decoded[Guild](data)
	case "CHANNEL_CREATE", "CHANNEL_UPDATE", "THREAD_CREATE", "THREAD_UPDATE":
		return decoded[ChannelChanged](data)
	case "CHANNEL_DELETE", "THREAD_DELETE":
		return decoded[ChannelDeleted](data)
	case "MESSAGE_CREATE":
		if m, ok := decoded[Message](data).(Message); ok && m.ID != "" {
			return m
		}
	case "INTERACTION_CREATE":
		if i, ok := decoded[Interaction](data).(Interaction); ok && i.ID != "" {
			if i.User.ID == "" {
				i.User = i.Member.User
			}
			if i.ChannelID == "" {
				i.ChannelID = i.Channel.ID
			}
			return i
		}
	}
	return nil
}
