package gate

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// maxNamed bounds the arguments of a line that count as places. Any further place asks for itself.
const maxNamed = 200

// A commandLine is what the text of a line shows: the places that it names, and which command would act in each.
type commandLine struct {
	policy    *policy.Policy
	parts     []part
	inputs    []string // the files that it redirects from
	redirects bool     // to a file, which any of its commands may then be said to change
	acts      bool     // it does more than look
	loopWords []string // the words that its loops and listings may hand to a command
	hosts     int      // how many it has named
	linked    []string // the places that it names only through a link
}

// A part is one simple command, with the places that its arguments name for each kind of effect.
type part struct {
	shell.Command
	places  map[effect.Kind][]effect.Place
	outside bool // it runs beyond the sandbox, or leads there
	writes  bool // it is one of the file tools, and its changes can be told from its text
}

func readLine(p *policy.Policy, e effect.Effect) *commandLine {
	parsed, err := shell.Parse(e.Resource, e.Path.Real, p.Spec().Site.Home)
	if err != nil {
		parsed.Commands = append(parsed.Commands, shell.Command{Words: []string{shell.Unknown}})
	}
	return lineOf(p, parsed, e.Permission == effect.Unconfined)
}

func lineOf(p *policy.Policy, parsed shell.Line, unconfined bool) *commandLine {
	home := p.Spec().Site.Home
	l, room := &commandLine{policy: p}, maxNamed
	for _, r := range parsed.Redirects {
		l.redirects = l.redirects || r.Write && r.Target != os.DevNull && !ownStream(r.Target)
		for _, dir := range r.Dirs {
			if file, err := fspath.Resolve(dir, r.Target); err == nil && r.Read && len(l.inputs) < maxNamed {
				l.inputs = append(l.inputs, file.Real)
			}
		}
	}
	l.acts, l.loopWords = l.redirects, parsed.Looped
	for _, c := range parsed.Commands {
		l.acts = l.acts || !c.OnlyLooks()
		if c.ListsFiles() && c.OnlyLooks() {
			l.loopWords = append(l.loopWords, c.Paths(home)...)
		}
	}
	l.loopWords = l.loopWords[:min(len(l.loopWords), maxNamed)]
	for _, c := range parsed.Commands {
		part := part{Command: c, places: map[effect.Kind][]effect.Place{}}
		elevates := len(c.Words) > 0 && shell.Elevates(program(c.Words))
		part.outside = unconfined || elevates || c.Elevated && !p.Confines(c)
		if !part.outside && len(c.Words) > 0 {
			l.name(&part, home, &room)
		}
		l.parts = append(l.parts, part)
	}
	return l
}

func (l *commandLine) name(p *part, home string, room *int) {
	add := func(kind effect.Kind, places ...effect.Place) { p.places[kind] = append(p.places[kind], places...) }
	name, reads := program(p.Words), p.onlyReadsFiles()
	words := p.Paths(home)
	if strings.Contains(p.Text(), shell.Unknown) && name != "echo" {
		// Only a file tool is assumed to work on the words from a loop or a listing. A script could do anything with
		// its arguments.
		loopWords := slices.Concat(l.loopWords, words)
		if reads || p.WorksBesideFiles() || len(written(p.Command, loopWords)) > 0 {
			words = loopWords
		}
	}
	targets := written(p.Command, words)
	if p.writes = len(targets) > 0; !p.writes && (!reads || name == "cd" && l.acts) {
		targets = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == p.Script() })
	}
	if strings.Contains(p.Words[0], "/") {
		words = append(slices.Clip(words), p.Words[0])
	}
	words = words[:min(len(words), *room)]
	targets = targets[:min(len(targets), len(words)+1, *room)]
	*room -= len(words)
	for _, word := range words {
		if !p.writes || p.WorksBesideFiles() || !slices.Contains(targets, word) {
			add(effect.Reads, l.files(p, word, false)...)
		}
	}
	for _, word := range targets {
		for _, place := range l.files(p, word, p.writes) {
			if place.Name != "/" && (name != "cd" || !l.policy.Broad(place.Name)) { // a lone / is often a separator
				add(effect.Changes, place)
			}
			dir := path.Dir(place.Name)
			if p.WorksBesideFiles() && !isFolder(place.Name) && (place.Reach == effect.Matching || !hasWildcard(dir)) {
				add(effect.Changes, effect.Place{Name: dir, Reach: effect.NewIn})
			}
		}
	}
	if p.OnlyLooks() {
		return
	}
	hosts := p.Hosts()
	hosts = hosts[:min(len(hosts), maxNamed-l.hosts)]
	l.hosts += len(hosts)
	for _, host := range hosts {
		switch {
		case host.Port != "":
			add(effect.Connects, effect.Place{Name: host.Name + ":" + host.Port})
		case len(p.files(host.Name, false)) == 0 && !p.writes: // notes.txt is no host
			add(effect.Connects, effect.Place{Name: host.Name, Reach: effect.AnyPort})
		}
	}
	if p.TouchesProcesses() {
		for _, word := range words {
			add(effect.Signals, effect.Place{Name: word})
		}
	}
}

// onlyReadsFiles reports a program that changes none of the files that it is given, even those that are yet unknown.
func (p *part) onlyReadsFiles() bool {
	if program(p.Words) == "sed" {
		return !p.EditsInPlace()
	}
	unknown := func(word string) bool { return strings.Contains(word, shell.Unknown) }
	known := slices.DeleteFunc(slices.Clone(p.Words), unknown)
	return len(known) > 0 && known[0] == p.Words[0] && shell.Command{Words: known}.OnlyLooks()
}

// files is p.files, and also notes each place that the word reaches only through a link. A question always lists those,
// because the line does not show them.
func (l *commandLine) files(p *part, word string, target bool) []effect.Place {
	places := p.files(word, target)
	for _, place := range places {
		typed := func(dir string) bool {
			return fspath.Within(path.Clean(word), place.Name) || fspath.Within(path.Join(dir, word), place.Name)
		}
		if !slices.ContainsFunc(p.Dirs, typed) {
			l.linked = append(l.linked, place.Name)
		}
	}
	return places
}

// files returns the places that a word leads to. A missing file counts only if the word is clearly a file's name.
func (p *part) files(word string, target bool) (places []effect.Place) {
	for _, dir := range p.Dirs {
		if strings.Contains(word, shell.Unknown) || !path.IsAbs(word) && strings.Contains(dir, shell.Unknown) {
			continue
		}
		if i := strings.IndexAny(word, "*?["); i >= 0 {
			fixed := word[:strings.LastIndexByte(word[:i], '/')+1]
			folder, err := fspath.Resolve(dir, cmp.Or(fixed, "."))
			if err == nil && folder.Folder && !hasWildcard(folder.Real) {
				places = append(places, effect.Place{
					Name: path.Join(folder.Real, word[len(fixed):]), Reach: effect.Matching,
				})
			}
			continue
		}
		file, err := fspath.Resolve(dir, word)
		if err != nil {
			continue
		}
		name := file.Real
		for target && program(p.Words) == "mkdir" && !exists(path.Dir(name)) { // as with -p
			name = path.Dir(name)
		}
		if exists(name) || (target || strings.Contains(word, "/")) && exists(path.Dir(name)) {
			places = append(places, effect.Place{Name: name, Reach: effect.Beneath})
		}
		if file.Typed != file.Real && file.Typed != "" { // it may be the link itself that is meant
			link := path.Join(fspath.Real(path.Dir(file.Typed)), path.Base(file.Typed))
			places = append(places, effect.Place{Name: link})
		}
	}
	return places
}

func hasWildcard(name string) bool { return strings.ContainsAny(name, `*?[\`) }

// exists takes a name that ambit may not look at for a file, as a command beneath sudo may find it.
func exists(name string) bool {
	_, err := fspath.Lstat(name)
	return err == nil || isForbidden(err)
}

func isForbidden(err error) bool { return errors.Is(err, os.ErrPermission) }

func isFolder(name string) bool {
	info, err := fspath.Lstat(name)
	return err == nil && info.IsDir()
}

// named returns the places that parts name for a kind of effect.
func (l *commandLine) named(parts []part, kind effect.Kind) (places []effect.Place) {
	for _, p := range parts {
		places = append(places, p.places[kind]...)
	}
	if kind == effect.Reads { // a question need not mention what is free to read
		return slices.DeleteFunc(places, func(place effect.Place) bool {
			_, asks := l.readAsk(place)
			return !asks
		})
	}
	acting := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return p.OnlyLooks() })
	doesOtherWork := func(p part) bool { return !p.TouchesProcesses() }
	if kind == effect.Signals && len(acting) > 0 && !slices.ContainsFunc(acting, doesOtherWork) {
		// Nothing else in the line could be the one to signal.
		return append(places, effect.Place{Reach: effect.Anywhere})
	}
	return places
}

// readAsk returns the ask that a command would meet on reading a file in the place.
func (l *commandLine) readAsk(place effect.Place) (v policy.Verdict, asks bool) {
	r := policy.Request{Permission: effect.Read, Resource: place.Name, TrustLevel: policy.AllowedByAnswer}
	if isFolder(place.Name) {
		r.Resource = path.Join(place.Name, "file")
	}
	v, _ = l.policy.Decide(r).Deciding()
	return v, v.Action == policy.Ask
}

// actors returns the commands that could be behind an effect of this kind. The kernel does not say which one is.
func (l *commandLine) actors(kind effect.Kind) []part {
	root := l.policy.Spec().Site.Root
	actors := slices.DeleteFunc(slices.Clone(l.parts), func(p part) bool {
		switch {
		case !p.OnlyLooks():
			return false
		case kind == effect.Reads:
			return p.Words[0] == "cd" || !slices.ContainsFunc(p.places[kind], func(place effect.Place) bool {
				return !fspath.Within(place.Name, root)
			})
		}
		return kind != effect.Changes || !l.redirects
	})
	if len(actors) == 0 {
		return l.parts
	}
	return actors
}
