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

// failedWithLittleOutput reports a call that failed with little to show. A small model tends to make up an answer after
// one.
func failedWithLittleOutput(c transcript.Call) bool {
	failed := c.Status == transcript.Failed || c.Display.Exit != nil && *c.Display.Exit != 0
	return failed && len(c.Output) < shortResult
}

// userRequest returns the user's request for repeating to a small model, which soon forgets it.
func (a *Agent) userRequest() string { return clip(a.Profile().Secrets, lastRequest(a.History), 1000) }

// finalAnswerRequest asks a small model for its answer. The calls are written as prose, or it would only copy the last
// one.
func (a *Agent) finalAnswerRequest(p *Profile) model.Request {
	text := digest(p.Secrets, a.History, a.window(p)) + answerNow + a.userRequest()
	return model.Request{
		System: reportOnly, Messages: []model.Message{{Role: model.User, Text: text}},
		Temperature: p.Temperature, TopP: p.TopP,
	}
}
