package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ambit/internal/agent/transcript"
	"ambit/internal/text/hint"
)

// MaxImport is the size in bytes, as UTF-8, of the largest export that Read takes.
const MaxImport = 64 << 20

const howToExport = "Make the file with `ambit export`, `opencode export` or, in opencode 2, `opencode session export`."

// An Import is a session that was read from a file.
type Import struct {
	Session
	Skipped int // parts of kinds that ambit has no place for
}

// Read parses an export of ambit's, opencode 1's or opencode 2's. It keeps the conversation, rules and limits,
// which the caller must vet. It drops the folder, parent, model, agent and saved output files, which
// would steer this host.
func Read(r io.Reader) (Import, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxImport+1))
	switch {
	case err != nil:
		return Import{}, err
	case len(data) > MaxImport:
		return Import{}, hint.With(fmt.Errorf("it is over the limit of %d MiB", MaxImport>>20),
			"Export a shorter session.")
	case len(bytes.TrimSpace(data)) == 0:
		return Import{}, hint.With(errors.New("it is empty"), howToExport)
	case bytes.IndexByte(data, 0) >= 0:
		return Import{}, hint.With(errors.New("it is binary, or UTF-16 with no byte order mark"),
			"Unpack it, or save it as UTF-8.")
	}
	var in Import
	var doc foreignDocument
	if err = json.Unmarshal(data, &doc); err == nil {
		in.Session, err = in.session(doc)
	}
	for i := 0; err == nil && i < len(doc.Subagents); i++ {
		if err = in.subagent(doc.Subagents[i]); err != nil {
			err = fmt.Errorf("subagent %d: %w", i+1, rewordJSONError(err))
		}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("it is not JSON: line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err != nil {
		return Import{}, hint.With(rewordJSONError(err), howToExport)
	}
	return in, nil
}

// rewordJSONError rewords an error that would name Go's types.
func rewordJSONError(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case wrong.Field == "":
		return fmt.Errorf("found a JSON %s where an object belongs", wrong.Value)
	}
	return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
}

func (in *Import) subagent(raw json.RawMessage) error {
	var doc foreignDocument
	if err := json.Unmarshal(raw, &doc); err != nil {
		return err
	}
	child, err := in.session(doc)
	child.Info.Rules, child.Info.Limits, child.Info.Parent = nil, nil, doc.Info.ParentID
	in.Subagents = append(in.Subagents, child)
	return err
}

func (in *Import) session(doc foreignDocument) (Session, error) {
	if doc.Info.ID == "" || doc.Messages == nil {
		return Session{}, errors.New(`it is not a session's export: it lacks "info.id" or "messages"`)
	}
	s := Session{Info: transcript.Session{
		ID: doc.Info.ID, Title: doc.Info.Title, Rules: doc.Info.Rules,
		Joined:  doc.Info.Hosts, // A file must not choose what ambit connects to, so they are not its Hosts.
		Created: doc.Info.Time.Created.time(), Updated: doc.Info.Time.Updated.time(),
	}}
	for _, limit := range doc.Info.Limits {
		s.Info.Limits = append(s.Info.Limits, limit)
	}
	// Only the plan agent is kept, because it can only restrict the session.
	if doc.Info.Agent == "plan" {
		s.Info.Agent = doc.Info.Agent
	}
	ids := idSet{}
	for i, raw := range doc.Messages {
		m, err := in.message(raw)
		if err != nil {
			return s, fmt.Errorf("message %d: %w", i+1, rewordJSONError(err))
		}
		if m.Role == "" {
			continue
		}
		m.ID = ids.claim("msg", m.ID)
		for j := range m.Parts {
			m.Parts[j].ID = ids.claim("prt", m.Parts[j].ID)
		}
		s.Messages = append(s.Messages, m)
	}
	return s, nil
}

const idCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

// An idSet holds the ids that are in use.
type idSet map[string]bool

// claim returns id if it is well formed and free, and a new one if not.
func (used idSet) claim(prefix, id string) string {
	rest, ok := strings.CutPrefix(id, prefix+"_")
	if !ok || rest == "" || len(id) > 64 || strings.Trim(rest, idCharacters) != "" || used[id] {
		id = transcript.NewID(prefix)
	}
	used[id] = true
	return id
}

// AssignTo gives the import its place on this host: it belongs to directory, each session whose id is
// malformed or taken gets a new one, and no reference to a session outside the import remains.
func (in *Import) AssignTo(directory string, taken func(id string) bool) {
	used, renamed := idSet{}, map[string]string{}
	family := []*Session{&in.Session}
	for i := range in.Subagents {
		family = append(family, &in.Subagents[i])
	}
	for i, s := range family {
		old := s.Info.ID
		if parent, known := renamed[s.Info.Parent]; known {
			s.Info.Parent = parent
		} else if i > 0 {
			s.Info.Parent = in.Info.ID
		}
		used[old] = used[old] || taken(old)
		s.Info.ID, s.Info.Directory = used.claim("ses", old), directory
		renamed[old] = s.Info.ID
	}
	for _, s := range family {
		for call := range s.calls() {
			call.Display.Session = renamed[call.Display.Session]
		}
	}
}
