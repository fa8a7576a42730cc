package provider_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"ambit/internal/egress"
	"ambit/internal/model/provider"
)

func TestAPullNeedsItsRegistryInsideThePerimeter(t *testing.T) {
	var pulls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		pulls.Add(1)
		_, _ = io.WriteString(w, `{"status": "success"}`+"\n")
	}))
	defer server.Close()
	cfg, getenv := load(t, `{"perimeter": ["local", "mirror.test"]}`, map[string]string{"OLLAMA_HOST": server.URL})
	c := provider.New(cfg, nil, egress.New(egress.Options{Perimeter: cfg.Perimeter}), getenv)
	for _, name := range []string{"qwen3:8b", "mirror.test/qwen3", "other.test/team/qwen3"} {
		if _, err := c.Pull(t.Context(), name, nil); !errors.As(err, new(*provider.ConfigError)) || pulls.Load() != 0 {
			t.Errorf("%s: %v, after %d requests", name, err, pulls.Load())
		}
	}
	if _, err := c.Pull(t.Context(), "mirror.test/team/qwen3", nil); err != nil {
		t.Error(err)
	}
}
