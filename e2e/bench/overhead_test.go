package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/testkit"
)

const overheadSteps = 20

// An instantModel has any agent run a trivial command at each step, and notes when each request arrives.
type instantModel struct {
	mu       sync.Mutex
	arrivals []time.Time
	first    int // the size of the first request
	ran      int
}

func (m *instantModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	arrived, body := time.Now(), string(data)
	if !strings.HasSuffix(r.URL.Path, "/chat/completions") {
		http.NotFound(w, r)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delta := `{"content": "DONE"}`
	if strings.Contains(body, `"tools":[`) { // a peer also asks for a title
		if m.arrivals = append(m.arrivals, arrived); len(m.arrivals) == 1 {
			m.first = len(body)
		}
		tool := "bash"
		if strings.Contains(body, `"name":"shell"`) {
			tool = "shell"
		}
		if m.ran = strings.Count(body, "step-42"); len(m.arrivals) <= overheadSteps {
			arguments, _ := json.Marshal(fmt.Sprintf(`{"command": "echo step-$((6*7)) %d", "description": "step"}`,
				len(m.arrivals)))
			delta = fmt.Sprintf(`{"tool_calls": [{"index": 0, "id": "call_%d", "type": "function", "function": `+
				`{"name": %q, "arguments": %s}}]}`, len(m.arrivals), tool, arguments)
		}
	}
	finish := "tool_calls"
	if strings.Contains(delta, "DONE") {
		finish = "stop"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": %s, \"finish_reason\": %q}]}\n\ndata: [DONE]\n\n",
		delta, finish)
}

// A contender is an agent with a home of its own, and what it has cost in each round.
type contender struct {
	argv  []string
	host  *testkit.Host
	model *instantModel
	costs map[string][]float64
}

func newContender(b *testing.B, argv ...string) *contender {
	c := &contender{argv: argv, host: testkit.NewHost(b, `{"permission": {"bash": "allow"}}`), model: &instantModel{},
		costs: map[string][]float64{}}
	server := httptest.NewServer(c.model)
	b.Cleanup(server.Close)
	c.host.Write("../home/.config/opencode/config.json", "{}")
	c.host.Write("../home/.config/opencode/opencode.json",
		`{"permission": {"bash": "allow"}, "model": "local/instant", "provider": {"local": {
		"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "`+server.URL+
			`/v1"}, "models": {"instant": {"limit": {"context": 2000000, "output": 4096}}}}}}`)
	c.round(b)
	clear(c.costs) // the first run's set-up is not counted
	return c
}

func (c *contender) round(b *testing.B) {
	m := c.model
	m.mu.Lock()
	m.arrivals = nil
	m.mu.Unlock()
	// A child of this process would be charged with this process's own memory, so GNU time stands between.
	cmd := exec.Command(testkit.Need(b, "time"),
		append([]string{"-f", "%M", "-o", c.host.Path("../peak")}, c.argv...)...)
	cmd.Dir, cmd.Env = c.host.Project, append([]string{"PWD=" + c.host.Project, "OPENCODE_DISABLE_MODELS_FETCH=1"},
		c.host.Env...)
	began := time.Now()
	out := testkit.Finish(b, cmd)
	m.mu.Lock()
	defer m.mu.Unlock()
	binary, err := os.Stat(c.argv[0])
	if err != nil || m.ran != overheadSteps {
		b.Fatalf("%s ran %d steps: %v %+v", c.argv[0], m.ran, err, out)
	}
	peak, _ := strconv.ParseFloat(strings.TrimSpace(c.host.Read("../peak")), 64)
	var steps []float64
	for i, at := range m.arrivals[1:] {
		steps = append(steps, at.Sub(m.arrivals[i]).Seconds()*1000)
	}
	for name, cost := range map[string]float64{
		"start-ms":   m.arrivals[0].Sub(began).Seconds() * 1000,
		"step-ms":    testkit.Median(steps),
		"request-B":  float64(m.first),
		"peak-MiB":   peak / 1024,
		"binary-MiB": float64(binary.Size()) / (1 << 20),
	} {
		c.costs[name] = append(c.costs[name], cost)
	}
}

// opencode finds the peer, or skips where it could reach the network.
func opencode(b *testing.B) string {
	peer := testkit.Need(b, "opencode")
	if interfaces, _ := net.Interfaces(); len(interfaces) != 1 {
		b.Skip("opencode runs only in a network namespace with nothing but loopback; .ci/bench makes one")
	}
	return peer
}

// BenchmarkOverhead measures what the agent itself costs beside opencode, in turns, with the sandbox and the audit log
// on.
func BenchmarkOverhead(b *testing.B) {
	peer := opencode(b)
	ours, theirs := newContender(b, testkit.Binary(), "run", "go"), newContender(b, peer, "run", "--standalone", "go")
	for b.Loop() {
		ours.round(b)
		theirs.round(b)
	}
	b.ReportMetric(0, "ns/op")
	for name, costs := range ours.costs {
		b.ReportMetric(testkit.Median(costs), name)
		what, _, _ := strings.Cut(name, "-")
		b.ReportMetric(testkit.Median(theirs.costs[name])/testkit.Median(costs), what+"-x-less")
	}
}
