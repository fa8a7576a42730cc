package reliable

import (
	"context"
	"strings"

	"ambit/internal/model"
	"ambit/internal/model/textcall"
)

// recovering takes the calls that a model wrote as text out of its answer.
type recovering struct{ next model.Client }

func (r recovering) Stream(ctx context.Context, req model.Request, on func(model.Delta)) (model.Reply, error) {
	filter := textcall.StreamFilter{Tools: req.Tools}
	shown := 0
	var blanks strings.Builder // held until words follow, so that a reply of calls alone shows nothing
	show := func(text string) {
		blanks.WriteString(text)
		if text != "" && (shown > 0 || strings.TrimSpace(text) != "") {
			shown += blanks.Len()
			on(model.Delta{Text: blanks.String()})
			blanks.Reset()
		}
	}
	reply, err := r.next.Stream(ctx, req, func(d model.Delta) {
		if d.WasReasoning {
			filter, shown = textcall.StreamFilter{Tools: req.Tools}, 0
			blanks.Reset()
		}
		if d.Text == "" {
			on(d)
		} else {
			show(filter.Add(d.Text))
		}
	})
	reading := textcall.Read(reply.Text, req)
	switch {
	case err != nil:
	case len(reply.Calls) > 0: // The server has parsed the calls, so any in the text are left over.
		if reading.Lost != nil {
			reading.Text = reply.Text
		}
	case reply.Finish == model.Length && len(reading.Calls) > 0:
		reply.Lost = &model.LostCall{
			Text: reply.Text[len(reading.Text):], Why: "the reply was cut off at its length limit",
		}
	default:
		reply.Calls, reply.Lost = reading.Calls, reading.Lost
	}
	reply.Text = reading.Text
	if strings.TrimSpace(reply.Text) == "" {
		reply.Text = ""
	}
	if shown < len(reply.Text) {
		on(model.Delta{Text: reply.Text[shown:]})
	}
	return reply, err
}
