package agent

import (
	"ambit/internal/agent/transcript"
	"ambit/internal/model"
)

const (
	tryAnother = "That did not work. If you cannot answer yet, try a different command. The request was: "
	reportOnly = "You are ambit, an agent that helps an operator on a live server. " +
		"The work below is over, and you report on it."
	answerNow = "\n\nAnswer in plain words, from the results above. If they do not show the answer, say so. " +
		"The request was: "
	shortResult = 300 // bytes
)

// fruitless reports a call that failed with little to show. A small model tends to make up an answer after one.
func fruitless(c transcript.Call) bool {
	failed := c.Status == transcript.Failed || c.Display.Exit != nil && *c.Display.Exit != 0
	return failed && len(c.Output) < shortResult
}

// restated is the user's request, of which a small model soon loses sight.
func (a *Agent) restated() string { return clip(a.Profile().Secrets, lastRequest(a.History), 1000) }

// lastWord asks a small model for its answer. The calls are retold as prose, or it would only copy the last one.
func (a *Agent) lastWord(p *Profile) model.Request {
	text := digest(p.Secrets, a.History, a.window(p)) + answerNow + a.restated()
	return model.Request{
		System: reportOnly, Messages: []model.Message{{Role: model.User, Text: text}},
		Temperature: p.Temperature, TopP: p.TopP,
	}
}
