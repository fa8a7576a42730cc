package discord

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Shown is all that a reader sees of a message, wherever in it Discord keeps that.
type Shown struct {
	Lines []string
	Files []Attachment
}

// Shown lists m's text and files, with those of its embeds, components and poll, and of what it forwards.
func (m Message) Shown() Shown {
	var s Shown
	s.message(m)
	return s
}

func (s *Shown) message(m Message) {
	s.text(m.Content)
	s.Files = append(s.Files, m.Attachments...)
	for _, e := range m.Embeds {
		s.text(e.Author.Name, e.Title, e.URL, e.Description)
		for _, field := range e.Fields {
			s.text(field.Name + ": " + field.Value)
		}
		s.media(e.Image)
		s.text(e.Footer.Text)
	}
	for _, c := range m.Components {
		s.component(c)
	}
	s.text(m.Poll.Question.Text)
	for _, answer := range m.Poll.Answers {
		s.text("- " + answer.Media.Text)
	}
	for _, sticker := range m.Stickers {
		s.text("[sticker: " + sticker.Name + "]")
	}
	for _, forwarded := range m.Snapshots {
		s.message(forwarded.Message)
	}
}

func (s *Shown) component(c Component) {
	s.text(c.Content, c.Description)
	if label := strings.TrimSpace(cmp.Or(c.Label, c.Placeholder) + " " + c.URL); label != "" {
		s.text("[" + label + "]")
	}
	s.media(c.Media)
	s.media(c.File)
	for _, inner := range slices.Concat(c.Components, c.Items) {
		s.component(inner)
	}
	if c.Accessory != nil {
		s.component(*c.Accessory)
	}
}

func (s *Shown) text(texts ...string) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			s.Lines = append(s.Lines, text)
		}
	}
}

// media takes an upload as a file, since one that an embed or a component shows may be missing from the attachments.
func (s *Shown) media(m Media) {
	u, err := url.Parse(m.URL)
	if err != nil || !strings.HasPrefix(u.Path, "/attachments/") {
		s.text(m.URL)
		return
	}
	listed := func(a Attachment) bool { return strings.Contains(a.URL, u.EscapedPath()) }
	if !slices.ContainsFunc(s.Files, listed) {
		s.Files = append(s.Files, Attachment{Filename: path.Base(u.Path), URL: m.URL})
	}
}
