package tool

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"ambit/internal/host/files/fspath"
	"ambit/internal/text/printable"
)

// A file name is any bytes, but a model reads and writes lines of UTF-8. So the tools print an odd
// name in quotes with Go's escapes, and take that form back. No two names are printed alike.

// quoteName returns name as the tools print it.
func quoteName(name string) string {
	if needsQuotes(name) {
		return strconv.Quote(name)
	}
	return name
}

// needsQuotes reports whether a model could misread name, or a tool would take it for another.
func needsQuotes(name string) bool {
	if printable.Line(name) != name || unescapeBytes(name) != name {
		return true
	}
	for part := range strings.SplitSeq(name, "/") {
		if strings.TrimSpace(part) != part {
			return true
		}
	}
	_, quoted := unquoteName(name)
	return quoted
}

// unquoteName undoes quoteName, also in a path that a model has joined from printed names.
// Quotes around a name that needs none are a part of it.
func unquoteName(printed string) (name string, quoted bool) {
	if !strings.Contains(printed, `"`) {
		return printed, false
	}
	var parts []string
	for rest, more := printed, true; more; {
		part, _, _ := strings.Cut(rest, "/")
		size := len(part)
		if literal, err := strconv.QuotedPrefix(rest); err == nil && rest[0] == '"' {
			inner, _ := strconv.Unquote(literal) // QuotedPrefix has checked it.
			if after := rest[len(literal):]; (after == "" || after[0] == '/') && needsQuotes(inner) {
				part, size, quoted = inner, len(literal), true
			}
		}
		parts = append(parts, part)
		rest, more = strings.CutPrefix(rest[size:], "/")
	}
	return strings.Join(parts, "/"), quoted
}

// validText spells each byte that is not UTF-8 as \xe9, so that a name in a command's output is not lost.
func validText(b []byte) string {
	if utf8.Valid(b) {
		return string(b)
	}
	var text []byte
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if r == utf8.RuneError && size == 1 {
			text = fmt.Appendf(text, `\x%02x`, b[0])
		} else {
			text = append(text, b[:size]...)
		}
		b = b[size:]
	}
	return string(text)
}

// unescapeBytes undoes validText. Escapes that it would not have made stay, such as systemd's \x2d.
func unescapeBytes(text string) string {
	if !strings.Contains(text, `\x`) {
		return text
	}
	var b []byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		if strings.HasPrefix(text[i:], `\x`) && i+4 <= len(text) {
			if n, err := strconv.ParseUint(text[i+2:i+4], 16, 8); err == nil && n >= utf8.RuneSelf {
				c = byte(n)
				i += 3
			}
		}
		b = append(b, c)
	}
	if validText(b) != text {
		return text
	}
	return string(b)
}

// fileName returns the real name of a file, given the form in which a tool or a command printed it.
func (w *Workspace) fileName(printed string) (string, error) {
	if name, quoted := unquoteName(printed); quoted {
		return name, nil
	}
	name := unescapeBytes(printed)
	switch {
	case name == printed || !w.exists(printed):
		return name, nil
	case w.exists(name):
		return "", fmt.Errorf("%s could mean two files; give %s or %s, with the quotes",
			printed, quoteName(name), quoteName(printed))
	}
	return printed, nil
}

func (w *Workspace) exists(name string) bool {
	if name = fspath.ExpandHome(name, w.Home); !filepath.IsAbs(name) {
		name = w.Dir + "/" + name
	}
	if fspath.CheckMounts(name) != nil {
		return false
	}
	_, err := os.Lstat(name)
	return err == nil
}

// notHome keeps a relative name such as "~" from being taken for the home folder.
func notHome(name string) string {
	if fspath.ExpandHome(name, "") != name {
		return "./" + name
	}
	return name
}

// printed is the absolute path name as a tool's result gives it.
func (w *Workspace) printed(name string) string { return quoteName(w.short(name)) }
