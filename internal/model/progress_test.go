package model_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"ambit/internal/model"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// ticking sends part every minute for longer than the timeout, and then an answer.
func ticking(a adapter, part string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for range 2 * wire.DefaultIdle / time.Minute {
			flush(w, part)
			select {
			case <-time.After(time.Minute):
			case <-r.Context().Done():
				return
			}
		}
		flush(w, a.text("late")+a.stop())
	}
}

func TestKeepAlivesAreNoProgress(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		signs := []string{"\n", "{}\n"}
		if a.name != "ollama" {
			signs = []string{
				"\n", ": keep-alive\n\n", "event: ping\n" + event(`{"type":"ping"}`), event(`{"type":"keepalive"}`),
				event(`{"type":"response.in_progress"}`), delta(`{"content":""}`),
			}
			serve(t, a, ticking(a, wire.ProgressComment+"\n\n")).ask(t).expect(t, "late", "")
		}
		for _, sign := range signs {
			o := serve(t, a, ticking(a, sign)).ask(t)
			if o.err == nil || !strings.Contains(o.err.Error(), "sent nothing for 10m") {
				t.Errorf("%q: got %q, error %v", sign, o.Text, o.err)
			}
		}
	})
}

func TestOnlyAPromptsLengthIsAnOverflow(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		for _, words := range []string{
			"invalid params, context window exceeds limit (2013)", "Prompt exceeds max length",
		} {
			o := serve(t, a, refuse(400, `{"error":{"message":"`+words+`"}}`)).ask(t)
			if overflow, ok := errors.AsType[*model.OverflowError](o.err); !ok || overflow.Window == 2013 {
				t.Errorf("%s: %v", words, o.err)
			}
		}
		for body, next := range map[string]string{
			"": "proxy", "<html><h1>413 Request Entity Too Large</h1>nginx</html>": "proxy",
			`{"error":{"message":"Request too large on tokens per minute (TPM): Limit 6000 tokens"}}`: "rate limit",
		} {
			o := serve(t, a, refuse(413, body)).ask(t)
			if _, full := errors.AsType[*model.OverflowError](o.err); full || !strings.Contains(hint.Of(o.err), next) {
				t.Errorf("%s: %v; %s", body, o.err, hint.Of(o.err))
			}
		}
	})
}

func TestReasoningIsHeldOnceAModelHasShownALoneTag(t *testing.T) {
	conform(t, func(t *testing.T, a adapter) {
		lone := stream(a.text("Hm."), a.text("</think>Full."), a.stop())
		r := serve(t, a, lone, lone, stream(a.text("No tag."), a.stop()))
		r.ask(t).expect(t, "Full.", "Hm.")
		shown := ""
		_, err := r.client.Stream(t.Context(), question(), func(d model.Delta) { shown += d.Text })
		if err != nil || shown != "Full." {
			t.Errorf("showed %q, error %v", shown, err)
		}
		r.ask(t).expect(t, "No tag.", "")
	})
}
