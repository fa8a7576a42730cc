package textcall

import (
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"ambit/internal/model"
)

// repeats reports whether one of the calls is written out in something that the model was shown, such as a log.
// It compares loosely, since a tool may have numbered the lines and the model may have spaced them anew.
func repeats(calls []model.Call, req model.Request) bool {
	if len(calls) == 0 {
		return false
	}
	for _, m := range req.Messages {
		if m.Role == model.Assistant || !holdsMarkup(m.Text, req.Tools) {
			continue
		}
		shown := loose(m.Text)
		if slices.ContainsFunc(calls, func(c model.Call) bool { return appearsIn(shown, c) }) {
			return true
		}
	}
	return false
}

// copied reports whether the span is word for word in something that the model was shown, line numbers aside.
// A call that only shares its words with a log may be the model's own, and must not pass for a quotation.
func copied(text string, span Span, req model.Request) bool {
	unnumbered := func(text string) string {
		isNumber := func(word string) bool { return strings.Trim(word, "0123456789") == "" }
		return " " + strings.Join(slices.DeleteFunc(strings.Fields(loose(text)), isNumber), " ") + " "
	}
	words := unnumbered(text[span.Start:span.End])
	return slices.ContainsFunc(req.Messages, func(m model.Message) bool {
		return m.Role != model.Assistant && strings.Contains(unnumbered(m.Text), words)
	})
}

// escape matches a character as JSON, nginx or a URL writes it.
var escape = regexp.MustCompile(`\\u[[:xdigit:]]{4}|(\\x|%)[0-7][[:xdigit:]]`)

// unescape undoes the escapes of logs and pages, as a model may when it quotes them.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(html.UnescapeString(text), func(code string) string {
		r, _ := strconv.ParseUint(strings.TrimLeft(code, `\ux%`), 16, 16) // The pattern admits only such numbers.
		return string(rune(r))
	})
}

func holdsMarkup(text string, tools []model.Tool) bool {
	// A log may hold the call inside a JSON string.
	text = strings.ReplaceAll(unescape(text), `\`, "")
	if strings.Contains(text, "<arg_key>") { // GLM's bare name may be parted from its tags by a line number.
		return true
	}
	for i := range len(text) {
		if startsCall(text[i:], i == 0 || !isWordByte(text[i-1]), tools) == yes {
			return true
		}
	}
	return false
}

// appearsIn reports whether shown has the call's name and the start of each string in it.
func appearsIn(shown string, call model.Call) bool {
	const enough = 16 // strings, to keep the search quick
	decoder := json.NewDecoder(strings.NewReader(call.Arguments))
	if !strings.Contains(shown, loose(call.Name)) {
		return false
	}
	for range enough {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		text, _ := token.(string)
		line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
		if !strings.Contains(shown, loose(line)) {
			return false
		}
	}
	return true
}

// loose returns the words of text, each between two spaces. No way of quoting or escaping changes those.
func loose(text string) string {
	text = unescape(text)
	words, gap := []byte{' '}, true
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if begins(text[i:], `\n`, `\r`, `\t`) == yes {
			size = len(`\n`)
		}
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			words, gap = utf8.AppendRune(words, unicode.ToLower(r)), false
		} else if !gap {
			words, gap = append(words, ' '), true
		}
		i += size
	}
	if !gap {
		words = append(words, ' ')
	}
	return string(words)
}
