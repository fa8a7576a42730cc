package model_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"ambit/internal/model"
	"ambit/internal/model/anthropic"
	"ambit/internal/model/ollama"
	"ambit/internal/model/openai"
	"ambit/internal/model/reliable"
	"ambit/internal/model/responses"
	"ambit/internal/model/wire"
)

// An adapter is a client, and how its kind of server spells each part of a stream.
// A new adapter joins the conformance suite with an entry in adapters.
type adapter struct {
	name          string
	client        func(wire.Endpoint) model.Client
	text, thought func(string) string
	call          func(id, name, arguments string) string
	end           func(reason string, input, output int) string // reason is "stop" or "length"
	failure       func(message string) string
	signed        func(text, signature string) string // nil if its server signs nothing
	sight         reliable.ImageRules
}

const window = 8192

func chatCompletions() adapter {
	return adapter{
		name: "openai",
		client: func(e wire.Endpoint) model.Client {
			return openai.New(e, model.Options{Model: "m", Window: window, Output: 1000}, "")
		},
		text:    func(s string) string { return delta(`{"content":` + quote(s) + `}`) },
		thought: func(s string) string { return delta(`{"reasoning_content":` + quote(s) + `}`) },
		call: func(id, name, arguments string) string {
			return delta(fmt.Sprintf(`{"tool_calls":[{"index":0,"id":%q,"function":{"name":%q,"arguments":%s}}]}`,
				id, name, quote(arguments)))
		},
		end: func(reason string, input, output int) string {
			return finish(reason) +
				event(fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`,
					input, output)) + event("[DONE]")
		},
		signed: func(text, signature string) string {
			return delta(`{"reasoning":`+quote(text)+
				`,"reasoning_details":[{"type":"reasoning.text","text":`+quote(text)+`}]}`) +
				delta(`{"reasoning_details":[{"type":"reasoning.text","signature":`+quote(signature)+`}]}`)
		},
		failure: func(message string) string { return event(`{"error":{"message":` + quote(message) + `}}`) },
	}
}

func nativeOllama() adapter {
	return adapter{
		name:    "ollama",
		client:  func(e wire.Endpoint) model.Client { return ollama.New(e, model.Options{Model: "m", Window: window}) },
		text:    func(s string) string { return `{"message":{"content":` + quote(s) + "}}\n" },
		thought: func(s string) string { return `{"message":{"thinking":` + quote(s) + "}}\n" },
		call: func(id, name, arguments string) string {
			return fmt.Sprintf(`{"message":{"tool_calls":[{"id":%q,"function":{"name":%q,"arguments":%s}}]}}`+"\n",
				id, name, arguments)
		},
		end: func(reason string, input, output int) string {
			return fmt.Sprintf(`{"done":true,"done_reason":%q,"prompt_eval_count":%d,"eval_count":%d}`+"\n",
				reason, input, output)
		},
		failure: func(message string) string { return `{"error":` + quote(message) + "}\n" },
	}
}

func messagesAPI() adapter {
	signed := func(text, signature string) string {
		return block(`{"type":"thinking","thinking":""}`, `{"type":"thinking_delta","thinking":`+quote(text)+`}`,
			`{"type":"signature_delta","signature":`+quote(signature)+`}`)
	}
	return adapter{
		name: "anthropic",
		client: func(e wire.Endpoint) model.Client {
			return anthropic.New(e, model.Options{Model: "m", Window: window})
		},
		text: func(s string) string {
			return event(`{"type":"content_block_delta","index":9,"delta":{"type":"text_delta","text":` +
				quote(s) + `}}`)
		},
		thought: func(s string) string { return signed(s, "") }, signed: signed,
		call: func(id, name, arguments string) string {
			piece := func(s string) string { return `{"type":"input_json_delta","partial_json":` + quote(s) + `}` }
			return block(fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, name),
				piece(arguments[:1]), piece(arguments[1:]))
		},
		end: func(reason string, input, output int) string {
			reason = map[string]string{"stop": "end_turn", "length": "max_tokens"}[reason]
			return event(
				fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":%q},`+
					`"usage":{"input_tokens":%d,"output_tokens":%d}}`, reason, input, output)) +
				"event: message_stop\n" + event(`{"type":"message_stop"}`)
		},
		failure: func(message string) string {
			return "event: error\n" +
				event(`{"type":"error","error":{"type":"api_error","message":`+quote(message)+`}}`)
		},
	}
}

func block(start string, deltas ...string) string {
	events := []string{event(`{"type":"content_block_start","index":0,"content_block":` + start + `}`)}
	for _, d := range deltas {
		events = append(events, event(`{"type":"content_block_delta","index":0,"delta":`+d+`}`))
	}
	return strings.Join(events, "") + event(`{"type":"content_block_stop","index":0}`)
}

func responsesAPI() adapter {
	done := func(item string) string { return event(`{"type":"response.output_item.done","item":` + item + `}`) }
	signed := func(text, signature string) string {
		return event(`{"type":"response.reasoning_summary_text.delta","delta":`+quote(text)+`}`) +
			done(`{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":`+
				quote(text)+`}],"encrypted_content":`+quote(signature)+`}`)
	}
	return adapter{
		name: "responses",
		client: func(e wire.Endpoint) model.Client {
			return responses.New(e, model.Options{Model: "m", Window: window})
		},
		text: func(s string) string {
			return event(`{"type":"response.output_text.delta","delta":` + quote(s) + `}`)
		},
		thought: func(s string) string { return signed(s, "sealed") }, signed: signed,
		call: func(id, name, arguments string) string {
			return done(fmt.Sprintf(`{"type":"function_call","id":"fc_1","call_id":%q,"name":%q,"arguments":%s}`,
				id, name, quote(arguments)))
		},
		end: func(reason string, input, output int) string {
			status := map[string]string{"stop": "completed", "length": "incomplete"}[reason]
			return event(
				fmt.Sprintf(`{"type":"response.%s","response":{"status":%[1]q,"error":null,`+
					`"usage":{"input_tokens":%d,"output_tokens":%d}}}`, status, input, output))
		},
		failure: func(message string) string {
			return event(`{"type":"error","code":"server_error","message":` + quote(message) + `}`)
		},
	}
}

func adapters() []adapter {
	return []adapter{chatCompletions(), nativeOllama(), messagesAPI(), responsesAPI()}
}

func (a adapter) stop() string { return a.end("stop", 10, 2) }

func event(data string) string { return "data: " + data + "\n\n" }
func delta(d string) string    { return event(`{"choices":[{"delta":` + d + `}]}`) }
func finish(reason string) string {
	return event(`{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`)
}

func quote(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

func stream(parts ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Join(parts, "")) }
}

func flush(w http.ResponseWriter, part string) {
	_, _ = io.WriteString(w, part)
	w.(http.Flusher).Flush()
}

// refuse answers with a status and pairs of header names and values.
func refuse(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// A rig is a whole client and a real HTTP server, joined by pipes so that synctest's clock can run them.
type rig struct {
	client model.Client
	conns  chan net.Conn
	closed chan struct{}

	mu     sync.Mutex
	bodies []string
	dials  int
}

const secret = "sk-0123456789"

// serve answers each request with the next handler, and then with the last again.
func serve(t testing.TB, a adapter, handlers ...http.HandlerFunc) *rig {
	r := &rig{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		r.mu.Lock()
		next := handlers[min(len(r.bodies), len(handlers)-1)]
		r.bodies = append(r.bodies, string(body))
		r.mu.Unlock()
		next(w, req)
	})}
	go func() { _ = server.Serve(r) }()
	transport := &http.Transport{Dial: func(string, string) (net.Conn, error) {
		near, far := net.Pipe()
		r.conns <- far
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dials++
		return near, nil
	}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		server.Close()
	})
	r.client = reliable.Wrap(reliable.WithImages(a.client(wire.Endpoint{
		HTTP: &http.Client{Transport: transport}, Base: &url.URL{Scheme: "http", Host: "server.test"},
		Header: http.Header{"Authorization": {"Bearer " + secret}}, Provider: "local",
	}), a.sight))
	return r
}

func (r *rig) Accept() (net.Conn, error) {
	select {
	case conn := <-r.conns:
		return conn, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}
func (r *rig) Close() error   { close(r.closed); return nil }
func (r *rig) Addr() net.Addr { return &net.TCPAddr{} }

func (r *rig) sent() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bodies
}

// An outcome is all that a caller sees of one call.
type outcome struct {
	model.Reply
	err           error
	shown, mulled string // the deltas since the last retry
	retries       []model.Retry
}

func question(history ...model.Message) model.Request {
	return model.Request{
		System:   "be brief",
		Messages: append([]model.Message{{Role: model.User, Text: "is a<b && b>c?"}}, history...),
		Tools: []model.Tool{
			{
				Name:   "bash",
				Schema: json.RawMessage(`{"properties":{"command":{"type":"string"},"timeout":{"type":"integer"}}}`),
			},
			{Name: "read"},
		},
	}
}

func (r *rig) ask(t testing.TB, history ...model.Message) outcome {
	return r.send(t, question(history...))
}

func (r *rig) send(t testing.TB, req model.Request) outcome {
	var o outcome
	var shown, mulled strings.Builder
	o.Reply, o.err = r.client.Stream(t.Context(), req, func(d model.Delta) {
		shown.WriteString(d.Text)
		mulled.WriteString(d.Reasoning)
		if d.WasReasoning {
			shown.Reset()
		}
		if d.Retry != nil {
			shown.Reset()
			mulled.Reset()
			o.retries = append(o.retries, *d.Retry)
		}
	})
	o.shown, o.mulled = shown.String(), mulled.String()
	return o
}

// expect checks a successful outcome. Each call is its name, a space and its arguments.
func (o outcome) expect(t testing.TB, text, reasoning string, calls ...string) {
	t.Helper()
	var got []string
	ids := map[string]bool{"": true}
	for _, c := range o.Calls {
		got = append(got, c.Name+" "+c.Arguments)
		if ids[c.ID] {
			t.Errorf("the call id %q is empty or used twice", c.ID)
		}
		ids[c.ID] = true
	}
	if o.err != nil || o.Text != text || o.Reasoning != reasoning ||
		fmt.Sprintf("%q", got) != fmt.Sprintf("%q", calls) {
		t.Fatalf("got text %q, reasoning %q, calls %q, error %v\nwant text %q, reasoning %q, calls %q",
			o.Text, o.Reasoning, got, o.err, text, reasoning, calls)
	}
	if o.shown != text || o.mulled != reasoning {
		t.Errorf("streamed text %q and reasoning %q, want %q and %q", o.shown, o.mulled, text, reasoning)
	}
}
