// Package discord is a small client for version 10 of Discord's API.
//
// A [Client] makes REST calls through ambit's dialer, and waits out rate limits. A [Gateway] receives events, and
// reconnects by itself. [Escape], [CodeBlock] and [Split] fit text to Discord's rules for messages. The caller must use
// them for text that is not ambit's own.
//
// Whatever Discord may leave out is a zero value, never a nil pointer, unless a field says otherwise.
package discord

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"time"
)

// DefaultAPI is Discord's own address.
const DefaultAPI = "https://discord.com/api/v10"

// Discord's limits. Lengths are as Length counts them.
const (
	MaxContent     = 2000
	MaxThreadName  = 100
	MaxNonce       = 25
	MaxFiles       = 10
	MaxFileBytes   = 10 << 20
	MaxUploadBytes = 25 << 20 // one request
	MaxHistory     = 100      // messages in one page
)

// Intents are what the bridge needs: guilds, their messages, and the content of those.
const Intents = 1<<0 | 1<<9 | 1<<15

const epochMillis = 1420070400000

// An ID is a snowflake.
type ID string

// UnmarshalJSON takes a number too, with all its digits.
func (id *ID) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && data[0] >= '0' && data[0] <= '9' {
		*id = ID(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

// Valid reports whether id is a snowflake.
func (id ID) Valid() bool {
	_, err := strconv.ParseUint(string(id), 10, 64)
	return err == nil
}

// Compare orders ids by age, oldest first.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(len(id), len(other)), cmp.Compare(id, other))
}

// Time is when the thing was made, by Discord's clock.
func (id ID) Time() time.Time {
	n, _ := strconv.ParseUint(string(id), 10, 64)
	return time.UnixMilli(int64(n>>22) + epochMillis)
}

// IDAt is the lowest id of the moment t, for use as a bound on history.
func IDAt(t time.Time) ID {
	return ID(strconv.FormatUint(uint64(max(t.UnixMilli()-epochMillis, 0))<<22, 10))
}

// A User is a person or a bot.
type User struct {
	ID       ID     `json:"id"`
	Username string `json:"username"`
	Bot      bool   `json:"bot,omitempty"`
}

// A Member is a user's place in a guild. Messages from history carry none.
type Member struct {
	User  User `json:"user,omitzero"`
	Roles []ID `json:"roles"`
}

// An Application is what a bot belongs to.
type Application struct {
	ID    ID     `json:"id"`
	Name  string `json:"name,omitempty"`
	Flags uint64 `json:"flags"`
}

// ReadsContent reports whether the Message Content intent is switched on.
func (a Application) ReadsContent() bool { return a.Flags&(1<<18|1<<19) != 0 }

// A ChannelType tells threads from channels.
type ChannelType int

// The types that matter here.
const (
	TextChannel   ChannelType = 0
	VoiceChannel  ChannelType = 2
	Category      ChannelType = 4
	NewsChannel   ChannelType = 5
	NewsThread    ChannelType = 10
	PublicThread  ChannelType = 11
	PrivateThread ChannelType = 12
	StageChannel  ChannelType = 13
	Forum         ChannelType = 15
	MediaChannel  ChannelType = 16
)

// A Channel is a channel or a thread.
type Channel struct {
	ID       ID             `json:"id"`
	Type     ChannelType    `json:"type"`
	GuildID  ID             `json:"guild_id,omitempty"`
	ParentID ID             `json:"parent_id,omitempty"`
	OwnerID  ID             `json:"owner_id,omitempty"`
	Name     string         `json:"name,omitempty"`
	Thread   ThreadMetadata `json:"thread_metadata,omitzero"`

	Overwrites []Overwrite `json:"permission_overwrites,omitempty"`
}

// IsThread reports whether c is a thread.
func (c Channel) IsThread() bool { return c.Type >= NewsThread && c.Type <= PrivateThread }

// ThreadMetadata is a thread's state.
type ThreadMetadata struct {
	Archived    bool `json:"archived"`
	Locked      bool `json:"locked"`
	AutoArchive int  `json:"auto_archive_duration"` // minutes
}

// Flags change how a message is shown.
type Flags int

// The flags.
const (
	NoPreviews Flags = 1 << 2 // hides the message's own embeds too
	Ephemeral  Flags = 1 << 6 // interactions only
	Silent     Flags = 1 << 12
)

// A Message is one that Discord holds.
type Message struct {
	ID           ID           `json:"id"`
	Type         int          `json:"type"`
	ChannelID    ID           `json:"channel_id"`
	GuildID      ID           `json:"guild_id,omitempty"` // from the gateway only
	WebhookID    ID           `json:"webhook_id,omitempty"`
	Author       User         `json:"author"`
	Member       *Member      `json:"member,omitempty"` // nil if the author's roles are unknown: see Client.Member
	Content      string       `json:"content"`
	Flags        Flags        `json:"flags"`
	Mentions     []User       `json:"mentions"`
	MentionRoles []ID         `json:"mention_roles"`
	Attachments  []Attachment `json:"attachments"`
	Embeds       []Embed      `json:"embeds"`
	Components   []Component  `json:"components,omitempty"`
	Poll         Poll         `json:"poll,omitzero"`
	Stickers     []Named      `json:"sticker_items,omitempty"`
	Reference    Reference    `json:"message_reference,omitzero"`
	Referenced   *Message     `json:"referenced_message,omitempty"` // what it replies to; Discord may leave it out
	Snapshots    []Snapshot   `json:"message_snapshots,omitempty"`  // what it forwards
	Thread       *Channel     `json:"thread,omitempty"`             // nil unless one was started on it
}

// Written reports whether someone wrote m, as opposed to a notice of a pin, a rename or the like.
func (m Message) Written() bool { return m.Type == 0 || m.IsReply() }

// IsReply reports whether m answers the message that its Reference names.
func (m Message) IsReply() bool { return m.Type == 19 }

// A Reference names another message.
type Reference struct {
	MessageID ID `json:"message_id"`
}

// A Poll is a question on which people vote.
type Poll struct {
	Question PollText     `json:"question"`
	Answers  []PollAnswer `json:"answers"`
}

// A PollAnswer is one choice of a poll.
type PollAnswer struct {
	Media PollText `json:"poll_media"`
}

// PollText is the wording of a poll's question or answer.
type PollText struct {
	Text string `json:"text"`
}

// Named is a sticker, or an embed's author.
type Named struct {
	Name string `json:"name"`
}

// Media is a picture or a file that an embed or a component shows.
type Media struct {
	URL string `json:"url"`
}

// A Snapshot is a forwarded message. It has no author.
type Snapshot struct {
	Message Message `json:"message"`
}

// An Attachment is a file on a message.
type Attachment struct {
	ID       ID     `json:"id"`
	Filename string `json:"filename"`
	Size     int64  `json:"size"`
	URL      string `json:"url"`
}

// An Embed is a box beneath a message.
type Embed struct {
	Type        string  `json:"type,omitempty"` // set by Discord
	URL         string  `json:"url,omitempty"`
	Title       string  `json:"title,omitempty"`
	Description string  `json:"description,omitempty"`
	Fields      []Field `json:"fields,omitempty"`
	Footer      Footer  `json:"footer,omitzero"`
	Author      Named   `json:"author,omitzero"`
	Image       Media   `json:"image,omitzero"`
}

// A Field is a labelled part of an embed.
type Field struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Footer is an embed's small print.
type Footer struct {
	Text string `json:"text"`
}

// A ComponentType says what a component is.
type ComponentType int

// The types.
const (
	ActionRow ComponentType = 1
	Button    ComponentType = 2
	Select    ComponentType = 3
	TextInput ComponentType = 4
	Label     ComponentType = 18
)

// A Style is the look of a button or a text input.
type Style int

// The styles.
const (
	Primary Style = 1
	Success Style = 3
	Danger  Style = 4

	Paragraph Style = 2
)

// A Component is a row, or something in one.
type Component struct {
	Type        ComponentType `json:"type"`
	CustomID    string        `json:"custom_id,omitempty"`
	Style       Style         `json:"style,omitempty"`
	Label       string        `json:"label,omitempty"`
	Disabled    bool          `json:"disabled,omitempty"`
	Placeholder string        `json:"placeholder,omitempty"`
	Options     []MenuOption  `json:"options,omitempty"`
	MinValues   int           `json:"min_values,omitempty"`
	MaxValues   int           `json:"max_values,omitempty"`
	Value       string        `json:"value,omitempty"`
	Components  []Component   `json:"components,omitempty"`
	Component   *Component    `json:"component,omitempty"` // of a Label

	// Other bots lay out whole messages with these, which Discord calls Components V2.
	Content     string      `json:"content,omitempty"`
	Description string      `json:"description,omitempty"`
	URL         string      `json:"url,omitempty"`
	Media       Media       `json:"media,omitzero"`
	File        Media       `json:"file,omitzero"`
	Items       []Component `json:"items,omitempty"`     // of a gallery
	Accessory   *Component  `json:"accessory,omitempty"` // beside a section's text
}

// Row lays components side by side.
func Row(components ...Component) Component {
	return Component{Type: ActionRow, Components: components}
}

// A MenuOption is one entry of a Select.
type MenuOption struct {
	Label       string `json:"label"`
	Value       string `json:"value"`
	Description string `json:"description,omitempty"`
}

// An InteractionType says what a person did.
type InteractionType int

// The types.
const (
	CommandUsed   InteractionType = 2
	ComponentUsed InteractionType = 3
	Autocomplete  InteractionType = 4
	ModalSent     InteractionType = 5
)

// An Interaction must get its first response within 3 seconds. Its token then lasts 15 minutes.
type Interaction struct {
	ID            ID              `json:"id"`
	ApplicationID ID              `json:"application_id"`
	Type          InteractionType `json:"type"`
	Token         string          `json:"token"`
	GuildID       ID              `json:"guild_id,omitempty"`
	ChannelID     ID              `json:"channel_id"`
	Channel       Channel         `json:"channel,omitzero"`
	Member        Member          `json:"member,omitzero"`
	User          User            `json:"user,omitzero"` // the gateway fills it in from Member
	Message       Message         `json:"message,omitzero"`
	Data          InteractionData `json:"data"`
}

// InteractionData is what was chosen or typed.
type InteractionData struct {
	Name       string      `json:"name,omitempty"`
	Options    []Argument  `json:"options,omitempty"`
	CustomID   string      `json:"custom_id,omitempty"`
	Values     []string    `json:"values,omitempty"`
	Components []Component `json:"components,omitempty"`
}

// An Argument is the value of a command's option.
type Argument struct {
	Name    string          `json:"name"`
	Type    OptionType      `json:"type"`
	Value   json.RawMessage `json:"value,omitempty"`
	Focused bool            `json:"focused,omitempty"`
}

// Text is the value as text, such as "main", "3" or "true".
func (a Argument) Text() string {
	var text string
	if json.Unmarshal(a.Value, &text) == nil {
		return text
	}
	return string(bytes.TrimSpace(a.Value))
}

// Focused is the option that is being typed.
func (d InteractionData) Focused() Argument {
	for _, a := range d.Options {
		if a.Focused {
			return a
		}
	}
	return Argument{}
}

// Input is what was typed into a modal's text input.
func (d InteractionData) Input(customID string) string {
	for _, c := range Flatten(d.Components) {
		if c.CustomID == customID {
			return c.Value
		}
	}
	return ""
}

// Flatten lists the components inside rows and labels.
func Flatten(components []Component) []Component {
	var leaves []Component
	for _, c := range components {
		switch {
		case c.Component != nil:
			leaves = append(leaves, *c.Component)
		case c.Type == ActionRow:
			leaves = append(leaves, Flatten(c.Components)...)
		default:
			leaves = append(leaves, c)
		}
	}
	return leaves
}

// A Modal is a form.
type Modal struct {
	CustomID   string      `json:"custom_id"`
	Title      string      `json:"title"`      // at most 45
	Components []Component `json:"components"` // rows of one TextInput each
}

// A Command is a slash command.
type Command struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Options     []CommandOption `json:"options,omitempty"`
}

// An OptionType is the kind of value that an option takes.
type OptionType int

// StringOption is the only kind in use.
const StringOption OptionType = 3

// A CommandOption is a command's parameter. Required ones come first.
type CommandOption struct {
	Type         OptionType `json:"type"`
	Name         string     `json:"name"`
	Description  string     `json:"description"`
	Required     bool       `json:"required,omitempty"`
	Autocomplete bool       `json:"autocomplete,omitempty"`
	Choices      []Choice   `json:"choices,omitempty"`
}

// A Choice is a value on offer for a string option.
type Choice struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
