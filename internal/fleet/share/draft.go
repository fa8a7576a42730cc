package share

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dustin/go-humanize"

	"ambit/internal/agent/transcript"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/export"
	"ambit/internal/record/page"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

// A Draft is a session as it will be shared. What is sent is what was shown, whatever the session has become since.
type Draft struct {
	Session    string
	Title      string // redacted
	Messages   int    // its subagents' too
	Bytes      int    // as sent
	Redactions int

	doc     page.Doc
	secrets *redact.Redactor
	plain   []byte
}

// NewDraft redacts s.
func NewDraft(s export.Session, secrets *redact.Redactor) (*Draft, error) {
	d := &Draft{Session: s.Info.ID, secrets: secrets}
	// A secret may appear early with nothing that marks it as one. So all messages are read before any is redacted.
	for _, member := range append([]export.Session{s}, s.Subagents...) {
		d.Messages += len(member.Messages)
		for _, m := range member.Messages {
			learn(secrets, m)
		}
	}
	s.Info.Title = safeTitle(s.Info.Title, s.Messages, secrets)
	d.Title, _ = secrets.Text(s.Info.Title)
	d.doc = s.Page()
	counted := d.doc
	counted.Filter = func(text string) string {
		text, n := secrets.Text(text)
		d.Redactions += n
		return text
	}
	var plain bytes.Buffer
	if err := counted.Tree(&plain); err != nil {
		return nil, err
	}
	if d.plain, d.Bytes = plain.Bytes(), plain.Len()+overhead; d.Bytes > hubapi.MaxShare {
		return nil, hint.Withf(fmt.Errorf("the session takes %s, and a share holds at most %s",
			size(d.Bytes), size(hubapi.MaxShare)),
			"`ambit export %s -o session.html` writes it to a file, without redaction.", d.Session)
	}
	return d, nil
}

func learn(secrets *redact.Redactor, m transcript.Message) {
	secrets.Learn(m.Error)
	for _, p := range m.Parts {
		secrets.Learn(p.Text)
		if c := p.Call; c != nil {
			secrets.LearnJSON(c.Input)
			secrets.Learn(c.Title)
			secrets.Learn(c.Output)
			secrets.LearnAnswer(c.Input, c.Output)
			secrets.Learn(c.Display.Diff)
		}
	}
}

// safeTitle repairs a title that was cut from a prompt. It may end in part of a secret, which no pattern would find.
func safeTitle(title string, messages []transcript.Message, secrets *redact.Redactor) string {
	stem, cut := strings.CutSuffix(title, "…")
	if !cut {
		if stem, cut = strings.CutSuffix(title, "… (fork)"); !cut {
			return title
		}
	}
	if len(messages) > 0 {
		for _, p := range messages[0].Parts {
			if at := strings.Index(p.Text, stem); at >= 0 {
				from, to := secrets.Whole(p.Text, at, at+len(stem))
				return p.Text[from:to] + "…"
			}
		}
	}
	return stem[:strings.LastIndexByte(stem, ' ')+1] + "…"
}

// Markdown writes all that a reader of the share will see.
func (d *Draft) Markdown(to io.Writer) error {
	doc := d.doc
	doc.Filter = func(text string) string {
		text, _ = d.secrets.Text(text)
		return text
	}
	return doc.Markdown(to)
}

// Counts says how much will be sent.
func (d *Draft) Counts() string {
	return fmt.Sprintf("%s, %s, %s", english.Plural(d.Messages, "message", ""),
		size(d.Bytes), english.Plural(d.Redactions, "redaction", ""))
}

func size(n int) string {
	if n < 10_000 {
		return english.Plural(n, "byte", "")
	}
	return humanize.IBytes(uint64(n))
}
