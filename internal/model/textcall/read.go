package textcall

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"ambit/internal/model"
	"ambit/internal/model/wire"
)

// A Reading is what the text of a reply means.
type Reading struct {
	Text  string       // for the person
	Calls []model.Call // plainly meant to run
	Lost  *model.LostCall
}

// Read decides whether the text of a reply to req holds calls to run, an attempt at one, or only words.
func Read(text string, req model.Request) Reading {
	all := Find(text, req.Tools)
	spans := slices.DeleteFunc(slices.Clone(all), func(s Span) bool { return s.Quoted && !s.Unread })
	if len(spans) == 0 {
		return readQuoted(text, all, req)
	}
	var calls []model.Call
	var after strings.Builder // the text between and after the spans
	broken := false
	for i, span := range spans {
		next := len(text)
		if i+1 < len(spans) {
			next = spans[i+1].Start
		}
		after.WriteString(text[span.End:next])
		calls, broken = append(calls, span.Calls...), broken || span.Broken
	}
	lead := text[:spans[0].Start]
	lose := func(why string) Reading {
		return Reading{Text: lead, Lost: &model.LostCall{Text: text[len(lead):], Why: why}}
	}
	unknown := slices.ContainsFunc(calls, func(c model.Call) bool {
		_, known := offered(c.Name, req.Tools)
		return !known
	})
	switch {
	case len(calls) > wire.MaxCalls:
		return lose(fmt.Sprintf("a reply may hold at most %d calls", wire.MaxCalls))
	case repeats(calls, req):
		// A call that ends the reply after a whole sentence was meant to run, even if it is a copy.
		introduced := !endsSentence(lead) || strings.HasSuffix(strings.TrimSpace(lead), ":")
		if (introduced || strings.TrimSpace(after.String()) != "") && copied(text, spans[len(spans)-1], req) {
			return Reading{Text: text}
		}
		reading := lose("it repeats text from the conversation")
		reading.Lost.Repeated = true
		return reading
	case broken:
		return lose("it is incomplete, or its arguments are not valid JSON")
	case len(calls) == 0:
		return Reading{Text: lead + after.String()}
	case unknown:
		return lose("there is no tool of that name") // The reason goes into a user's turn, so it quotes nothing.
	case strings.Trim(after.String(), " \t\r\n,;") != "":
		return lose("other text follows it")
	case !endsSentence(lead):
		return lose("it is in the middle of a sentence")
	}
	return Reading{Text: lead, Calls: calls}
}

// readQuoted takes a fenced call that ends the reply for an attempt. Amid prose, it is only a quotation.
func readQuoted(text string, spans []Span, req model.Request) Reading {
	if len(spans) == 0 {
		return Reading{Text: text}
	}
	last := spans[len(spans)-1]
	ending := strings.TrimSpace(text[last.End:])
	fenced := len(ending) >= fenceMarks && strings.Trim(ending, "`~") == ""
	lead := text[:spans[0].Start]
	_, inFence, _ := strings.Cut(strings.TrimSpace(lead), "\n")
	alone := inFence == "" && begins(strings.TrimSpace(lead), fence, "~~~") == yes
	if alone && last.Broken {
		fenced = strings.HasSuffix(ending, fence)
	}
	if !fenced || len(last.Calls) == 0 && !last.Broken || !last.Broken && copied(text, last, req) {
		return Reading{Text: text}
	}
	lost := &model.LostCall{Why: "it is in a code fence"}
	lost.Repeated = repeats(last.Calls[:min(len(last.Calls), wire.MaxCalls)], req)
	if alone {
		lost.Text, text = text, ""
	}
	return Reading{Text: text, Lost: lost}
}

// endsSentence reports whether a call after this text stands by itself. In a sentence it may be a quotation.
func endsSentence(lead string) bool {
	words := strings.TrimRight(lead, " \t")
	last, _ := utf8.DecodeLastRuneInString(words)
	return words == "" || strings.ContainsRune("\n.!?。！？：", last) || last == ':' && words == lead
}
