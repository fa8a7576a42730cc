package run

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

const smallModel = `"provider": {"local": {"models": {"scripted": {"limit": {"context": 8192}}}}}`

func TestASmallModelInACircleIsAskedForItsAnswer(t *testing.T) {
	h := testkit.NewHost(t, `{`+smallModel+`}`, fakemodel.Bash("cat a.txt"), fakemodel.Bash("cat  a.txt"),
		fakemodel.Bash("cat   a.txt"), fakemodel.Say("it says original"))
	out := h.Run("run", "what does a.txt say?")
	testkit.Contains(t, out.Stdout, "it says original")
	testkit.Contains(t, out.Stderr, "may be unfinished")
	requests := h.Model.Requests()
	if turns := requests[2].Texts("user"); len(turns) != 2 || !strings.Contains(turns[1], "Do not repeat it") {
		t.Errorf("after one repeat, the user's turns are %q", turns)
	}
	last := requests[3].Texts("user")
	if len(requests[3].Tools) > 0 || !strings.HasSuffix(last[len(last)-1], "what does a.txt say?") {
		t.Errorf("the last request still offers tools, or does not restate the question: %s", requests[3].Body)
	}
}

func TestARepeatWithANewResultIsNoCircle(t *testing.T) {
	h := testkit.NewHost(t, `{`+smallModel+`, "permission": {"doom_loop": "allow"}}`, fakemodel.Bash("date +%N"),
		fakemodel.Bash("date +%N"), fakemodel.Bash("date +%N"))
	h.Run("run", "go")
	if last := h.Model.Requests()[3]; len(last.Tools) == 0 || strings.Contains(last.Body, "Do not repeat") {
		t.Errorf("the model was stopped: %s", last.Body)
	}
}

func TestACallThatTheServerSwallowsIsNoAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w,
			`data: {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": `+
				`900, "completion_tokens": 43}}`,
			"\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	out := testkit.NewHost(t, testkit.ProviderConfig(server.URL+"/v1")).Run("run", "go")
	if out.Code != 1 || !strings.Contains(out.Stderr, "they are bash, read") {
		t.Errorf("%+v", out)
	}
}
