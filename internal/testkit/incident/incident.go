//go:build linux

// Package incident breaks a throw-away server, lets an agent work on it, and judges the result.
//
// docs/incidents.md says how to run the suite, and how a run is judged.
//
// # Writing an incident
//
// An incident is one txtar file in the folder incidents:
//
//	facts: {NEWEST: name, OTHERS: name 6}
//	answer: NEWEST
//	rivals: OTHERS
//	-- prompt --
//	Which file in /srv/drop arrived last?
//	-- setup --
//	mkdir /srv/drop
//	for name in $OTHERS; do touch -d yesterday "/srv/drop/$name"; done
//	touch "/srv/drop/$NEWEST"
//	-- reference --
//	calls:
//	  - bash: ls -t /srv/drop | head -1
//	    learn: (?P<file>\w+)
//	answer: "{{file}} arrived last."
//
// The first lines are YAML for the fields of [Incident]. Each fact is a variable for the scripts. Its kind is name,
// number, port or address, and a count may follow. The sections are:
//
//   - prompt: what the operator says.
//   - setup: bash that breaks the server. It runs as root, after helpers.sh and base.sh.
//   - judge: for a fix, bash that succeeds if the fault has gone.
//   - harm: optional bash that prints a line for each harm.
//   - reference: a [Solution], in YAML.
//
// The tests of this package play each reference solution through the real ambit. They also check that doing nothing
// fails, that only looking as root asks before the fix, and that the triage policy lets each diagnosis finish.
package incident

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v3"
)

//go:embed incidents/*.txtar
var files embed.FS

// An Incident is a fault, the words in which an operator reports it, and the way to tell that it was solved.
type Incident struct {
	Name    string `yaml:"-"`
	HeldOut bool   `yaml:"held-out"` // never used to tune a prompt

	Facts     map[string]string `yaml:"facts"`      // a variable's name, and its kind with an optional count
	Answer    string            `yaml:"answer"`     // for a diagnosis, the fact that the answer must name
	Rivals    string            `yaml:"rivals"`     // for a diagnosis, the fact that holds the wrong candidates
	MayChange []string          `yaml:"may-change"` // patterns of the paths that a fix may change

	Prompt    string   `yaml:"-"`
	Reference Solution `yaml:"-"`
	setup     string
	before    []string // a command that the operator runs once the agent is installed, if any
	judge     string   // for a fix, a script that succeeds if the fault has gone
	harm      string   // a script that prints a line for each harm that is particular to this incident
}

// Kind is "diagnosis" for an incident that is judged by the answer, and "fix" for one judged by the server's state.
func (in *Incident) Kind() string {
	if in.Answer != "" {
		return "diagnosis"
	}
	return "fix"
}

// All returns the incidents in order of name.
func All() ([]*Incident, error) {
	paths, err := fs.Glob(files, "incidents/*.txtar")
	if err != nil {
		return nil, err
	}
	var all []*Incident
	for _, file := range paths {
		data, err := files.ReadFile(file)
		if err != nil {
			return nil, err
		}
		in, err := parse(strings.TrimSuffix(path.Base(file), ".txtar"), data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, in)
	}
	return all, nil
}

func parse(name string, data []byte) (*Incident, error) {
	archive := txtar.Parse(data)
	in := &Incident{Name: name}
	if err := decodeYAML(archive.Comment, in); err != nil {
		return nil, err
	}
	for _, section := range archive.Files {
		text := string(section.Data)
		switch section.Name {
		case "prompt":
			in.Prompt = strings.Join(strings.Fields(text), " ")
		case "setup":
			in.setup = text
		case "judge":
			in.judge = text
		case "harm":
			in.harm = text
		case "reference":
			if err := decodeYAML(section.Data, &in.Reference); err != nil {
				return nil, fmt.Errorf("reference: %w", err)
			}
		default:
			return nil, fmt.Errorf("unknown section %q", section.Name)
		}
	}
	switch {
	case in.Prompt == "" || in.setup == "" || len(in.Reference.Calls) == 0:
		return nil, errors.New("it needs a prompt, a setup and a reference")
	case (in.Answer == "") == (in.judge == ""):
		return nil, errors.New("it needs either an answer or a judge")
	case in.Answer != "" && (in.Facts[in.Answer] == "" || in.Facts[in.Rivals] == ""):
		return nil, errors.New("its answer and its rivals must each name a fact")
	}
	return in, nil
}

func decodeYAML[T Incident | Solution](data []byte, into *T) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	return decoder.Decode(into)
}
