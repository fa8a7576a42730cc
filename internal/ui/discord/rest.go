package discord

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const archiveMinutes = 1440

func ids(all ...ID) []string {
	args := make([]string, len(all))
	for i, id := range all {
		args[i] = string(id)
	}
	return args
}

func get[T any](ctx context.Context, c *Client, route string, args ...ID) (T, error) {
	return call[T](ctx, c, request{method: http.MethodGet, route: route, args: ids(args...)})
}

func (c *Client) run(ctx context.Context, r request) error {
	_, err := c.do(ctx, r)
	return err
}

// Me is the bot's own user.
func (c *Client) Me(ctx context.Context) (User, error) { return get[User](ctx, c, "/users/@me") }

// Application is the bot's application.
func (c *Client) Application(ctx context.Context) (Application, error) {
	a, err := get[Application](ctx, c, "/applications/@me")
	if Unserved(err) {
		return get[Application](ctx, c, "/oauth2/applications/@me")
	}
	return a, err
}

// Channel fetches a channel or a thread.
func (c *Client) Channel(ctx context.Context, id ID) (Channel, error) {
	return get[Channel](ctx, c, "/channels/{}", id)
}

// Member fetches a user's roles.
func (c *Client) Member(ctx context.Context, guild, user ID) (Member, error) {
	return get[Member](ctx, c, "/guilds/{}/members/{}", guild, user)
}

// Message fetches one message.
func (c *Client) Message(ctx context.Context, channel, id ID) (Message, error) {
	m, err := get[Message](ctx, c, "/channels/{}/messages/{}", channel, id)
	if !Unserved(err) {
		return m, err
	}
	n, _ := strconv.ParseUint(string(id), 10, 64)
	page, failed := c.History(ctx, channel, ID(strconv.FormatUint(n-1, 10)))
	if i := slices.IndexFunc(page, func(m Message) bool { return m.ID == id }); i >= 0 {
		return page[i], nil
	}
	return m, cmp.Or(failed, err)
}

// History is the first MaxHistory messages after the given id, oldest first. With no id, it is the latest ones.
func (c *Client) History(ctx context.Context, channel, after ID) ([]Message, error) {
	return c.history(ctx, channel, "after", after)
}

// HistoryBefore is the last MaxHistory messages before the given id, oldest first. With no id, it is the latest ones.
func (c *Client) HistoryBefore(ctx context.Context, channel, before ID) ([]Message, error) {
	return c.history(ctx, channel, "before", before)
}

func (c *Client) history(ctx context.Context, channel ID, side string, bound ID) ([]Message, error) {
	query := url.Values{"limit": {strconv.Itoa(MaxHistory)}}
	if bound != "" {
		query.Set(side, string(bound))
	}
	page, err := call[[]Message](ctx, c, request{
		method: http.MethodGet, route: "/channels/{}/messages", args: ids(channel), query: query,
	})
	slices.SortFunc(page, func(a, b Message) int { return a.ID.Compare(b.ID) })
	return page, err
}

// Send posts a message, once however often the request has to be tried.
func (c *Client) Send(ctx context.Context, channel ID, p Post) (Message, error) {
	return call[Message](ctx, c, request{
		method: http.MethodPost, route: "/channels/{}/messages", args: ids(channel), body: p.guarded(), files: p.Files,
	})
}

// Edit replaces a message of the bot's. It reopens an archived thread to do so.
func (c *Client) Edit(ctx context.Context, channel, id ID, p Post) (Message, error) {
	r := request{
		method: http.MethodPatch,
		route:  "/channels/{}/messages/{}",
		args:   ids(channel, id),
		body:   p.edit(),
		files:  p.Files,
	}
	m, err := call[Message](ctx, c, r)
	if CodeOf(err) == ThreadArchived && c.reopen(ctx, channel) == nil {
		return call[Message](ctx, c, r)
	}
	return m, err
}

// reopen fails rather than wait, as Discord allows few changes to a thread.
func (c *Client) reopen(ctx context.Context, thread ID) error {
	return c.run(ctx, request{
		method:  http.MethodPatch,
		route:   "/channels/{}",
		args:    ids(thread),
		body:    threadChange{Archived: new(false)},
		noRetry: true,
	})
}

// Typing shows the bot as typing for 10 seconds. It is tried once, and does not wait for its bucket.
func (c *Client) Typing(ctx context.Context, channel ID) error {
	return c.run(ctx, request{method: http.MethodPost, route: "/channels/{}/typing", args: ids(channel), noRetry: true})
}

type threadChange struct {
	Name        string `json:"name,omitempty"`
	AutoArchive int    `json:"auto_archive_duration,omitempty"`
	Archived    *bool  `json:"archived,omitempty"`
}

func threadName(text string) string {
	return cmp.Or(Clip(strings.Join(strings.Fields(text), " "), MaxThreadName), "ambit")
}

// StartThread opens a thread on a message, or returns the one that it has. Any text will do as a name.
func (c *Client) StartThread(ctx context.Context, channel, message ID, name string) (Channel, error) {
	body := threadChange{Name: threadName(name), AutoArchive: archiveMinutes}
	thread, err := call[Channel](ctx, c, request{
		method: http.MethodPost, route: "/channels/{}/messages/{}/threads", args: ids(channel, message), body: body,
	})
	if CodeOf(err) == ThreadExists {
		return c.threadOn(ctx, channel, message)
	}
	return thread, err
}

// threadOn finds a message's thread. In Discord the two share an id. An emulator may give the thread an id of its own,
// and serve the message under that id.
func (c *Client) threadOn(ctx context.Context, channel, message ID) (Channel, error) {
	thread, err := c.Channel(ctx, message)
	if Unserved(err) {
		return Channel{ID: message, Type: PublicThread, ParentID: channel}, nil
	}
	if CodeOf(err) != UnknownChannel {
		return thread, err
	}
	parent, failed := c.Channel(ctx, channel)
	if failed != nil {
		return thread, failed
	}
	active, failed := get[Guild](ctx, c, "/guilds/{}/threads/active", parent.GuildID)
	for _, thread := range active.Threads {
		if thread.ParentID == channel && thread.ID.Compare(message) > 0 {
			if first, _ := c.Message(ctx, channel, thread.ID); first.ID == message {
				return thread, nil
			}
		}
	}
	return thread, cmp.Or(failed, err)
}

// AddThreadMember has a user follow a thread that is not archived.
func (c *Client) AddThreadMember(ctx context.Context, thread, user ID) error {
	err := c.run(ctx, request{method: http.MethodPut, route: "/channels/{}/thread-members/{}", args: ids(thread, user)})
	if err == nil || Unserved(err) {
		return nil
	}
	return fmt.Errorf("user %s could not be added to thread %s: %w", user, thread, err)
}

// RemoveGuildCommands removes the commands that the application has in one guild only, and returns them. Discord offers
// those beside the ones that SetCommands sets, even under the same name.
func (c *Client) RemoveGuildCommands(ctx context.Context, application, guild ID) ([]Command, error) {
	const route = "/applications/{}/guilds/{}/commands"
	old, err := get[[]Command](ctx, c, route, application, guild)
	if len(old) == 0 {
		return nil, err
	}
	return old, c.run(ctx, request{
		method: http.MethodPut, route: route, args: ids(application, guild), body: []Command{},
	})
}

// SetCommands replaces the application's commands.
func (c *Client) SetCommands(ctx context.Context, application ID, commands []Command) error {
	return c.run(ctx, request{
		method: http.MethodPut, route: "/applications/{}/commands", args: ids(application), body: commands,
	})
}
