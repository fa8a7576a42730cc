package export

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

// The foreign types are the union of what ambit, opencode 1 and opencode 2 write.
// Lists are decoded an entry at a time, so that the first bad one ends the work.

const maxEntries = 100_000

// A list is a slice of bounded length, as an entry can take far more memory than its text.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	if bytes.Count(data, []byte(",")) >= maxEntries {
		var entries []unread
		if json.Unmarshal(data, &entries) == nil && len(entries) > maxEntries {
			return fmt.Errorf("a list is over the limit of %d entries", maxEntries)
		}
	}
	return json.Unmarshal(data, (*[]T)(l))
}

// An unread value takes no memory.
type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

type foreignDocument struct {
	Info struct {
		ID, ParentID, Title, Agent string
		Rules, Hosts               list[string]
		Limits                     list[list[string]]
		Time                       foreignTime
	}
	Messages, Subagents list[json.RawMessage]
}

type foreignTime struct{ Created, Updated, Completed, Start, End instant }

// An instant is milliseconds since 1970.
type instant float64

// time never returns a future time, because such a session would always be the latest.
func (i instant) time() time.Time {
	if i <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(min(i, instant(time.Now().UnixMilli()))))
}

// A count is a number of tokens.
type count float64

func (c count) int() int { return int(min(max(c, 0), 1<<30)) }

type foreignHead struct {
	ID, Role, Agent, Mode string
	Finish                model.Finish
	Time                  foreignTime
	ProviderID, ModelID   string
	Model                 struct{ ProviderID, ModelID, ID string }
	Summary               json.RawMessage // true or a list of diffs in version 1, the text in version 2
	Error                 foreignError
	Cost                  json.RawMessage
	Tokens                struct {
		Input, Output, Reasoning count
		Cache                    struct{ Read, Write count }
	}
}

type foreignMessage struct {
	Info  *foreignHead // version 1
	Parts list[json.RawMessage]

	foreignHead                 // version 2
	Type, Text, Command, Status string
	Output                      json.RawMessage
	Content, Files              list[json.RawMessage]
}

// A foreignError is an error's message, whether it was written as a string or in an object.
type foreignError string

func (e *foreignError) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(e))
	}
	var object struct {
		Name, Type, Message string
		Data                struct{ Message string }
	}
	err := json.Unmarshal(data, &object)
	*e = foreignError(cmp.Or(object.Data.Message, object.Message, object.Name, object.Type))
	return err
}

type foreignPart struct {
	ID, Type, Text, Prompt string
	Tool, Name, CallID     string
	Synthetic, Ignored     bool
	Time                   foreignTime
	State                  json.RawMessage
}

type foreignState struct {
	Status          transcript.Status
	Title, Output   string
	Error           foreignError
	Input, Metadata json.RawMessage
	Content         list[struct{ Text string }]
	Time            foreignTime
}

func (h *foreignHead) message() transcript.Message {
	t := h.Tokens
	m := transcript.Message{
		ID: h.ID, Agent: cmp.Or(h.Agent, h.Mode), Finish: h.Finish,
		Error: string(h.Error), Summary: string(h.Summary) == "true",
		Created: h.Time.Created.time(), Completed: h.Time.Completed.time(),
		Usage: model.Usage{
			Input: t.Input.int(), Output: t.Output.int(), Reasoning: t.Reasoning.int(),
			CacheRead: t.Cache.Read.int(), CacheWrite: t.Cache.Write.int(),
		},
	}
	// opencode writes 0 where it knows no price.
	if cost, _ := strconv.ParseFloat(string(h.Cost), 64); cost > 0 && cost < 1e6 {
		m.Usage.Cost, m.Usage.Priced = cost, true
	}
	if provider := cmp.Or(h.ProviderID, h.Model.ProviderID); provider != "" {
		m.Model = provider + "/" + cmp.Or(h.ModelID, h.Model.ModelID, h.Model.ID)
	}
	return m
}

// message returns one with no Role for an entry that is not part of the conversation.
func (in *Import) message(raw json.RawMessage) (transcript.Message, error) {
	var f foreignMessage
	if err := json.Unmarshal(raw, &f); err != nil {
		return transcript.Message{}, err
	}
	head, kind, parts := &f.foreignHead, f.Type, f.Content
	if f.Info != nil {
		head, kind, parts = f.Info, f.Info.Role, f.Parts
	}
	m := head.message()
	say := func(role model.Role, text string, synthetic bool) {
		if m.Role = role; text != "" {
			m.Parts = append(m.Parts, transcript.Part{Kind: transcript.Text, Text: text, Synthetic: synthetic})
		}
	}
	switch {
	case kind == "user":
		say(model.User, f.Text, false)
		in.Skipped += len(f.Files)
	case kind == "assistant":
		m.Role = model.Assistant
	case f.Info != nil:
		return m, fmt.Errorf("its role is %.40q, not user or assistant", kind)
	case kind == "":
		return m, errors.New(`it has neither "info" nor "type"`)
	case kind == "synthetic", kind == "system", kind == "skill": // never with a system prompt's authority
		say(model.User, f.Text, true)
	case kind == "shell":
		say(model.User, "The user ran: "+f.Command+"\n"+shellOutput(f.Output), true)
	case kind == "compaction" && f.Status == "completed":
		var summary string
		if err := json.Unmarshal(f.Summary, &summary); err != nil {
			return m, errors.New("it is a compaction with no summary")
		}
		say(model.Assistant, summary, false)
		m.Summary = summary != ""
	default: // a marker, such as a change of agent
		return m, nil
	}
	for i, raw := range parts {
		if err := in.addPart(&m, raw); err != nil {
			return m, fmt.Errorf("part %d: %w", i+1, rewordJSONError(err))
		}
	}
	m.Summary = m.Summary && m.Error == "" // a summary that failed must not hide what came before
	return m, nil
}

func shellOutput(raw json.RawMessage) string {
	var wrapped struct{ Output string }
	if json.Unmarshal(raw, &wrapped) != nil {
		return string(raw)
	}
	return wrapped.Output
}

func (in *Import) addPart(m *transcript.Message, raw json.RawMessage) error {
	var f foreignPart
	if err := json.Unmarshal(raw, &f); err != nil {
		return err
	}
	p := transcript.Part{ID: f.ID, Kind: transcript.Kind(f.Type), Text: f.Text, Synthetic: f.Synthetic}
	switch f.Type {
	case "":
		return errors.New(`it has no "type"`)
	case "step-start", "step-finish", "snapshot", "patch", "compaction", "agent", "retry": // bookkeeping
		return nil
	case "text", "reasoning":
		if f.Ignored {
			return nil
		}
	case "subtask":
		p.Kind, p.Text = transcript.Text, f.Prompt
	case "tool":
		var state foreignState
		if len(f.State) == 0 {
			return errors.New(`it is a tool call with no "state"`)
		}
		if err := json.Unmarshal(f.State, &state); err != nil {
			return err
		}
		p.Call, f.Time = state.call(), cmp.Or(state.Time, f.Time)
		p.Call.ID, p.Call.Tool = cmp.Or(f.CallID, f.ID, transcript.NewID("call")), cmp.Or(f.Tool, f.Name, "unknown")
		if p.Call.Tool == "shell" { // so that the model goes on with a name that ambit offers
			p.Call.Tool = "bash"
		}
	default:
		in.Skipped++
		return nil
	}
	p.Start, p.End = cmp.Or(f.Time.Start, f.Time.Created).time(), cmp.Or(f.Time.End, f.Time.Completed).time()
	m.Parts = append(m.Parts, p)
	return nil
}

func (s foreignState) call() *transcript.Call {
	c := &transcript.Call{Status: s.Status, Title: s.Title, Input: "{}"}
	if s.Status != transcript.Completed && s.Status != transcript.Failed {
		c.Status = transcript.Pending
	}
	var texts []string
	for _, piece := range s.Content {
		texts = append(texts, piece.Text)
	}
	c.Output = cmp.Or(string(s.Error), s.Output, strings.Join(texts, "\n"))

	var input bytes.Buffer
	if json.Compact(&input, s.Input) == nil && input.Bytes()[0] == '{' {
		c.Input = input.String()
	}
	// Each tool has arguments and metadata of its own. What does not fit is only not shown.
	var named struct{ Command, FilePath, Path, URL string }
	var edited struct{ Files list[struct{ Patch string }] }
	_ = json.Unmarshal(s.Input, &named)
	_ = json.Unmarshal(s.Metadata, &c.Display)
	_ = json.Unmarshal(s.Metadata, &edited)
	c.Title, c.Display.OutputFile = cmp.Or(c.Title, named.Command, named.FilePath, named.Path, named.URL), ""
	if c.Display.Diff == "" {
		var diff strings.Builder
		for _, file := range edited.Files {
			diff.WriteString(file.Patch)
		}
		c.Display.Diff = diff.String()
	}
	return c
}
