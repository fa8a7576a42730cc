package config

import (
	"iter"
	"path/filepath"
	"strings"

	"ambit/internal/host/files/fspath"
)

const (
	envMark  = "{env:"
	fileMark = "{file:"
)

// A piece is part of a string: plain text, or a placeholder's mark and argument.
type piece struct{ mark, text string }

// pieces splits s at its placeholders. A file's name may hold {env:} in turn.
func pieces(s string) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		plain := 0
		for i := 0; i < len(s); i++ {
			mark := envMark
			if strings.HasPrefix(s[i:], fileMark) {
				mark = fileMark
			} else if !strings.HasPrefix(s[i:], envMark) {
				continue
			}
			end := closing(s, i+len(mark))
			if end < 0 {
				break
			}
			if !yield(piece{text: s[plain:i]}) || !yield(piece{mark, s[i+len(mark) : end]}) {
				return
			}
			i, plain = end, end+1
		}
		yield(piece{text: s[plain:]})
	}
}

func closing(s string, from int) int {
	for i, inner := from, false; i < len(s); i++ {
		switch {
		case strings.HasPrefix(s[i:], envMark):
			inner = true
		case s[i] == '}' && !inner:
			return i
		case s[i] == '}':
			inner = false
		}
	}
	return -1
}

// HasPlaceholder reports whether loading would replace a part of the text, as it does {env:NAME}.
func HasPlaceholder(s string) bool {
	return strings.Contains(s, envMark) || strings.Contains(s, fileMark)
}

// expand fills in the placeholders of one parsed string. What they stand for is
// never looked at again, so it can add neither structure nor further placeholders.
func (d *decoder) expand(s string, line int) string {
	if !HasPlaceholder(s) {
		return s
	}
	if d.detached {
		return ""
	}
	if !d.origin.trusted {
		d.notice(line, "%s is taken as written: {env:} and {file:} are expanded only after `ambit trust`", quote(s))
		return s
	}
	var out strings.Builder
	for p := range pieces(s) {
		text := p.text
		switch p.mark {
		case envMark:
			if text = d.Getenv(p.text); text == "" {
				d.notice(line, "{env:%s} is empty, since that variable is not set", p.text)
			}
		case fileMark:
			text = d.include(p.text, line)
		}
		if !d.spend(d.origin.name, len(text)) {
			break
		}
		out.WriteString(text)
	}
	return out.String()
}

func (d *decoder) include(name string, line int) string {
	path := d.target(d.origin, name)
	data, err := d.readTarget(path)
	if err == nil {
		data, err = toText(path, data)
	}
	if err != nil {
		d.fail(line, "{file:%s}: cannot read %s: %v", name, path, cause(err))
	}
	return strings.TrimSpace(string(data))
}

// target is the path that {file:name} means in o.
func (l *loader) target(o *origin, name string) string {
	var path strings.Builder
	for p := range pieces(name) {
		if p.mark == envMark {
			p.text = l.Getenv(p.text)
		}
		if path.Len() < MaxFileBytes {
			path.WriteString(p.text)
		}
	}
	name = fspath.ExpandHome(strings.TrimSpace(path.String()), l.places.Home)
	if filepath.IsAbs(name) {
		return name
	}
	return o.dir + "/" + strings.TrimPrefix(name, "./")
}

// targets lists the files that o's placeholders name.
func (l *loader) targets(o *origin) []string {
	var paths []string
	o.tree.anywhere(func(n *node) bool {
		for _, s := range []string{n.key, n.text} {
			for p := range pieces(s) {
				if p.mark == fileMark && !n.verbatim {
					paths = append(paths, l.target(o, p.text))
				}
			}
		}
		return false
	})
	return paths
}

type included struct {
	data []byte
	err  error
}

// readTarget reads each file once, so the bytes that are used are the bytes that were trusted.
func (l *loader) readTarget(path string) ([]byte, error) {
	file, ok := l.included[path]
	if !ok && l.spent <= maxTotalBytes {
		file.data, file.err = ReadFile(path)
		l.spend(path, len(file.data))
		l.included[path] = file
	}
	return file.data, file.err
}
