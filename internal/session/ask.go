package session

import (
	"cmp"
	"context"

	"ambit/internal/session/question"
)

// An openQuestion is a question with a goroutine that waits for its answer.
type openQuestion struct {
	question.Question
	ctx    context.Context
	answer chan question.Answer
}

// ask is the session's question.Asker. The question stays open until it is answered, or ctx ends.
func (s *Local) ask(ctx context.Context, q question.Question) (question.Answer, error) {
	if err := ctx.Err(); err != nil {
		return question.Answer{}, err
	}
	open := &openQuestion{Question: q.Spelt(), ctx: ctx, answer: make(chan question.Answer, 1)}
	s.do(func() {
		s.lastQuestion++
		open.ID = s.lastQuestion
		s.questions[open.ID] = open
		s.emit(Event{Asked: &open.Question})
	})
	select {
	case a := <-open.answer:
		return a, cmp.Or(ctx.Err(), a.Err())
	case <-ctx.Done():
	case <-s.life.Done():
	}
	s.do(func() { s.closeQuestion(Closed{ID: open.ID}) })
	return question.Answer{}, cmp.Or(ctx.Err(), question.ErrNoAnswer)
}

// Answer implements Session.
func (s *Local) Answer(by Actor, id question.ID, a question.Answer) error {
	return s.request(func() error {
		open := s.questions[id]
		if open == nil || open.ctx.Err() != nil {
			return late("that question has already been answered, or withdrawn")
		}
		if err := open.Check(a); err != nil {
			return &Error{Kind: Usage, Text: err.Error(), Hint: "The question is still open."}
		}
		a.By = s.signatureOf(by)
		public := a
		if open.Secret {
			public.Text = ""
		}
		s.closeQuestion(Closed{ID: id, Answer: &public, By: by})
		open.answer <- a
		return nil
	})
}

func (s *Local) closeQuestion(closed Closed) {
	if s.questions[closed.ID] != nil {
		delete(s.questions, closed.ID)
		s.emit(Event{Closed: &closed})
	}
}

// askAuthor puts a command's own question, which is for the medium that the command came from.
func (t *turn) askAuthor(ctx context.Context, q question.Question) (question.Answer, error) {
	q.ForTerminal = t.By.Via == Terminal
	return t.ask(ctx, q)
}

// choices are a command's menu.
type choices struct {
	Title    string
	Items    []Item
	Selected int
	Careful  bool
}

// choose returns the index of the item picked, or errBackedOut.
func (t *turn) choose(ctx context.Context, menu choices) (int, error) {
	q := question.Question{Kind: question.Menu, Title: menu.Title, Selected: menu.Selected, Careful: menu.Careful}
	for _, item := range menu.Items {
		q.Options = append(q.Options, question.Option{Label: item.Label, Detail: item.Detail})
	}
	a, err := t.askAuthor(ctx, q)
	if err != nil || len(a.Picked) == 0 {
		return 0, cmp.Or(err, errBackedOut)
	}
	return a.Picked[0], nil
}

// A field asks for a line of text.
type field struct {
	Title, Example string
	Secret         bool
}

// fill returns the text, or errBackedOut.
func (t *turn) fill(ctx context.Context, f field) (string, error) {
	q := question.Question{Kind: question.Field, Title: f.Title, Example: f.Example, Secret: f.Secret}
	a, err := t.askAuthor(ctx, q)
	if err == nil && a.Declined {
		err = errBackedOut
	}
	return a.Text, err
}
