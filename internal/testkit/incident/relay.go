//go:build linux

package incident

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	relayAddress = "127.0.0.1:8080" // where ambit looks for llama-server
	maxBody      = 16 << 20
	samplingSeed = "1"

	// otherSampling lists the settings that are removed, so that the endpoint's own hold for every agent.
	otherSampling = "max_completion_tokens n_predict top_p top_k min_p frequency_penalty " +
		"presence_penalty repeat_penalty"
)

var errStepCap = errors.New("step cap")

// A relay is an agent's only way out of the server. It passes the model's API on, and measures what passes.
type relay struct {
	ctx        context.Context // outlives the agent, so that a request which it abandons is still counted
	options    Options
	upstream   http.RoundTripper
	transcript *transcript
	stop       func(error) // ends the agent

	waiting atomic.Int32 // requests that the endpoint has yet to finish

	mu      sync.Mutex
	steps   int
	tokens  Tokens
	answer  string
	failure error // why the endpoint could not be reached
}

func (r *relay) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", r.chat)
	// The list is the relay's own, so that ambit is told the same model and window as opencode, by any runtime.
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		name, _ := json.Marshal(r.options.Model)
		fmt.Fprintf(w, `{"data": [{"id": %s, "max_model_len": %d}]}`, name, r.options.Window)
	})
	mux.HandleFunc("GET /props", func(w http.ResponseWriter, _ *http.Request) {
		_, _, _ = r.forward(w, http.MethodGet, "/props", nil) // the agent has been told of any failure
	})
	return mux
}

func (r *relay) chat(w http.ResponseWriter, incoming *http.Request) {
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	request, body, err := r.pin(http.MaxBytesReader(w, incoming.Body, maxBody))
	if err != nil {
		refuse(w, http.StatusBadRequest, "the relay cannot read the request: "+err.Error())
		return
	}
	r.transcript.request(request)
	if request.isStep() && !r.takeStep() {
		r.stop(errStepCap)
		refuse(w, http.StatusBadRequest, "the run has used all its steps")
		return
	}

	began := time.Now()
	status, data, err := r.forward(w, http.MethodPost, "/v1/chat/completions", body)
	said := parseReply(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tokens.Add(said.tokens)
	if status != http.StatusOK {
		r.transcript.section(fmt.Sprintf("the endpoint failed with status %d", status), string(data))
		if request.isStep() {
			r.steps-- // the model took no turn
		}
		if err != nil && r.ctx.Err() == nil {
			r.failure = err
			r.stop(err)
		}
		return
	}
	title := "aside"
	if request.isStep() {
		title = fmt.Sprintf("step %d", r.steps)
		r.answer = said.answer()
	}
	r.transcript.reply(title, said, time.Since(began))
}

// takeStep counts a step, unless all are used. Either way, what the model said before was not its final answer.
func (r *relay) takeStep() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = ""
	if r.steps >= r.options.Steps {
		return false
	}
	r.steps++
	return true
}

// pin reads a request, and returns it with the settings that every agent gets.
func (r *relay) pin(body io.Reader) (chatRequest, []byte, error) {
	var request chatRequest
	data, err := io.ReadAll(body)
	if err != nil {
		return request, nil, err
	}
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, &request), json.Unmarshal(data, &fields)); err != nil {
		return request, nil, err
	}
	if len(request.Messages) == 0 {
		return request, nil, errors.New("it has no messages")
	}
	for name := range strings.FieldsSeq(otherSampling) {
		delete(fields, name)
	}
	fields["temperature"] = json.RawMessage("0")
	fields["seed"] = json.RawMessage(samplingSeed)
	fields["max_tokens"] = json.RawMessage(strconv.Itoa(r.options.MaxTokens))
	fields["model"], _ = json.Marshal(r.options.Model)
	if request.Stream {
		fields["stream_options"] = json.RawMessage(`{"include_usage":true}`)
	}
	data, err = json.Marshal(fields)
	return request, data, err
}

// forward sends a request to the endpoint, streams the response to the agent, and returns its status and body.
func (r *relay) forward(w http.ResponseWriter, method, path string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(r.ctx, method, r.options.root()+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := r.upstream.RoundTrip(request)
	if err != nil {
		refuse(w, http.StatusBadGateway, err.Error())
		return http.StatusBadGateway, []byte(err.Error()), err
	}
	defer response.Body.Close()
	w.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	w.WriteHeader(response.StatusCode)
	data, err := io.ReadAll(io.TeeReader(io.LimitReader(response.Body, maxBody), flusher{w}))
	return response.StatusCode, data, err
}

// A flusher passes each piece of a reply on at once. It never fails, so the reply is read even if the agent has gone.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(data []byte) (int, error) {
	_, _ = f.w.Write(data)
	_ = http.NewResponseController(f.w).Flush()
	return len(data), nil
}

func refuse(w http.ResponseWriter, status int, why string) {
	quoted, _ := json.Marshal(why)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"message": %s}}`, quoted)
}
