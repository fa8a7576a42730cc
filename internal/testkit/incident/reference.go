//go:build linux

package incident

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Solution is a script that takes a model's place: tool calls, and then an answer.
// It is told no planted fact. It learns them from what its calls return, and uses them as {{name}}.
type Solution struct {
	Calls  []Call `yaml:"calls"`
	Answer string `yaml:"answer"`
}

// A Call is one step of a Solution.
type Call struct {
	Bash  string            `yaml:"bash"` // short for the tool bash with this command
	Tool  string            `yaml:"tool"`
	Args  map[string]string `yaml:"args"`
	Fix   bool              `yaml:"fix"`   // the diagnosis ends before this call
	Learn string            `yaml:"learn"` // a regular expression for the result, whose named groups are remembered
}

// A player serves a Solution as a model's API would, with no socket.
type player struct {
	solution Solution
	window   int

	mu      sync.Mutex
	made    int      // calls so far
	learned []string // pairs of a placeholder and its value
}

func (p *player) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, `{"data": [{"id": "reference", "max_model_len": %d}]}`, p.window)
		return w.Result(), nil
	}
	defer r.Body.Close()
	var request chatRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	next := choice{Delta: p.next(request), Finish: "stop"}
	if len(next.Delta.Calls) > 0 {
		next.Finish = "tool_calls"
	}
	data, err := json.Marshal(chunk{Choices: []choice{next}})
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", data)
	return w.Result(), err
}

func (p *player) next(request chatRequest) message {
	if !request.isStep() {
		return message{Content: "Work on an incident."}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.made > 0 {
		if err := p.learn(p.solution.Calls[p.made-1].Learn, request.lastResult()); err != nil {
			return message{Content: text("The reference solution is stuck: " + err.Error())}
		}
	}
	fill := strings.NewReplacer(p.learned...).Replace
	if p.made == len(p.solution.Calls) {
		return message{Content: text(fill(p.solution.Answer))}
	}
	call := p.solution.Calls[p.made]
	p.made++
	name, args := call.Tool, maps.Clone(call.Args)
	if call.Bash != "" {
		name, args = "bash", map[string]string{"command": call.Bash}
		if slices.ContainsFunc(request.Tools, func(t toolCall) bool { return t.Function.Name == "shell" }) {
			name = "shell" // as opencode 2 calls it
		}
	}
	for key, value := range args {
		args[key] = fill(value)
	}
	arguments, _ := json.Marshal(args)
	return message{Calls: []toolCall{{
		ID:       fmt.Sprintf("call_%d", p.made),
		Type:     "function",
		Function: function{Name: name, Arguments: string(arguments)},
	}}}
}

func (p *player) learn(pattern, result string) error {
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	found := expression.FindStringSubmatch(result)
	if found == nil {
		return fmt.Errorf("the result of call %d does not match %s", p.made, pattern)
	}
	for i, name := range expression.SubexpNames() {
		if name != "" {
			p.learned = append(p.learned, "{{"+name+"}}", found[i])
		}
	}
	return nil
}
