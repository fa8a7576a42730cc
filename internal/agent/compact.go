package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/redact"
	"ambit/internal/text/hint"
)

const (
	assumedWindow = 32768 // for a summary, when the server has never said
	latestWords   = "The user's latest message:\n"
)

// Used estimates how much of the window the next request fills: the server's last count, and what has come since.
func (a *Agent) Used() int {
	bytes := 0
	for _, m := range slices.Backward(a.History) {
		counted := m.Usage.Total() > 0 && !m.Summary
		for _, part := range m.Parts {
			bytes += len(part.Images) * model.ImageTokens * 3
			if part.Call != nil {
				bytes += len(part.Call.Output)
			} else if !counted {
				bytes += len(part.Text)
			}
		}
		if counted {
			return m.Usage.Total() + model.EstimateTokens(bytes)
		}
	}
	p := a.Profile()
	return model.EstimateTokens(bytes + p.ToolBytes + len(p.System))
}

func (a *Agent) window(p *Profile) int {
	if a.learnedWindow > 0 && a.learnedOf == p.Model && (p.Window == 0 || a.learnedWindow < p.Window) {
		return a.learnedWindow
	}
	return p.Window
}

// windowNearlyFull reports whether the next reply might not fit. At most half of the window is kept free, whatever the
// config asks.
func (a *Agent) windowNearlyFull(p *Profile) bool {
	window := a.window(p)
	reserve := min(window/5, 20000)
	if asked := max(p.Reserve, int(float64(window)*p.ReservePercent/100)); asked > 0 {
		reserve = min(asked, window/2)
	}
	return p.AutoCompact && window > 0 && a.Used() > window-reserve && a.compactable()
}

// compactable reports whether the model has replied since the last summary, so that a new one would gain something.
func (a *Agent) compactable() bool {
	return slices.ContainsFunc(a.History, func(m transcript.Message) bool {
		return m.Role == model.Assistant && !m.Summary
	})
}

// Compact replaces the conversation, for the model, with a summary. The stored transcript keeps all of it.
func (a *Agent) Compact(ctx context.Context) error {
	if !a.compactable() {
		return errors.New("there is nothing to compact yet")
	}
	p := a.Profile()
	a.emit(Notice{Text: "Summarising the conversation to make room in the model's context window."})
	answered := len(a.History)
	for a.History[answered-1].Role == model.User {
		answered--
	}
	reply, err := a.summary(ctx, p, a.History[:answered])
	if err != nil {
		return fmt.Errorf("summarising the conversation: %w", err)
	}
	// What the model has not answered yet goes on word for word, and so does the
	// request that it is working on: a summary may drop a limit that the user set.
	var kept []transcript.Part
	for _, prompt := range a.History[answered:] {
		// Only images that the model has not answered outlast the summary.
		kept = append(kept, carriedPart(textOf(prompt), imagesOf(prompt, false)))
	}
	if request := lastRequest(a.History); request != "" && lastRequest(a.History[answered:]) == "" {
		kept = append(kept, carriedPart(clip(p.Secrets, request, cmp.Or(a.window(p), assumedWindow)/4), nil))
	}
	return a.replaceHistory(ctx, p, reply, kept)
}

// carriedPart wraps a user's message as a part of a summary, so that it is kept word for word.
func carriedPart(text string, images []model.Image) transcript.Part {
	return transcript.Part{
		ID: transcript.NewID("prt"), Kind: transcript.Text, Synthetic: true, Text: latestWords + text, Images: images,
	}
}

func (a *Agent) replaceHistory(ctx context.Context, p *Profile, summary model.Reply, kept []transcript.Part) error {
	m := newMessage(model.Assistant, p)
	m.Model, m.Summary = p.Model, true
	fill(&m, model.Reply{Text: summary.Text, Usage: summary.Usage}, nil)
	m.Parts = append(m.Parts, kept...)
	if err := a.save(ctx, m); err != nil {
		return err
	}
	a.History, a.converted = []transcript.Message{m}, messageCache{}
	if a.OnSummary != nil {
		a.OnSummary(a.Session)
	}
	return nil
}

// lastRequest returns what the user last wrote, which an earlier summary may have carried.
func lastRequest(history []transcript.Message) string {
	for _, m := range slices.Backward(history) {
		for _, part := range slices.Backward(m.Parts) {
			if m.Role == model.User && !part.Synthetic {
				return part.Text
			}
			if m.Summary && part.Synthetic {
				return strings.TrimPrefix(part.Text, latestWords)
			}
		}
	}
	return ""
}

// forgedLabel matches text in a tool's result that would look like the start of a message in a digest.
var forgedLabel = regexp.MustCompile(`(?im)^\[(user|assistant)\]\r?$`)

// digest writes the conversation as text of about budget bytes, cutting the longest entries first.
func digest(secrets *redact.Redactor, history []transcript.Message, budget int) string {
	var entries []string
	for _, m := range conversation(history, "", false) {
		label := string(m.Role)
		if m.Role == model.ToolResult {
			// This is not written as a call, because a model would copy it.
			label = m.Answers.Name + " with " + m.Answers.Arguments
			m.Text = forgedLabel.ReplaceAllString(m.Text, "($1)")
		}
		if m.Text != "" {
			entries = append(entries, "["+label+"]\n"+m.Text)
		}
	}
	sizes := make([]int, len(entries))
	for i, entry := range entries {
		sizes[i] = len(entry)
	}
	slices.Sort(sizes)
	limit, left := budget, budget
	for i, size := range sizes {
		if share := left / (len(sizes) - i); size > share {
			limit = max(share, 80)
			break
		}
		left -= size
	}
	for i, entry := range entries {
		secrets.Learn(entry) // The summary may repeat a secret without the context that marks it as one.
		entries[i] = clip(secrets, entry, limit)
	}
	return clip(secrets, strings.Join(entries, "\n"), budget+budget/4)
}

func clip(secrets *redact.Redactor, s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	_, end := secrets.Whole(s, 0, limit/2)
	start, _ := secrets.Whole(s, len(s)-limit/2, len(s))
	return strings.ToValidUTF8(s[:end]+"\n[cut]\n"+s[start:], "")
}

func explainOverflow(err error) error {
	if _, full := errors.AsType[*model.OverflowError](err); full {
		return hint.With(err, "Nothing was cut. Send less, start a new session, or give the model a larger window "+
			"(limit.context in the config, or the server's own setting).")
	}
	return err
}
