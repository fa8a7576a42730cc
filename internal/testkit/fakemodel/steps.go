package fakemodel

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// A Step is the answer to one request.
type Step func(*exchange)

// Say answers with text.
func Say(text string) Step {
	return func(x *exchange) { x.delta(`{"content":%s}`, quote(text)) }
}

// Think answers with reasoning.
func Think(text string) Step {
	return func(x *exchange) { x.delta(`{"reasoning_content":%s}`, quote(text)) }
}

// Call answers with a tool call. The arguments are sent as given, valid or not.
func Call(tool, argumentsJSON string) Step {
	return func(x *exchange) {
		x.delta(`{"tool_calls":[{"index":%d,"id":%q,"type":"function","function":{"name":%s,"arguments":%s}}]}`,
			x.calls, x.server.callID(), quote(tool), quote(argumentsJSON))
		x.calls++
	}
}

// All makes one answer of several steps, such as text and two calls.
func All(steps ...Step) Step {
	return func(x *exchange) {
		for _, step := range steps {
			if !x.over {
				step(x)
			}
		}
	}
}

// Do runs f when the request arrives, or at its place in All. It sends nothing.
func Do(f func()) Step { return func(*exchange) { f() } }

// Tokens sets the size that the answer reports for its request. Use it in All.
func Tokens(input int) Step { return func(x *exchange) { x.input = input } }

// Fail answers with an HTTP error. It allows a retry at once, so that no test waits.
func Fail(status int, message string) Step {
	return func(x *exchange) {
		x.w.Header().Set("Retry-After", "0")
		x.fail(status, fmt.Sprintf(`{"error":{"message":%s}}`, quote(message)))
	}
}

// Overflow refuses the request, as llama-server does, for not fitting a window of so many tokens.
func Overflow(window int) Step {
	return func(x *exchange) {
		x.fail(http.StatusBadRequest, fmt.Sprintf(
			`{"error":{"code":400,"message":"too long","type":"exceed_context_size_error","n_ctx":%d}}`, window))
	}
}

// Hang sends nothing more until the client gives up. It closes reached, unless that is nil, on getting there.
func Hang(reached chan<- struct{}) Step {
	return func(x *exchange) {
		if reached != nil {
			close(reached)
		}
		Stream(nil)(x)
	}
}

// Stream sends each piece of text as the test supplies it, until the channel is closed.
func Stream(pieces <-chan string) Step {
	return func(x *exchange) {
		for !x.over {
			select {
			case piece, ok := <-pieces:
				if !ok {
					return
				}
				Say(piece)(x)
			case <-x.gone:
				x.over = true
			case <-x.server.closing:
				x.over = true
			}
		}
	}
}

// An exchange is one answer on its way.
type exchange struct {
	server *Server
	w      http.ResponseWriter
	gone   <-chan struct{}
	input  int
	calls  int
	over   bool
}

func (x *exchange) event(data string) {
	x.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(x.w, "data: %s\n\n", data)
	_ = http.NewResponseController(x.w).Flush() // a client that left is noticed through gone
}

func (x *exchange) delta(format string, args ...any) {
	x.event(`{"choices":[{"index":0,"delta":` + fmt.Sprintf(format, args...) + `}]}`)
}

func (x *exchange) fail(status int, body string) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	fmt.Fprint(x.w, body)
	x.over = true
}

func (x *exchange) finish() {
	if x.over {
		return
	}
	reason := "stop"
	if x.calls > 0 {
		reason = "tool_calls"
	}
	x.event(fmt.Sprintf(
		`{"choices":[{"index":0,"delta":{},"finish_reason":%q}],"usage":{"prompt_tokens":%d,"completion_tokens":9}}`,
		reason, x.input))
	x.event("[DONE]")
}

func quote(s string) []byte {
	data, _ := json.Marshal(s) // a string always encodes
	return data
}
