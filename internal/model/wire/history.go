package wire

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"ambit/internal/model"
	"ambit/internal/text"
)

// openSteps is how many of a conversation's last steps are encoded again for each request, because an adapter may add
// cache marks to them.
const openSteps = 2

// A History keeps the encoding of a conversation's earlier steps, so that a request costs only its new ones.
// D is all else that the encoding depends on.
type History[D comparable] struct {
	mu       sync.Mutex
	dialect  D
	messages []model.Message
	steps    []stepEnd
	encoded  []byte // list items, each followed by a comma
}

type stepEnd struct{ messages, bytes int }

// Split returns the encoding of the earlier steps of messages, and the messages that follow those.
// The function encode returns the slice of list items that stands for some whole steps.
func (h *History[D]) Split(d D, messages []model.Message, encode func([]model.Message) any) (Items, []model.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	settled := len(messages)
	for open := 0; open < openSteps && settled > 0; {
		if settled--; startsStep(messages, settled) {
			open++
		}
	}
	shared := 0
	if d == h.dialect {
		shared = model.SharedStart(h.messages, messages[:settled])
	}
	h.dialect = d
	h.keep(shared, messages)
	for end := len(h.messages) + 1; end <= settled; end++ {
		if !startsStep(messages, end) {
			continue
		}
		step := messages[len(h.messages):end]
		items, err := ItemsOf(encode(step))
		// The caller gets the same error when it encodes the rest, and reports it.
		if err != nil {
			break
		}
		h.messages, h.encoded = append(h.messages, step...), append(h.encoded, items...)
		h.steps = append(h.steps, stepEnd{end, len(h.encoded)})
	}
	return slices.Clip(h.encoded), messages[len(h.messages):]
}

// keep drops the steps that do not lie within the first n of messages, as whole steps.
func (h *History[D]) keep(n int, messages []model.Message) {
	for len(h.steps) > 0 {
		if end := h.steps[len(h.steps)-1].messages; end <= n && startsStep(messages, end) {
			break
		}
		h.steps = h.steps[:len(h.steps)-1]
	}
	var end stepEnd
	if len(h.steps) > 0 {
		end = h.steps[len(h.steps)-1]
	}
	if end.messages < len(h.messages) {
		// A request that is still being sent may hold the old bytes.
		h.messages, h.encoded = slices.Clone(h.messages[:end.messages]), slices.Clone(h.encoded[:end.bytes])
	}
}

// startsStep reports whether messages[i] is a reply of the model that no adapter merges with the message before it.
func startsStep(messages []model.Message, i int) bool {
	if i == 0 || i >= len(messages) {
		return false
	}
	before, m := &messages[i-1], &messages[i]
	asked := before.Role == model.ToolResult || before.Role == model.User && strings.TrimSpace(before.Text) != ""
	return asked && m.Role == model.Assistant && (len(m.Calls) > 0 || strings.TrimSpace(m.Text) != "")
}

// Items are members of a JSON list, each followed by a comma.
type Items []byte

// ItemsOf encodes the members of a slice.
func ItemsOf(slice any) (Items, error) {
	list, err := marshal(slice)
	if err != nil || string(list) == "null" || string(list) == "[]" {
		return nil, err
	}
	return append(list[1:len(list)-1], ','), nil
}

// A Payload is a request that holds a conversation. The list is not handed to the encoder, which would scan it again.
type Payload struct {
	Fields  any    // all but the list
	List    string // the list's name
	Before  any    // a slice of its first members, or nil
	Earlier Items
	Latest  any // a slice of the rest
}

func (p Payload) encode() ([]byte, error) {
	fields, err := marshal(p.Fields)
	if err != nil {
		return nil, err
	}
	before, err := ItemsOf(p.Before)
	if err != nil {
		return nil, err
	}
	latest, err := ItemsOf(p.Latest)
	if err != nil {
		return nil, err
	}
	const end = "]}"
	start := []byte(`,"` + p.List + `":[`)
	data := bytes.Join([][]byte{fields[:len(fields)-1], start, before, p.Earlier, latest, []byte(end)}, nil)
	return append(bytes.TrimSuffix(data[:len(data)-len(end)], []byte(",")), end...), nil
}

func marshal(v any) ([]byte, error) {
	if p, ok := v.(Payload); ok {
		return p.encode()
	}
	return text.JSON(v)
}
