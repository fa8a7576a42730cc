package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/text/hint"
	"ambit/internal/text/printable"
)

// An UntrustedError says that a project's files do more than restrict, and are not trusted as they stand.
type UntrustedError struct {
	Root   string
	Files  []string
	Grants []string // one line for each thing that needs trust, with its file and line
}

func (e *UntrustedError) Error() string {
	const most = 10
	lines := slices.Clone(e.Grants[:min(len(e.Grants), most)])
	if more := len(e.Grants) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf(
		"the config of the project in %s is not trusted, or has changed since it was. It would set:\n  %s",
		e.Root, strings.Join(lines, "\n  "))
}

func (l *loader) untrusted() error {
	return hint.With(&UntrustedError{l.places.Root, names(l.project()), l.grants},
		"Run `ambit trust` to review and accept it, pass --trust for this run only,\n"+
			"or pass --no-project-config to keep only its restrictions.")
}

// A Project is a project's config as it stood when Inspect read it.
type Project struct {
	Root    string
	Files   []string
	Grants  []string // as in UntrustedError
	Digest  string   // SHA-256 of the files, and of those that they include
	Trusted bool     // this very content is on record

	record string
}

// Inspect tells what trusting the project would grant. It ignores o.Project.
func Inspect(o Options) (*Project, error) {
	l, err := newLoader(o)
	if err != nil {
		return nil, err
	}
	files := l.project()
	l.decode(files)
	p := &Project{
		Root: l.places.Root, Files: names(files), Grants: l.grants,
		Digest: l.digest(files), Trusted: l.onRecord(files), record: l.record(files),
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	return p, nil
}

// Record returns the file, and its content, whose presence says that the project is trusted as Inspect saw it.
func (p *Project) Record() (path string, content []byte) {
	return p.record, []byte(p.Digest + "\n" + p.Root + "\n")
}

// TrustFolder holds the records of trust in the project.
func (p Places) TrustFolder() string { return filepath.Join(p.Data, "trust", hashOf(p.Root)) }

// record is one file for each set of names, since a start in a subfolder may see more of them.
func (l *loader) record(files []*origin) string {
	return filepath.Join(l.places.TrustFolder(), hashOf(strings.Join(names(files), "\x00")))
}

func hashOf(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

func (l *loader) project() []*origin {
	return slices.DeleteFunc(slices.Clone(l.origins), func(o *origin) bool { return o.tier != projectTier })
}

func names(files []*origin) []string {
	var names []string
	for _, o := range files {
		names = append(names, o.name)
	}
	return names
}

func (l *loader) onRecord(files []*origin) bool {
	data, err := ReadFile(l.record(files))
	return err == nil && bytes.HasPrefix(data, []byte(l.digest(files)+"\n"))
}

// digest covers files that only restrict too: they may narrow what another grants.
func (l *loader) digest(files []*origin) string {
	h, done := sha256.New(), map[string]bool{}
	for _, o := range files {
		fmt.Fprintf(h, "%q %x\n", o.name, sha256.Sum256(o.data))
		for _, path := range l.targets(o) {
			if !done[path] {
				done[path] = true
				data, err := l.readTarget(path)
				fmt.Fprintf(h, "%q %x %t\n", path, sha256.Sum256(data), err == nil)
			}
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}

// installedByRoot reports whether root put o there for an ordinary user. When ambit runs as root, ownership proves
// nothing, because root owns whatever it clones.
func (l *loader) installedByRoot(o *origin) bool {
	return os.Geteuid() != 0 && l.rootOwns(o.name) && !slices.ContainsFunc(l.targets(o), func(path string) bool {
		path = filepath.Clean(path)
		return fspath.Within(path, l.places.Root) && !l.rootOwns(path)
	})
}

// rootOwns reports whether only root can write to path. A user's link to a file of root's does not count, because root
// never meant that file for this project.
func (l *loader) rootOwns(path string) bool {
	info, err := fspath.Stat(path)
	if err != nil || owner(info) != 0 || info.Mode()&0o002 != 0 ||
		info.Mode()&0o020 != 0 && info.Sys().(*syscall.Stat_t).Gid != 0 {
		return false
	}
	for ; path != l.places.Root && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink != 0 && owner(info) != 0 {
			return false
		}
	}
	return true
}

// withhold notes something that applies only with trust.
func (d *decoder) withhold(line int, what string) {
	source := d.source(line)
	source.File = strings.TrimPrefix(source.File, strings.TrimSuffix(d.places.Root, "/")+"/")
	d.grants = append(d.grants, printable.Line(source.String()+": "+what))
}

// withholdAll withholds each value in n.
func (d *decoder) withholdAll(n *node) {
	switch {
	case n.kind == scalar:
		d.withhold(n.line, d.where()+" = "+d.shown(n))
	case n.kind == list && !slices.ContainsFunc(n.children, func(c *node) bool { return c.kind != scalar }):
		var words []string
		for _, child := range n.children {
			words = append(words, d.shown(child))
		}
		d.withhold(n.line, d.where()+" = ["+strings.Join(words, ", ")+"]")
	case n.kind == object && len(n.children) == 0 && len(d.path) > 1:
		d.withhold(n.line, d.where()+" = {}")
	default:
		for i, child := range n.children {
			key := child.key
			if n.kind == list {
				key = fmt.Sprint(i)
			}
			d.within(key, func() { d.withholdAll(child) })
		}
	}
}

// shown formats a value for the trust question. It hides keys, but always shows the variables and files that the value
// would read.
func (d *decoder) shown(n *node) string {
	sensitive := slices.ContainsFunc(d.path, func(key string) bool {
		return key == "apiKey" || key == "headers" || key == "clientSecret"
	})
	var taken []string
	for p := range pieces(n.text) {
		if p.mark != "" && !n.verbatim {
			taken = append(taken, fmt.Sprintf("%q", p.mark+p.text+"}"))
		}
	}
	text := quote(n.text)
	switch {
	case sensitive:
		text = "(hidden)"
	case !strings.HasSuffix(text, "..."):
		return text
	case d.path[0] == "mcp" || d.path[0] == "shell": // what would run is shown whole
		return fmt.Sprintf("%q", n.text)
	}
	if len(taken) > 0 {
		text += " using " + strings.Join(taken, ", ")
	}
	return text
}
