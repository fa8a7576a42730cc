package discord

import (
	"errors"
	"fmt"
	"net/http"

	"ambit/internal/text/hint"
)

// A Code is Discord's number for an error.
type Code int

// The codes that callers act on.
const (
	UnknownChannel      Code = 10003
	UnknownMember       Code = 10007
	UnknownMessage      Code = 10008
	UnknownWebhook      Code = 10015
	UnknownInteraction  Code = 10062
	TooLarge            Code = 40005
	AlreadyAcknowledged Code = 40060
	MissingAccess       Code = 50001
	MissingPermissions  Code = 50013
	InvalidWebhookToken Code = 50027
	InvalidForm         Code = 50035
	ThreadArchived      Code = 50083
	ThreadExists        Code = 160004
	ThreadLocked        Code = 160005
	TooManyThreads      Code = 160006
)

// ErrToken says that Discord refused the bot's token. The client sends nothing more after it.
var ErrToken = errors.New("the bot token was refused by Discord")

func tokenRefused() error {
	return hint.With(ErrToken,
		"Reset it under Bot at https://discord.com/developers/applications, "+
			"then run `ambit auth login discord` or set AMBIT_DISCORD_TOKEN.")
}

// An Error is Discord's refusal of a request.
type Error struct {
	Status  int    `json:"-"`
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	if e.Code == 0 {
		return fmt.Sprintf("Discord answered %d %s", e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("Discord answered: %s (code %d)", e.Message, e.Code)
}

// CodeOf is Discord's code for err, or 0.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

// Permanent reports whether the same request would fail again.
func Permanent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status < 500 && e.Status != http.StatusTooManyRequests ||
		errors.Is(err, ErrToken) || errors.Is(err, ErrTooLarge) || errors.Is(err, errElsewhere)
}

// Unserved reports whether the server lacks the route itself, as a proxy or an emulator may.
func Unserved(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == 0 && (e.Status == http.StatusNotFound || e.Status == http.StatusMethodNotAllowed)
}

func (e *Error) explained() error {
	switch e.Code {
	case UnknownChannel:
		return hint.With(e, "Check the id: with Developer Mode on, right-click the channel and choose Copy Channel ID.")
	case MissingAccess, MissingPermissions:
		return hint.With(e,
			"Give the bot access to the channel; "+
				"`ambit discord setup` prints a link with the permissions that it needs.")
	case ThreadLocked:
		return hint.With(e, "Unlock the thread, or start a new one.")
	}
	return e
}
