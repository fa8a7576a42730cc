package gateway_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/fleet/hubapi"
	"ambit/internal/hub/db"
	"ambit/internal/hub/gateway"
	"ambit/internal/redact"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

func TestMain(m *testing.M) { os.Exit(testkit.Main(m)) }

const (
	providerKey = "plain-words-as-a-key"
	chatPath    = "/v1/chat/completions"
	denyRemoval = `"expires":"2999-01-01","permission":{"bash":{"*":"allow","rm *":"deny"}}`
	ruleText    = `bash "rm *": deny`
)

// A fleet is the real hub in front of one provider, with one host in the group "web".
type fleet struct {
	*testkit.Hub
	t          testing.TB
	credential string
	serial     int64
}

func newFleet(t testing.TB, providerURL string) *fleet {
	t.Helper()
	return newFleetOn(t, "", providerURL)
}

func newFleetOn(t testing.TB, database, providerURL string) *fleet {
	t.Helper()
	f := &fleet{t: t, Hub: newReplica(t, database, providerURL)}
	_, f.credential = f.Enrol("web-1", "web")
	f.push(denyRemoval)
	return f
}

func newReplica(t testing.TB, database, providerURL string) *testkit.Hub {
	t.Helper()
	file := filepath.Join(t.TempDir(), "providers.json")
	config := `{"provider":{"up":{"options":{"baseURL":%q,"apiKey":"{env:UP_KEY}"},` +
		`"models":{"m":{"id":"real-name","limit":{"context":200000}}}}}}`
	if err := os.WriteFile(file, fmt.Appendf(nil, config, providerURL), 0o600); err != nil {
		t.Fatal(err)
	}
	return testkit.NewHubOn(t, database, []string{"UP_KEY=" + providerKey}, "--providers", file)
}

// push goes straight to the database, which takes an expired policy too.
func (f *fleet) push(members string) {
	f.t.Helper()
	store, err := db.Open(f.t.Context(), f.Database, slog.New(slog.DiscardHandler))
	if err != nil {
		f.t.Fatal(err)
	}
	defer store.Close()
	f.serial++
	file := hubapi.Policy{
		Group:     "web",
		File:      fmt.Appendf(nil, `{"serial":%d,%s}`, f.serial, members),
		Signature: []byte("unchecked here"),
	}
	if err := store.PushPolicy(f.t.Context(), db.Policy{Policy: file, Serial: f.serial}); err != nil {
		f.t.Fatal(err)
	}
}

func ask(stream bool) string {
	return fmt.Sprintf(`{"model":"up/m","stream":%t,"messages":[{"role":"user",`+
		`"content":"go"}],"tools":[{"type":"function","function":{"name":"bash"}}]}`, stream)
}

func (f *fleet) chat(body string) testkit.HubReply {
	f.t.Helper()
	return f.Call(http.MethodPost, chatPath, f.credential, []byte(body))
}

func post(t testing.TB, url, key, body string) *http.Response {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

// hear reads a reply in either form, as a client would.
func hear(t *testing.T, body []byte) (text, calls, finishes string) {
	t.Helper()
	for line := range strings.Lines(string(body)) {
		if line = strings.TrimPrefix(line, "data: "); !strings.HasPrefix(line, "{") {
			continue
		}
		var chunk struct {
			Choices []struct {
				Delta, Message fakemodel.Message
				Finish         string `json:"finish_reason"`
			}
		}
		if err := json.Unmarshal([]byte(line), &chunk); err != nil {
			t.Fatal(err)
		}
		for _, c := range chunk.Choices {
			text, finishes = text+c.Delta.Content+c.Message.Content, strings.TrimSpace(finishes+" "+c.Finish)
			for _, call := range slices.Concat(c.Delta.ToolCalls, c.Message.ToolCalls) {
				calls += call.Function.Name + call.Function.Arguments
			}
		}
	}
	return text, calls, finishes
}

func TestRepliesAreRelayedWithoutDeniedCalls(t *testing.T) {
	const ls, rm, relayed = `{"command":"ls"}`, `{"command":"rm x"}`, `bash{"command":"ls"}`
	event := func(choice int, delta, finish string) string {
		return fmt.Sprintf("data: {\"choices\":[{\"index\":%d,\"delta\":{%s},\"finish_reason\":%q}]}\n\n",
			choice, delta, finish)
	}
	call := func(index int, name, arguments string) string {
		return fmt.Sprintf(`"tool_calls":[{"index":%d,"function":{"name":%q,"arguments":%q}}]`, index, name, arguments)
	}
	say := func(text string) string { return event(0, fmt.Sprintf(`"content":%q`, text), "") }
	only := func(delta string) string { return event(0, delta, "tool_calls") }
	answers := make(chan string, 1)
	upstream := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-answers) }))
	defer upstream.Close()
	f := newFleet(t, upstream.URL)
	for _, c := range []struct{ name, answer, calls, finish, text string }{
		{"allowed", say("Looking.") + only(call(0, "bash", ls)), relayed, "tool_calls", "Looking."},
		{
			"denied in pieces",
			event(0, call(0, "bash", `{"command":"r`), "") + only(call(0, "", `m x"}`)),
			"",
			"stop",
			ruleText,
		},
		{
			"two at one index",
			event(0, call(0, "bash", rm), "") + only(call(0, "bash", ls)),
			relayed,
			"tool_calls",
			ruleText,
		},
		{
			"interleaved",
			event(0, call(7, "bash", `{"command":`), "") +
				event(0, call(3, "bash", ls), "") + only(call(7, "", `"rm x"}`)),
			relayed,
			"tool_calls",
			ruleText,
		},
		{
			"after the finish",
			only(call(0, "bash", ls)) + event(0, call(1, "bash", rm), ""),
			relayed,
			"tool_calls",
			ruleText,
		},
		{"duplicate key", only(call(0, "bash", `{"command":"rm x","command":"ls"}`)), relayed, "tool_calls", ""},
		{"wrapped and miscased", only(call(0, "BASH", fmt.Sprintf("%q", ls))), relayed, "tool_calls", ""},
		{
			"miscased field",
			only(strings.Replace(call(0, "bash", rm), "tool_calls", "Tool_Calls", 1)),
			"",
			"stop",
			ruleText,
		},
		{"broken", only(call(0, "bash", `{"command":"ls`)), "", "stop", "not valid JSON"},
		{"truncated", event(0, call(0, "bash", `{"command":"ls`), "length"), "", "length", "not valid JSON"},
		{
			"function_call",
			event(0, fmt.Sprintf(`"function_call":{"name":"bash","arguments":%q}`, rm), "function_call"),
			"",
			"stop",
			ruleText,
		},
		{
			"second choice",
			event(0, call(0, "bash", ls), "") + event(1, call(0, "bash", rm), "tool_calls") + only(""),
			relayed,
			"tool_calls stop",
			ruleText,
		},
		{
			"not streamed",
			`{"choices":[{"message":{"content":null,` + call(0, "bash", rm) + `},"finish_reason":"tool_calls"}]}`,
			"",
			"stop",
			ruleText,
		},
		{"broken off", event(0, call(0, "bash", ls), ""), "", "", ""},
		{
			"written",
			say("<tool_") + say(`call>{"name":"bash","arguments":`+rm+"}</tool_call>") + only(""),
			"",
			"stop",
			ruleText,
		},
		{
			"written in tags",
			say("<think>a</think><tool_call>\n"+
				"<function=bash><parameter=command>rm x</parameter></function></tool_call>") + only(""),
			"",
			"stop",
			ruleText,
		},
		{
			"written and unclosed",
			say(`<tool_call>{"name":"bash","arguments":`+rm) + only(""),
			"",
			"stop",
			"&lt;tool_call>",
		},
		{
			"written and allowed",
			say(`<tool_call>{"Name":"bash","arguments":`+ls+"}</tool_call>") + only(""),
			"",
			"stop",
			"<tool_call>\n{\"name\":\"bash\",\"arguments\":" + ls + "}\n</tool_call>",
		},
		{"written bare", say("Now:\n{\"na") + say(`me":"bash","arguments":`+rm+"}") + only(""), "", "stop", ruleText},
		{"written for Mistral", say("[TOOL_CALLS]bash[ARGS]"+rm) + only(""), "", "stop", ruleText},
		{
			"written in a list",
			say(`<tool_call>[{"name":"bash","arguments":`+rm+"}]</tool_call>") + only(""),
			"",
			"stop",
			ruleText,
		},
		{"token in the name", only(call(0, "bash<|channel|>commentary", rm)), "", "stop", ruleText},
		{"mentioned", say("Use `<tool_call>` or <tool") + only(""), "", "stop", "Use `<tool_call>` or <tool"},
	} {
		for _, stream := range []bool{true, false} {
			answers <- c.answer
			reply := f.chat(ask(stream))
			text, calls, finish := hear(t, reply.Body)
			if calls != c.calls || finish != c.finish || !strings.Contains(text, c.text) ||
				strings.Contains(text, callTag) != strings.Contains(c.text, callTag) {
				t.Errorf("%s, stream %t: %d\n%s", c.name, stream, reply.Status, reply.Body)
			}
		}
	}
}

const callTag = "<tool_call>"

func TestTextArrivesBeforeTheAnswerEnds(t *testing.T) {
	pieces := make(chan string, 1)
	f := newFleet(t, fakemodel.New(t, fakemodel.Stream(pieces)).URL)
	defer close(pieces)
	pieces <- "first"
	response := post(t, f.URL+chatPath, f.credential, ask(true))
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if strings.Contains(lines.Text(), "first") {
			return
		}
	}
	t.Error("the text never came")
}

func TestRequestsAreRedactedAndOtherwiseUnharmed(t *testing.T) {
	const password = "Zq8vN2xLw9Rt"
	token := "ghp_" + strings.Repeat("a1B2c3D4e", 4)
	upstream := fakemodel.New(t)
	f := newFleet(t, upstream.URL)
	f.push(denyRemoval + `,"redact":{"patterns":["CASE-[0-9]+"]}`)
	request := fmt.Sprintf(`{"model":"m","seed":12345678901234567890,"vendor":{"z":1,"a":"<b>"},"messages":[
		{"role":"user","content":"%[1]s CASE-77 %[3]s %[4]s","cache_control":{"type":"ephemeral"}},
		{"role":"assistant","reasoning_content":"%[2]s","tool_calls":[{"id":"c1",`+
		`"function":{"name":"bash","arguments":"{\"command\":\"echo\\n%[2]s\"}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"DB_PASSWORD=%[1]s"}],
		"system":"%[2]s","documents":[{"text":"%[1]s"}]}`, password, token, providerKey, f.credential)
	f.chat(request)
	got := upstream.Requests()[0]
	for _, secret := range []string{password, token, "CASE-77", providerKey, f.credential} {
		if strings.Contains(got.Body, secret) {
			t.Errorf("%s reached the provider in %s", secret, got.Body)
		}
	}
	contains(t, got.Body, `"real-name"`, `12345678901234567890`, `{"z":1,"a":"<b>"}`,
		`"cache_control":{"type":"ephemeral"}`)
	if auth := got.Header.Get("Authorization"); auth != "Bearer "+providerKey {
		t.Errorf("the provider got the key %q", auth)
	}

	upstream.Add(fakemodel.Call("write",
		fmt.Sprintf(`{"path":"db.conf","content":%q}`, redact.Placeholder(got.Texts("tool")[0]))))
	if text, calls, _ := hear(t, f.chat(request).Body); calls != "" || !strings.Contains(text, "edit around it") {
		t.Errorf("a placeholder would replace the secret: %s %s", calls, text)
	}
}

func TestDecisionsAreSearchableAndCounted(t *testing.T) {
	f := newFleet(t, fakemodel.New(t, fakemodel.All(
		fakemodel.Call("bash", `{"command":"rm -r /srv/canary"}`),
		fakemodel.Call("bash", `{"command":"uptime"}`), fakemodel.Call("bash", `7`))).URL)
	f.chat(ask(true))
	page := string(f.Call(http.MethodGet, "/audit?outcome=denied", "", nil, "Cookie", f.LogIn()).Body)
	if contains(t, page, "rm -r /srv/canary", "withheld by the gateway", "web-1"); strings.Contains(page, "uptime") {
		t.Error("a relayed call is listed as denied")
	}
	contains(t, string(f.Call(http.MethodGet, "/metrics", "", nil).Body),
		`{decision="denied"} 1`, `{decision="relayed"} 1`, `{decision="unjudged"} 1`)
}

func TestReplicasOnPostgresJudgeAlike(t *testing.T) {
	upstream := fakemodel.New(t)
	f := newFleetOn(t, testkit.Postgres(t), upstream.URL)
	replicas := []*testkit.Hub{f.Hub, newReplica(t, f.Database, upstream.URL)}
	for _, relayed := range []string{`bash{"command":"ls"}`, ""} {
		for _, replica := range replicas {
			upstream.Add(fakemodel.All(fakemodel.Call("bash", `{"command":"rm \u00e9"}`),
				fakemodel.Call("bash", `{"command":"ls"}`), fakemodel.Call("a\x00b", `{}`)))
			text, calls, _ := hear(t, replica.Call(http.MethodPost, chatPath, f.credential, []byte(ask(true))).Body)
			if calls != relayed {
				t.Errorf("got %s %s, want %s", calls, text, relayed)
			}
		}
		f.push(`"permission":{"bash":"deny"}`)
	}
	denied := f.Admin("audit", "export", "--kind", "denied")
	if strings.Count(denied, "\n") != 10 || strings.Count(denied, "rm é") != 4 {
		t.Errorf("want 10 denials on record:\n%s", denied)
	}
}

func TestRefusals(t *testing.T) {
	upstream := fakemodel.New(t, fakemodel.Fail(401, "bad key "+providerKey[:12]),
		fakemodel.Fail(429, "slow down, "+providerKey), fakemodel.Overflow(4096))
	f := newFleet(t, upstream.URL)
	refused := func(reply testkit.HubReply, status int, words string) {
		t.Helper()
		body := string(reply.Body)
		if reply.Status != status || !strings.Contains(body, words) ||
			strings.Contains(body+f.Log(), providerKey[:12]) {
			t.Errorf("want %d %q, got %d %s", status, words, reply.Status, body)
		}
	}
	refused(f.chat(ask(true)), 424, "refused the hub's key")
	refused(f.chat(ask(true)), 429, "slow down")
	refused(f.chat(ask(true)), 400, "context length is 4096")
	refused(f.chat(`{"model":"up/m"`), 400, "not a JSON object")
	refused(f.chat(`{"model":"up/m","messages":[null],"Model":"dear"}`), 400, `write it \"model\"`)
	refused(f.chat(strings.Replace(ask(true), "up/m", "up/dear", 1)), 404, "serves no model")
	_, other := f.Enrol("db-1", "db")
	refused(f.Call(http.MethodPost, chatPath, other, []byte(ask(true))), 403, "has no policy")
	f.push(`"expires":"2001-01-01"`)
	refused(f.chat(ask(true)), 403, "expired")
	if n := len(upstream.Requests()); n != 3 {
		t.Errorf("the provider got %d requests", n)
	}
	refused(f.Call(http.MethodGet, "/v1/models", f.credential, nil), 200, `"id":"up/m"`)
}

func TestAPolicyPushedDuringAnAnswerApplies(t *testing.T) {
	upstream := fakemodel.New(t)
	f := newFleet(t, upstream.URL)
	upstream.Add(fakemodel.All(fakemodel.Do(func() { f.push(`"permission":{"bash":"deny"}`) }),
		fakemodel.Call("bash", `{"command":"ls"}`)))
	if text, calls, _ := hear(t, f.chat(ask(true)).Body); calls != "" || !strings.Contains(text, `bash "*": deny`) {
		t.Errorf("got %s %s", calls, text)
	}
}

func TestAHostHasOnlySoManyRequestsInFlight(t *testing.T) {
	upstream := fakemodel.New(t)
	f := newFleet(t, upstream.URL)
	for range gateway.MaxInFlight {
		upstream.Add(fakemodel.All(fakemodel.Say("a"), fakemodel.Hang(nil)))
		defer post(t, f.URL+chatPath, f.credential, ask(true)).Body.Close()
	}
	if reply := f.chat(ask(true)); reply.Status != http.StatusTooManyRequests {
		t.Errorf("got %d %s", reply.Status, reply.Body)
	}
}

func TestOneHostsLargeRequestsLeaveRoomForOthers(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(upstream.Close)
	f := newFleet(t, upstream.URL)
	hold := func(key, body string, times, want int) {
		t.Helper()
		for range times {
			unmeasured := io.MultiReader(strings.NewReader(body))
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL+chatPath, unmeasured)
			request.Header.Set("Authorization", "Bearer "+key)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			if t.Cleanup(func() { response.Body.Close() }); response.StatusCode != want {
				t.Fatalf("got %d, want %d", response.StatusCode, want)
			}
		}
	}
	large := ask(true) + strings.Repeat(" ", 2*hubapi.UsualBatch)
	hold(f.credential, ask(true), 20, http.StatusOK)
	hold(f.credential, large, 4, http.StatusOK)
	hold(f.credential, large, 1, http.StatusTooManyRequests)
	_, other := f.Enrol("web-2", "web")
	hold(other, large, 1, http.StatusOK)
}

func TestAThoughtSignatureGoesWithTheFirstCallRelayed(t *testing.T) {
	const signature = `"extra_content":{"google":{"thought_signature":"c2lnbmVk"}}`
	answers := make(chan string, 1)
	upstream := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, <-answers) }))
	defer upstream.Close()
	f := newFleet(t, upstream.URL)
	for command, relayed := range map[string]string{"df": "df", "rm x": "ls"} {
		answers <- `{"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[
			{"id":"a",` + signature + `,"function":{"name":"bash","arguments":"{\"command\":\"` + command + `\"}"}},
			{"id":"b","function":{"name":"bash","arguments":"{\"command\":\"ls\"}"}}]}}]}`
		body := string(f.chat(ask(true)).Body)
		if contains(t, body, relayed+`\"}"},`+signature); strings.Count(body, "extra_content") != 1 {
			t.Error(body)
		}
	}
}

// BenchmarkLatency times the same call with and without the real hub between, in turn.
func BenchmarkLatency(b *testing.B) {
	const text = "data: {\"choices\":[{\"delta\":{\"content\":\"word \"}}]}\n\n"
	const call = `data: {"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"bash",` +
		`"arguments":"{\"command\":\"df -h /var | tail -1\"}"}}]},"finish_reason":"tool_calls"}]}` +
		"\n\ndata: [DONE]\n\n"
	request := strings.Replace(ask(true), `"go"`,
		`"`+strings.Repeat(`Jan 5 10:00:01 web-1 nginx: GET /index.html 200\n`, 700)+`"`, 1)
	for _, thinking := range []time.Duration{0, 200 * time.Millisecond} {
		b.Run("model="+thinking.String(), func(b *testing.B) {
			upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(thinking)
				_, _ = io.WriteString(w, strings.Repeat(text, 50)+call)
			}))
			defer upstream.Close()
			f := newFleet(b, upstream.URL)
			took := func(url string) time.Duration {
				start := time.Now()
				response := post(b, url, f.credential, request)
				defer response.Body.Close()
				if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "tail -1") {
					b.Fatalf("got %s", body)
				}
				return time.Since(start)
			}
			var direct, through []time.Duration
			for b.Loop() {
				if len(direct)%100 == 99 { // a host's burst is spent
					_, f.credential = f.Enrol("another", "web")
				}
				direct, through = append(direct, took(upstream.URL)), append(through, took(f.URL+chatPath))
			}
			median := func(all []time.Duration) float64 {
				return slices.Sorted(slices.Values(all))[len(all)/2].Seconds()
			}
			b.ReportMetric(median(through)/median(direct), "x-direct")
			b.ReportMetric(1000*(median(through)-median(direct)), "ms-added")
		})
	}
}
