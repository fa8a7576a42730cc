package redact

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"ambit/internal/model"
	"ambit/internal/text"
)

// A Client redacts all that a request holds before Next sees it. A step costs only its new text.
// An earlier message changes only if it holds a newly found value, so the server's prefix cache still works.
type Client struct {
	Redactor *Redactor
	Next     model.Client
	// Counted, if set, puts the number of secrets replaced in a request into its context.
	Counted func(ctx context.Context, n int) context.Context

	mu      sync.Mutex
	given   []model.Message     // in the last request
	sent    []model.Message     // the same, redacted
	counts  []int               // of the secrets up to and in each
	cache   map[source]*passage // of the conversation
	retired map[source]*passage // of the one before, while a request is read
	learned int                 // how many values the cache takes into account
}

type source struct {
	text string
	json bool
}

// A passage is one text of a request, in the pieces that are redacted apart.
type passage struct {
	pieces []piece
	done   bool
	out    string
	count  int
}

type piece struct {
	start, end int // in the source
	text       string
	detected   []span
}

// Stream implements model.Client.
func (c *Client) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	req, n := c.redact(req)
	if c.Counted != nil {
		ctx = c.Counted(ctx, n)
	}
	return c.Next.Stream(ctx, req, on)
}

func (c *Client) redact(req model.Request) (model.Request, int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := model.SharedStart(c.given, req.Messages)
	c.forgetFrom(kept)
	c.given = append(c.given, req.Messages[kept:]...)

	// Everything is read before anything is replaced, because a later message may reveal a secret in an earlier one.
	req.Tools = slices.Clone(req.Tools)
	read := func(text *string, isJSON bool) { c.passage(source{*text, isJSON}) }
	eachHeading(&req, read)
	for i := kept; i < len(c.given); i++ {
		eachText(&c.given[i], read)
	}
	c.retired = nil
	if c.applyLearned() {
		kept, c.sent, c.counts = 0, nil, nil
	}

	total := 0
	replace := func(text *string, isJSON bool) {
		key := source{*text, isJSON}
		p := c.passage(key)
		if !p.done {
			c.Redactor.finish(key, p)
		}
		*text, total = p.out, total+p.count
	}
	if kept > 0 {
		total = c.counts[kept-1]
	}
	for _, original := range c.given[kept:] {
		m := original
		m.Calls, m.Thoughts = slices.Clone(m.Calls), slices.Clone(m.Thoughts)
		eachText(&m, replace)
		if !slices.Equal(m.Thoughts, original.Thoughts) || m.Reasoning != original.Reasoning {
			m.Thoughts = nil // A signature is valid only for the original text, and may contain that text.
		}
		m.Answers.Arguments = argumentsOf(c.sent, m.Answers.ID)
		c.sent, c.counts = append(c.sent, m), append(c.counts, total)
	}
	req.Messages = slices.Clip(c.sent)
	eachHeading(&req, replace)
	if req.System != "" {
		req.System += "\n\n"
	}
	req.System += Note
	return req, total
}

// forgetFrom drops all but the first n messages of the last request. Their passages may serve once more.
func (c *Client) forgetFrom(n int) {
	if c.cache != nil && n == len(c.given) {
		return
	}
	// A request that is still being sent may hold the old messages.
	c.given, c.sent, c.counts = slices.Clone(c.given[:n]), slices.Clone(c.sent[:n]), c.counts[:n]
	c.retired, c.cache = c.cache, map[source]*passage{}
	for i := range c.given {
		eachText(&c.given[i], func(text *string, isJSON bool) { c.passage(source{*text, isJSON}) })
	}
}

func (c *Client) passage(key source) *passage {
	p := c.cache[key]
	if p == nil {
		if p = c.retired[key]; p == nil {
			p = c.Redactor.read(key)
		}
		c.cache[key] = p
	}
	return p
}

// applyLearned marks the passages that values learnt since the last request could change, and reports whether there are
// any.
func (c *Client) applyLearned() (outdated bool) {
	newValues := c.Redactor.memory().since(c.learned)
	c.learned += len(newValues)
	if len(newValues) == 0 {
		return false
	}
	for _, p := range c.cache {
		if p.done && p.mayHold(newValues) {
			p.done, outdated = false, true
		}
	}
	return outdated
}

// argumentsOf returns those of the latest call with that id.
func argumentsOf(messages []model.Message, id string) string {
	for i := len(messages) - 1; i >= 0 && id != ""; i-- {
		for _, call := range messages[i].Calls {
			if call.ID == id {
				return call.Arguments
			}
		}
	}
	return ""
}

// mayHold reports whether values could change p. With many values it says yes, because redacting again is quicker than
// checking each.
func (p *passage) mayHold(values []string) bool {
	return len(values) > 16 || slices.ContainsFunc(values, func(value string) bool {
		return slices.ContainsFunc(p.pieces, func(part piece) bool { return strings.Contains(part.text, value) })
	})
}

func eachHeading(req *model.Request, visit func(text *string, isJSON bool)) {
	visit(&req.System, false)
	for i := range req.Tools {
		visit(&req.Tools[i].Description, false)
	}
}

func eachText(m *model.Message, visit func(text *string, isJSON bool)) {
	visit(&m.Text, false)
	visit(&m.Reasoning, false)
	for i := range m.Thoughts {
		visit(&m.Thoughts[i].Text, false)
	}
	for i := range m.Calls {
		visit(&m.Calls[i].Arguments, true)
	}
}

// JSON is Text for a JSON document, which stays one: each string in it is redacted as the text that it stands for.
func (r *Redactor) JSON(document string) (string, int) {
	key := source{document, true}
	p := r.read(key)
	r.finish(key, p)
	return p.out, p.count
}

// LearnJSON is Learn for a JSON document.
func (r *Redactor) LearnJSON(document string) { r.read(source{document, true}) }

func (r *Redactor) read(src source) *passage {
	s := src.text
	if !src.json || !json.Valid([]byte(s)) {
		return &passage{pieces: []piece{{start: -1, text: s, detected: r.detect(s).spans}}}
	}
	p, name := &passage{}, ""
	for i := 0; i < len(s); i++ {
		if s[i] != '"' {
			continue
		}
		next := piece{start: i}
		for i++; s[i] != '"'; i++ {
			if s[i] == '\\' {
				i++
			}
		}
		next.end = i + 1
		_ = json.Unmarshal([]byte(s[next.start:next.end]), &next.text) // the document is valid
		next.detected = r.detect(next.text).spans
		// A member's name may mark its value.
		if name != "" && len(next.text) < 4096 && !strings.ContainsAny(next.text, "\"\n") {
			head := `"` + name + `": "`
			for _, found := range r.detect(head + next.text + `"`).spans {
				if found.start == len(head) && found.end == len(head)+len(next.text) {
					next.detected = append(next.detected, span{end: len(next.text), kind: found.kind})
				}
			}
		}
		if name = ""; at(s, forward(s, next.end, func(c byte) bool { return !isVisible(c) })) == ':' {
			name = next.text
		}
		p.pieces = append(p.pieces, next)
	}
	return p
}

func (r *Redactor) finish(src source, p *passage) {
	var b strings.Builder
	copied := 0
	p.done, p.count = true, 0
	for _, part := range p.pieces {
		out, n := r.render(part.text, r.complete(part.text, part.detected), 0, len(part.text))
		if p.count += n; part.start < 0 {
			p.out = out
			return
		}
		if out != part.text {
			b.WriteString(src.text[copied:part.start])
			b.WriteString(quote(out))
			copied = part.end
		}
	}
	p.out = b.String() + src.text[copied:]
}

func quote(s string) string {
	return text.JSONString(s)
}
