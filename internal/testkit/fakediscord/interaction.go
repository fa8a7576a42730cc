package fakediscord

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"ambit/internal/ui/discord"
)

// An Interaction is something that a user did, which the bot has to answer.
type Interaction struct {
	discord.Interaction

	server   *Server
	began    time.Time
	response Response
	original *Message
	latest   *Message
	repeats  int // further acknowledgements that the bot cannot be blamed for
}

// A Response is what the bot has made of an interaction so far.
type Response struct {
	Type    int           // of the callback; 0 if there was none
	Took    time.Duration // until the callback
	Message Message       // the reply or the updated message
	Modal   discord.Modal
	Choices []discord.Choice
}

// Response is the state now.
func (i *Interaction) Response() Response {
	return locked(i.server, func() Response {
		r := i.response
		if i.latest != nil {
			r.Message = *i.latest
		}
		return r
	})
}

// WaitAck waits for the callback.
func (i *Interaction) WaitAck() Response {
	i.server.t.Helper()
	i.server.Await("an interaction to be acknowledged", func() bool { return i.Response().Type != 0 })
	return i.Response()
}

// WaitReply waits for a reply or an update that says something.
func (i *Interaction) WaitReply() Message {
	i.server.t.Helper()
	i.server.Await("a reply to an interaction", func() bool { return i.Response().Message.ID != "" })
	return i.Response().Message
}

// Repeat delivers the event again.
func (i *Interaction) Repeat() {
	i.server.change(func() { i.server.dispatch("INTERACTION_CREATE", i.Interaction) })
}

func (s *Server) callback(c call) any {
	i := s.interactions[c.PathValue("token")]
	switch {
	case i == nil || i.ID != c.id("id"):
		return violation(http.StatusNotFound, discord.UnknownInteraction, "Unknown interaction")
	case i.response.Type != 0:
		no := violation(http.StatusBadRequest, discord.AlreadyAcknowledged, "Interaction has already been acknowledged")
		i.repeats--
		no.violation = i.repeats < 0
		return no
	case time.Since(i.began) > 3*time.Second:
		return violation(http.StatusNotFound, discord.UnknownInteraction,
			"acknowledged after %s, past the deadline of 3 s", time.Since(i.began))
	}
	var body struct {
		Type int             `json:"type"`
		Data json.RawMessage `json:"data"`
	}
	var check checker
	check.decode(c.body, &body)
	fitting := map[discord.InteractionType][]int{
		discord.CommandUsed:   {4, 5, 9},
		discord.ComponentUsed: {4, 5, 6, 7, 9},
		discord.Autocomplete:  {8},
		discord.ModalSent:     {4, 5, 6, 7},
	}
	check.that(slices.Contains(fitting[i.Type], body.Type) && (i.Message.ID != "" || body.Type != 6 && body.Type != 7),
		"callback %d to an interaction of type %d", body.Type, i.Type)
	if check.broken != nil {
		return check.broken
	}
	if no := s.respond(i, body.Type, body.Data, c.files); no != nil {
		return no
	}
	if i.response.Type, i.response.Took = body.Type, time.Since(i.began); c.lost {
		i.repeats++
	}
	return nil
}

func (s *Server) respond(i *Interaction, kind int, data []byte, files []discord.File) *refusal {
	var check checker
	ch := s.channels[i.ChannelID]
	if ch == nil {
		return refuse(http.StatusNotFound, discord.UnknownChannel, "Unknown Channel")
	}
	switch kind {
	case 4:
		d, no := parseDraft(data)
		if no == nil {
			i.original, no = s.compose(ch, d, files)
			i.latest = i.original
		}
		return no
	case 5:
		i.original = &Message{Message: discord.Message{Author: s.Bot}}
		_ = json.Unmarshal(data, &i.original.Message) // only flags, and those are optional
		i.original.Flags |= loading
		s.publish(ch, i.original, "")
	case 6:
		i.original = ch.find(i.Message.ID)
	case 7:
		i.original = ch.find(i.Message.ID)
		no, _ := s.editOriginal(call{body: data, files: files}, i).(*refusal)
		return no
	case 8:
		var list struct{ Choices []discord.Choice }
		check.decode(data, &list)
		check.choices(list.Choices)
		i.response.Choices = list.Choices
	case 9:
		modal := &i.response.Modal
		check.decode(data, modal)
		check.length("modal custom_id", modal.CustomID, 1, 100)
		check.length("modal title", modal.Title, 1, 45)
		check.count("modal components", len(modal.Components), 1, 5)
		check.rows(modal.Components, true)
	}
	return check.broken
}

// loading marks a deferred reply that says nothing yet.
const loading discord.Flags = 1 << 7

func (s *Server) after(handle func(call, *Interaction) any) handler {
	return func(c call) any {
		switch i := s.interactions[c.PathValue("token")]; {
		case i == nil || c.id("app") != s.Bot.ID || i.response.Type == 0:
			return violation(http.StatusNotFound, discord.UnknownWebhook,
				"Unknown Webhook: the interaction was not acknowledged")
		case time.Since(i.began) > 15*time.Minute:
			return violation(http.StatusUnauthorized, discord.InvalidWebhookToken, "Invalid Webhook Token")
		default:
			return s.in(func(c call, _ *channel) any { return handle(c, i) })(c.at(i.ChannelID))
		}
	}
}

func (c call) at(channel discord.ID) call {
	c.SetPathValue("channel", string(channel))
	return c
}

func (s *Server) editOriginal(c call, i *Interaction) any {
	if i.original == nil {
		return unknownMessage()
	}
	i.latest = i.original
	i.original.Flags &^= loading
	return s.edit(i.original, c.body, c.files)
}
