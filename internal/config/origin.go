package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
)

// A tier says who owns a config file. A lower value ranks higher.
type tier int8

// noTier ranks above every file.
const noTier tier = -1

const (
	machineTier tier = iota
	userTier
	namedTier
	projectTier
	inlineTier
)

func (t tier) String() string {
	return [...]string{"machine config", "user config", "$OPENCODE_CONFIG", "project config", "inline config"}[t]
}

// An origin is one parsed file, or one variable that holds config.
type origin struct {
	name    string // a path, or "$NAME"
	dir     string // what relative paths in it start from
	tier    tier
	trusted bool
	signed  bool // the signed policy, which is the last of the machine's files
	data    []byte
	tree    *node
	fault   error // why a command's file does not parse
}

// gather reads and parses every origin, lowest layer first.
func (l *loader) gather() {
	for _, f := range l.layout.machine {
		l.addFolder(f, machineTier)
	}
	l.addSigned()
	for _, f := range l.layout.user {
		l.addFolder(f, userTier)
	}
	if path := l.layout.file; path != "" {
		if _, err := fspath.Stat(path); Absent(err) {
			l.report(errorAt("$OPENCODE_CONFIG", 0, "%s does not exist; correct or unset the variable", path))
		} else {
			l.addFile(path, "", namedTier)
		}
	}
	// The late folders are read first, so that none of the user's files is mistaken for the project's.
	early := len(l.origins)
	for _, f := range l.layout.late {
		l.addFolder(f, userTier)
	}
	late := slices.Clone(l.origins[early:])
	l.origins = l.origins[:early]
	if !l.noProject {
		l.addProject()
	}
	l.origins = append(l.origins, late...)
	l.addVariable("OPENCODE_CONFIG_CONTENT", "")
	l.addVariable("OPENCODE_PERMISSION", "permission")
}

func (l *loader) addProject() {
	for _, dir := range l.layout.project {
		l.addFile(filepath.Join(dir, "opencode.json"), "", projectTier)
		l.addFile(filepath.Join(dir, "opencode.jsonc"), "", projectTier)
	}
	for _, dir := range l.layout.project {
		l.addFolder(folder{filepath.Join(dir, ".opencode"), []string{"opencode.json", "opencode.jsonc"}}, projectTier)
	}
	for _, dir := range l.layout.project {
		l.addFile(filepath.Join(dir, "ambit.json"), "", projectTier)
		l.addFile(filepath.Join(dir, "ambit.jsonc"), "", projectTier)
	}
}

func (l *loader) addVariable(variable, key string) {
	text := l.Getenv(variable)
	if text == "" {
		return
	}
	name := "$" + variable
	tree, err := parseJSONC(name, []byte(text))
	if err != nil {
		l.report(err)
		return
	}
	if key != "" {
		tree.key, tree.keyLine = key, tree.line
		tree = &node{kind: object, children: []*node{tree}}
	}
	l.origins = append(l.origins, &origin{name: name, dir: l.Dir, tier: inlineTier, trusted: true, tree: tree})
}

// exists reports whether there is anything at path, even a broken link. If that cannot be found out, it reports an
// error, because the path may hold rules.
func (l *loader) exists(path string, t tier) bool {
	_, err := os.Lstat(path)
	if err == nil || Absent(err) {
		return err == nil || l.drafted(path)
	}
	// After `su` or `sudo -u`, HOME may still be someone else's.
	if _, homeErr := os.Lstat(l.places.Home + "/."); t != userTier || !errors.Is(homeErr, fs.ErrPermission) {
		l.report(Unreadable(path, err))
	}
	return false
}

func (l *loader) addFolder(f folder, t tier) {
	if !l.exists(f.path, t) {
		return
	}
	for _, name := range f.names {
		l.addFile(filepath.Join(f.path, name), "", t)
	}
	for _, name := range []string{"agent", "agents"} {
		if dir := filepath.Join(f.path, name); l.exists(dir, t) {
			l.addAgents(dir, "", t, nil)
		}
	}
	l.addCommands(f.path, t)
}

// addAgents follows links, as dotfile managers make them, except back to a folder above.
func (l *loader) addAgents(dir, prefix string, t tier, above []fs.FileInfo) {
	info, err := fspath.Stat(dir)
	isSame := func(a fs.FileInfo) bool { return os.SameFile(a, info) }
	if err != nil || !info.IsDir() || slices.ContainsFunc(above, isSame) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		l.report(Unreadable(dir, err))
		return
	}
	for _, entry := range entries {
		if l.entries++; l.entries == maxEntries {
			l.report(errorAt(dir, 0, "agent folders hold more than the limit of %d entries", maxEntries))
		}
		if l.entries >= maxEntries {
			return
		}
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(name, "."): // editors' locks and backups
		case strings.EqualFold(filepath.Ext(name), ".md") && !entry.IsDir():
			l.addFile(path, prefix+name[:len(name)-len(".md")], t)
		case !entry.Type().IsRegular():
			l.addAgents(path, prefix+name+"/", t, append(above, info))
		}
	}
}

// addFile adds a config file, or the file of the named agent, unless it is absent or already there.
func (l *loader) addFile(path, agent string, t tier) {
	if len(l.seen) > maxFiles || l.spent > maxTotalBytes || !l.exists(path, t) {
		return
	}
	id := fileID{fspath.Real(path), agent}
	if l.seen[id] {
		return
	}
	if l.seen[id] = true; len(l.seen) > maxFiles {
		l.report(errorAt(path, 0, "there are more config and agent files than the limit of %d", maxFiles))
		return
	}
	o := &origin{name: path, dir: filepath.Dir(path), tier: t, trusted: t != projectTier}
	var err error
	switch o.data, err = l.read(path); {
	case Absent(err):
		err = errorAt(path, 0, "is a link to %s, which does not exist", id.path)
	case err != nil:
		err = Unreadable(path, err)
	case !l.spend(path, len(o.data)):
		return
	case agent != "":
		o.tree, err = parseAgentFile(path, agent, o.data)
	default:
		o.tree, err = parseJSONC(path, o.data)
	}
	if err != nil {
		l.report(err)
		return
	}
	l.origins = append(l.origins, o)
}

type fileID struct{ path, agent string }
