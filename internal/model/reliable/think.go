package reliable

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
)

const thinkOpen, thinkClose = "<think>", "</think>"

// A block is markup at the start of an answer. With an end, it holds reasoning; without, it is only a heading.
type block struct{ open, end string }

func headings() []block {
	return []block{{open: "<|channel|>final<|message|>"}, {open: "<|start|>assistant<|channel|>final<|message|>"}}
}

func blocks() []block {
	return append(headings(), block{thinkOpen, thinkClose},
		block{"<|channel|>analysis<|message|>", "<|end|>"}, block{"<|channel>thought", "<channel|>"})
}

func trimLeft(s string) string { return strings.TrimLeftFunc(s, unicode.IsSpace) }

// thinking turns reasoning at the start of an answer's text into reasoning.
//
// Some chat templates put <think> into the prompt, so that only a lone </think> shows what came before it to be
// reasoning. The first time, that text has been streamed already. From then on it is held until the tag comes.
type thinking struct {
	next        model.Client
	expectsLone atomic.Bool
}

func (t *thinking) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	s := splitter{on: on, tools: req.Tools, blocks: blocks(), holding: t.expectsLone.Load()}
	reply, err := t.next.Stream(ctx, req, func(d model.Delta) {
		if d.Text == "" {
			on(d)
		} else {
			s.add(d.Text)
		}
	})
	s.finish()
	if err == nil {
		t.expectsLone.Store(s.sawLone)
	}
	reply.Text, reply.Reasoning = s.text.String(), reply.Reasoning+s.thought.String()
	return reply, err
}

type splitState uint8

const (
	atStart splitState = iota
	inThought
	maybeThought // in text that a lone </think> may yet end
	inText
)

type splitter struct {
	on     func(model.Delta)
	tools  []model.Tool
	state  splitState
	blocks []block // those that may come next
	end    string  // of the block that it is in
	tail   string  // what may be the first part of a tag
	blanks strings.Builder

	afterBlock, sawLone, holding bool
	quotes                       textcall.Quotes
	text, thought                strings.Builder
	shown                        int // bytes of text
}

func (s *splitter) add(text string) {
	text, s.tail = s.tail+text, ""
	switch s.state {
	case atStart:
		s.begin(text)
	case inThought:
		thought, rest, closed := s.cut(text, s.end)
		s.think(thought)
		if closed {
			s.leaveBlock(headings(), rest)
		}
	case maybeThought:
		s.watch(text)
	case inText:
		s.say(text)
	}
}

// begin holds text back until it is clear whether, blanks aside, it starts with a block.
func (s *splitter) begin(text string) {
	start := trimLeft(text)
	if !s.afterBlock {
		s.blanks.WriteString(text[:len(text)-len(start)])
	}
	for _, b := range s.blocks {
		rest, opened := strings.CutPrefix(start, b.open)
		switch {
		case opened && b.end == "":
			s.leaveBlock(nil, rest)
			return
		case opened:
			s.state, s.end = inThought, b.end
			s.add(rest)
			return
		}
	}
	if start == "" || slices.ContainsFunc(s.blocks, func(b block) bool { return strings.HasPrefix(b.open, start) }) {
		s.tail = start
		return
	}
	s.state = maybeThought
	if s.afterBlock {
		s.state = inText
	}
	s.add(s.blanks.String() + start)
}

func (s *splitter) leaveBlock(next []block, rest string) {
	s.state, s.blocks, s.afterBlock = atStart, next, true
	s.blanks.Reset()
	s.add(rest)
}

// cut is strings.Cut, but keeps what may be the first part of the tag for the next piece.
func (s *splitter) cut(text, tag string) (before, after string, found bool) {
	before, after, found = strings.Cut(text, tag)
	if i := strings.LastIndexByte(before, '<'); !found && i >= 0 && strings.HasPrefix(tag, before[i:]) {
		before, s.tail = before[:i], before[i:]
	}
	return before, after, found
}

// watch passes text on, and looks in it for a lone </think>.
func (s *splitter) watch(text string) {
	for {
		before, after, found := s.cut(text, thinkClose)
		s.quotes.Add(before)
		s.say(before)
		if !found {
			return
		}
		if !s.quotes.Inside() && !mentions(s.text.String()) {
			s.endLoneThought(after)
			return
		}
		s.quotes.Add(thinkClose)
		s.say(thinkClose)
		text = after
	}
}

// mentions reports whether a tag after this text is a word in a sentence, or in quotation marks.
func mentions(before string) bool {
	words := strings.TrimRight(before, " ")
	if words == "" {
		return false
	}
	last := words[len(words)-1:]
	if words != before {
		return !strings.ContainsAny(last, "\n.!?")
	}
	return strings.HasSuffix(words, ` "`) || strings.HasSuffix(words, " '") || last == "("
}

// endLoneThought treats the text so far as reasoning, unless the </think> after it has an opening tag or is inside a
// call.
func (s *splitter) endLoneThought(rest string) {
	before := s.text.String()
	inCall := slices.ContainsFunc(textcall.Find(before, s.tools), func(c textcall.Span) bool {
		return c.Broken && !c.Quoted
	})
	if inCall || strings.Contains(before, thinkOpen) {
		s.state = inText
		s.say(thinkClose + rest)
		return
	}
	if s.shown > 0 {
		s.on(model.Delta{WasReasoning: true})
	}
	s.text.Reset()
	s.shown, s.sawLone = 0, true
	s.think(before)
	s.leaveBlock(headings(), rest)
}

func (s *splitter) finish() {
	switch s.state {
	case inThought:
		s.think(s.tail)
	case atStart:
		s.say(s.blanks.String() + s.tail)
	default:
		s.state = inText
		s.say(s.tail)
	}
}

func (s *splitter) think(text string) {
	if s.thought.Len() == 0 {
		text = trimLeft(text)
	}
	if text != "" {
		s.thought.WriteString(text)
		s.on(model.Delta{Reasoning: text})
	}
}

func (s *splitter) say(text string) {
	s.text.WriteString(text)
	if s.shown < s.text.Len() && (s.state != maybeThought || !s.holding) {
		s.on(model.Delta{Text: s.text.String()[s.shown:]})
		s.shown = s.text.Len()
	}
}
