package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"ambit/internal/model/wire"
)

// Windows, in tokens. Ollama's own default is 4,096 on most machines, which a few tool results fill.
const (
	defaultWindow  = 32768
	keptWindow     = 16384 // a loaded model with this much is not worth reloading
	smallestWindow = 8192  // a Modelfile's num_ctx below this is meant for chat
)

// ErrNotOllama says that a server answered, but not as Ollama does.
var ErrNotOllama = errors.New("the server is not Ollama")

// An Entry is a model in one of the server's lists.
type Entry struct {
	Name       string
	RemoteHost string `json:"remote_host"`
	Window     int    `json:"context_length"` // of a loaded model
}

// Is reports whether the entry is the model that a user would call name.
func (e Entry) Is(name string) bool {
	return strings.EqualFold(strings.TrimSuffix(e.Name, ":latest"), strings.TrimSuffix(name, ":latest"))
}

// Loaded lists the models in memory. It is the cheapest request that only Ollama answers.
func Loaded(ctx context.Context, e wire.Endpoint) ([]Entry, error) { return list(ctx, e, "api/ps") }

// Installed lists all models, the newest first.
func Installed(ctx context.Context, e wire.Endpoint) ([]Entry, error) {
	return list(ctx, e, "api/tags")
}

func list(ctx context.Context, e wire.Endpoint, path string) ([]Entry, error) {
	var answer struct{ Models json.RawMessage }
	if err := e.Get(ctx, path, &answer); err != nil {
		return nil, err
	}
	var entries []Entry
	if json.Unmarshal(answer.Models, &entries) != nil {
		return nil, ErrNotOllama
	}
	return entries, nil
}

// InCloud reports whether Ollama forwards a model of this name to its hosted service.
func InCloud(name string) bool {
	_, tag, _ := strings.Cut(strings.ToLower(name), ":")
	return tag == "cloud" || strings.HasSuffix(tag, "-cloud") || strings.HasSuffix(tag, ":cloud")
}

// Details describe one model.
type Details struct {
	Remote     bool // the server forwards it to another host
	NoChat     bool // an embedding or image model
	NoTools    bool
	Blind      bool
	NoThinking bool
	Trained    int // the longest window that it supports; 0 if unknown
	Preset     int // num_ctx in its Modelfile; 0 if none
}

// Show describes a model without loading it.
func Show(ctx context.Context, e wire.Endpoint, name string) (Details, error) {
	body, err := e.Post(ctx, "api/show", struct {
		Model string `json:"model"`
	}{name})
	if err != nil {
		return Details{}, err
	}
	defer body.Close()
	var answer struct {
		Parameters   string
		Capabilities []string
		RemoteHost   string                     `json:"remote_host"`
		Info         map[string]json.RawMessage `json:"model_info"`
	}
	if err := body.Decode(&answer); err != nil {
		return Details{}, err
	}
	if answer.Info == nil && answer.Capabilities == nil && answer.RemoteHost == "" {
		return Details{}, ErrNotOllama
	}
	lacks := func(capability string) bool {
		return len(answer.Capabilities) > 0 && !slices.Contains(answer.Capabilities, capability)
	}
	d := Details{
		Remote:     answer.RemoteHost != "" || InCloud(name),
		NoTools:    lacks("tools"),
		Blind:      lacks("vision"),
		NoThinking: lacks("thinking"),
	}
	d.NoChat = lacks("completion") && d.NoTools
	for key, value := range answer.Info {
		if _, rest, _ := strings.Cut(key, "."); rest == "context_length" {
			d.Trained, _ = strconv.Atoi(string(value))
		}
	}
	for line := range strings.Lines(answer.Parameters) {
		if value, ok := strings.CutPrefix(line, "num_ctx"); ok {
			d.Preset, _ = strconv.Atoi(strings.TrimSpace(value))
		}
	}
	return d, nil
}

// Window chooses num_ctx from the config's value and the one that the model is
// loaded with, either of which may be 0. Any change makes Ollama reload the model.
func (d Details) Window(configured, loaded int) int {
	window := defaultWindow
	switch {
	case configured > 0:
		window = configured
	case d.Remote:
		window = cmp.Or(d.Trained, window)
	case loaded >= max(keptWindow, d.Preset):
		window = loaded
	case d.Preset >= smallestWindow:
		window = d.Preset
	}
	return min(window, cmp.Or(d.Trained, window))
}
