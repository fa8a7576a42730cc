package gitconfig

import "strings"

// An entry is one setting. Its section and key are in lower case, and it leaves out the subsection.
type entry struct{ section, key, value string }

// parse reads a config as git does. It goes on past a line that git would refuse.
func parse(config string) []entry {
	var entries []entry
	section := ""
	rest := strings.ReplaceAll(strings.TrimPrefix(config, "\ufeff"), "\r\n", "\n")
	for {
		rest = strings.TrimLeft(rest, " \t\r\n")
		if rest == "" {
			return entries
		}
		if rest[0] == '[' {
			section, rest = cutHeader(rest[1:])
			continue
		}
		var key string
		key, rest = cutName(rest)
		after, assigned := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
		if !assigned { // a comment, or a key that stands for true
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		var value string
		value, rest = cutValue(after)
		entries = append(entries, entry{section, key, value})
	}
}

func cutName(text string) (name, rest string) {
	rest = strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-")
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func cutHeader(text string) (section, rest string) {
	section, text = cutName(text)
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', c == ']' && !quoted:
			return section, text[i+1:]
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		}
	}
	return section, ""
}

func cutValue(text string) (value, rest string) {
	var b []byte
	kept, quoted := 0, false // kept leaves out the spaces at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(b[:kept]), rest
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(b) > 0 {
				b = append(b, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			if escape := strings.IndexByte("ntb", text[i]); escape >= 0 {
				b = append(b, "\n\t\b"[escape])
			} else if text[i] != '\n' {
				b = append(b, text[i])
			}
		default:
			b = append(b, c)
		}
		kept = len(b)
	}
	return string(b[:kept]), ""
}
