package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/text"
)

// The limits on command files, and on the search for commands and skills.
const (
	maxCommandFiles = 500
	maxWalked       = 20_000 // entries beneath one folder of commands or skills
	maxWalkDepth    = 8
)

// A Command is a prompt that a person runs by name.
type Command struct {
	Name        string
	Description string
	Template    string
	Agent       string
	Model       string
	Subtask     *bool // nil leaves it to the agent's mode
	Fault       error // what is wrong with it, which stops this command and no other
	Source      policy.Source
}

type commandFields struct {
	Template    string    `key:"template"`
	Description string    `key:"description"`
	Agent       string    `key:"agent"`
	Model       modelName `key:"model"`
	Subtask     *bool     `key:"subtask,subagent"`
	_           struct{}  `ignore:"name,variant"`
}

type commandSpec struct {
	fields commandFields
	fault  error
	source policy.Source
}

func (c *commandSpec) read(d *decoder, n *node) {
	errs, failures := d.errs, d.failures
	d.errs, d.failures = nil, 0
	d.fields(n, reflect.ValueOf(&c.fields).Elem())
	c.fault, c.source = errors.Join(append(d.errs, d.origin.fault)...), d.source(n.keyLine)
	d.errs, d.failures = errs, failures
}

func (l *loader) commands() (list []Command) {
	for _, key := range slices.Sorted(maps.Keys(l.doc.CommandMap)) {
		spec := l.doc.CommandMap[key]
		f := spec.fields
		name := strings.Join(strings.Fields(strings.TrimPrefix(key, "/")), "-") // a space would end it
		if name == "" || len(name) > maxName || strings.ContainsFunc(name, unicode.IsControl) {
			message := fmt.Sprintf("ambit ignores the command %s, whose name cannot be typed", quote(key))
			l.doc.Notices = append(l.doc.Notices, Notice{spec.source, message})
			continue
		}
		if spec.fault == nil && strings.TrimSpace(f.Template) == "" {
			spec.fault = &Error{spec.source, "it has no template"}
		}
		if spec.fault != nil {
			message := fmt.Sprintf("the command /%s cannot run: %v", name, spec.fault)
			l.doc.Notices = append(l.doc.Notices, Notice{spec.source, message})
		}
		list = append(list, Command{
			name, f.Description, f.Template, f.Agent, string(f.Model), f.Subtask, spec.fault, spec.source,
		})
	}
	return list
}

// addCommands adds each command file in a config folder as the config that it stands for: {"command": {name: {...}}}.
func (l *loader) addCommands(folder string, t tier) {
	for _, dir := range []string{filepath.Join(folder, "command"), filepath.Join(folder, "commands")} {
		paths, err := findFiles(dir, func(name string) bool { return strings.EqualFold(filepath.Ext(name), ".md") })
		if room := maxCommandFiles - len(l.seenCommands); len(paths) > room {
			paths, err = paths[:room], fmt.Errorf("there are more command files than the limit of %d", maxCommandFiles)
		}
		if err != nil {
			l.doc.Notices = append(l.doc.Notices, Notice{
				policy.Source{File: dir}, "some commands were left out: " + err.Error(),
			})
		}
		for _, path := range paths {
			l.addCommand(path, path[len(dir)+1:len(path)-len(".md")], t)
		}
	}
}

func (l *loader) addCommand(path, name string, t tier) {
	id := fileID{fspath.Real(path), "/" + name}
	if l.seenCommands[id] || l.spent > maxTotalBytes {
		return
	}
	l.seenCommands[id] = true
	o := &origin{name: path, dir: filepath.Dir(path), tier: t, trusted: t != projectTier}
	var spec *node
	var body string
	if o.data, o.fault = ReadFile(path); o.fault != nil {
		o.fault = Unreadable(path, o.fault)
	} else if l.spend(path, len(o.data)) {
		spec, body, o.fault = parseMarkdown(path, o.data)
	}
	if spec == nil {
		spec = &node{kind: object}
	}
	if body != "" {
		spec.children = append(spec.children,
			&node{kind: scalar, key: "template", text: body, verbatim: true, line: 1, keyLine: 1})
	}
	spec.key, spec.line, spec.keyLine = name, 1, 1
	o.tree = &node{kind: object, children: []*node{{kind: object, key: "command", children: []*node{spec}}}}
	l.origins = append(l.origins, o)
}

// parseMarkdown splits a command's or a skill's file into its front matter and its body.
func parseMarkdown(path string, data []byte) (front *node, body string, err error) {
	text, err := toText(path, data)
	if err != nil {
		return nil, "", err
	}
	lines := strings.Split(string(text), "\n")
	front, start, err := splitFrontMatter(path, lines)
	if err != nil {
		return nil, "", err
	}
	return front, strings.TrimSpace(strings.Join(lines[start:], "\n")), nil
}

// findFiles lists the files beneath dir whose names are wanted. It follows links, as dotfile
// managers make them, into each folder once. With an error it returns what it did find.
func findFiles(dir string, wanted func(name string) bool) (paths []string, err error) {
	var entered map[string]bool
	var walk func(dir string, depth int)
	entries := 0
	walk = func(dir string, depth int) {
		if info, err := fspath.Stat(dir); err != nil || !info.IsDir() || depth > maxWalkDepth {
			return
		}
		if entered == nil {
			entered = map[string]bool{}
		}
		resolved := fspath.Real(dir)
		if entered[resolved] {
			return
		}
		entered[resolved] = true
		list, failed := os.ReadDir(dir)
		if failed != nil {
			err = failed
		}
		for _, entry := range list {
			if entries++; entries > maxWalked {
				err = fmt.Errorf("the folder holds more than the limit of %d entries", maxWalked)
				return
			}
			switch name := entry.Name(); {
			case name[0] == '.' || name == "node_modules": // Hidden entries and installed packages are skipped.
			case wanted(name) && !entry.IsDir():
				paths = append(paths, filepath.Join(dir, name))
			case entry.Type()&(fs.ModeDir|fs.ModeSymlink) != 0:
				walk(filepath.Join(dir, name), depth+1)
			}
		}
	}
	walk(dir, 0)
	return paths, err
}

// Summary is the description as one short line.
func (c Command) Summary() string {
	return text.Clip(strings.Join(strings.Fields(c.Description), " "), 100)
}
