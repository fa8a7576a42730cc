package redact

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/model"
)

func TestAClientThatRemembersSendsWhatAFreshOneWould(t *testing.T) {
	texts := []string{
		"plain", "it is Zq8vLm2xTr9w", "DB_PASSWORD=Zq8vLm2xTr9w", "or Kp4nWs7yBd3h", "API_TOKEN=Kp4nWs7yBd3h",
	}
	message := rapid.Custom(func(t *rapid.T) model.Message {
		return model.Message{Role: model.User, Text: rapid.SampledFrom(texts).Draw(t, "text")}
	})
	rapid.Check(t, func(r *rapid.T) {
		kept := &Client{Redactor: must(t, Options{})}
		var req model.Request
		for range 8 {
			length := max(0, len(req.Messages)-max(0, rapid.IntRange(-3, 3).Draw(r, "dropped")))
			req.Messages = slices.Concat(req.Messages[:length], rapid.SliceOfN(message, 1, 3).Draw(r, "added"))
			got, count := kept.redact(req)
			want, wantCount := (&Client{Redactor: kept.Redactor}).redact(req)
			if !reflect.DeepEqual(got, want) || count != wantCount {
				r.Fatalf("got %v with %d secrets, want %v with %d", got, count, want, wantCount)
			}
		}
	})
}
