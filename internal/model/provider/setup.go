package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/model/ollama"
	"ambit/internal/model/wire"
	"ambit/internal/text/hint"
)

// A Suggestion is a model that calls tools well, and about how large its download is.
type Suggestion struct{ Name, Size, Remark string }

// Suggestions are models of Ollama's library.
func Suggestions() []Suggestion {
	return []Suggestion{
		{"qwen3:8b", "5.2 GB", "a good start"},
		{"qwen3:4b", "2.5 GB", "for a small host with no GPU"},
		{"gpt-oss:20b", "14 GB", "stronger; needs 16 GB of memory"},
		{"qwen3-coder:30b", "19 GB", "for code; needs 24 GB of memory"},
	}
}

// OllamaRunning reports whether an Ollama on this machine answers.
func (c *Catalog) OllamaRunning(ctx context.Context) bool {
	s, err := c.server("ollama", egress.Discovery)
	if err != nil || s.offHost {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err = ollama.Installed(ctx, s.root)
	return err == nil
}

// Pull has this machine's Ollama download a model, and returns the name that Open takes.
func (c *Catalog) Pull(ctx context.Context, name string, progress func(done, total int64)) (string, error) {
	s, err := c.server("ollama", egress.Pull)
	if err != nil {
		return "", err
	}
	if err := s.permits(name); err != nil {
		return "", err
	}
	ctx = egress.WithOnward(ctx, registryOf(name))
	if err := s.admit(ctx, name+" cannot be pulled"); err != nil {
		return "", err
	}
	body, err := s.root.Post(ctx, "api/pull", struct {
		Model string `json:"model"`
	}{name})
	if err != nil {
		return "", err
	}
	defer body.Close()
	type layer struct{ done, total int64 }
	var sum layer
	layers := map[string]layer{}
	for line, err := range body.Lines() {
		if err != nil {
			return "", err
		}
		var step struct {
			Status, Digest, Error string
			Completed, Total      int64
		}
		if len(line) == 0 {
			continue
		}
		switch err := body.Unmarshal(line, &step); {
		case err != nil:
			return "", err
		case step.Error != "":
			return "", hint.With(fmt.Errorf("the pull of %s failed: %s", name, step.Error),
				"Check the name, this host's network and its free disk space.")
		case step.Status == "success":
			return s.id + "/" + name, nil
		case step.Total > 0:
			old := layers[step.Digest]
			layers[step.Digest] = layer{step.Completed, step.Total}
			sum = layer{sum.done + step.Completed - old.done, sum.total + step.Total - old.total}
			progress(sum.done, sum.total)
		}
	}
	return "", hint.With(fmt.Errorf("the pull of %s ended early", name),
		"Pull it again; Ollama keeps what it has so far.")
}

// An Endpoint is a server that a person typed in.
type Endpoint struct {
	ID, BaseURL, Key string
	OffHost          bool
}

// Endpoint reads an address as people type it, and names its provider. The name is a new one,
// so that no stored key goes to a server that it was not meant for.
func (c *Catalog) Endpoint(address string) (Endpoint, error) {
	address = strings.Trim(address, " \t\r\n\"'<>")
	bare := !strings.Contains(address, "://")
	if bare {
		address = "http://" + address
	}
	u, err := parseBase("", address)
	if err != nil || u.User != nil || u.RawQuery != "" {
		return Endpoint{}, hint.With(errors.New("that is not a server's plain address"),
			"Write it as in http://10.0.0.5:8080/v1. A key is asked for next.")
	}
	host := u.Hostname()
	e := Endpoint{OffHost: !egress.OnHost(host)}
	if bare && e.OffHost && net.ParseIP(host) == nil && cmp.Or(u.Port(), "443") == "443" {
		u.Scheme = "https"
	}
	e.BaseURL = (&url.URL{
		Scheme: u.Scheme, Host: u.Host, Path: cmp.Or(strings.TrimSuffix(u.Path, "/models"), "/v1"),
	}).String()
	name := "local"
	if e.OffHost {
		name = strings.ReplaceAll(strings.ToLower(host), ":", "-")
	}
	for n := 1; ; n++ {
		if e.ID = name; n > 1 {
			e.ID = fmt.Sprintf("%s-%d", name, n)
		}
		if _, taken := c.cfg.Providers[e.ID]; !taken && c.keys[e.ID] == "" && c.preset(e.ID).id == "" {
			return e, c.cfg.ProviderAllowed(e.ID)
		}
	}
}

// With returns a Catalog that knows e too.
func (c *Catalog) With(e Endpoint, models ...string) *Catalog {
	cfg, keys := *c.cfg, map[string]string{e.ID: e.Key}
	added := config.Provider{BaseURL: e.BaseURL, Models: map[string]config.Model{}}
	for _, name := range models {
		added.Models[name] = config.Model{}
	}
	cfg.Providers = map[string]config.Provider{e.ID: added}
	maps.Copy(cfg.Providers, c.cfg.Providers)
	maps.Copy(keys, c.keys)
	return New(&cfg, keys, c.dialer, c.getenv)
}

// NoSuchEndpoint reports whether err says that a server is there, but keeps no list of its models.
func NoSuchEndpoint(err error) bool {
	refusal, ok := errors.AsType[*wire.ServerError](err)
	return ok && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusMethodNotAllowed)
}
