package provider_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestAListOfModelsIsReadToItsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		page   func(after int) string
		models int
		fails  string
	}{
		"three pages":                    {models: 3, page: func(after int) string { return page(after+1, after < 2) }},
		"a gateway that drops the query": {models: 1, page: func(int) string { return page(1, true) }},
		"no end": {
			fails: "more than 100 pages", page: func(after int) string { return page(after+1, true) },
		},
		"a bare list": {
			models: 1, page: func(int) string { return `[{"id":"1","context_length":1000}]` },
		},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v1/models" {
				http.NotFound(w, r)
				return
			}
			after, _ := strconv.Atoi(r.URL.Query().Get("after_id"))
			fmt.Fprint(w, c.page(after))
		}))
		defer server.Close()
		models, err := catalog(t, at("p", server.URL+"/v1", ""), nil).ListProvider(t.Context(), "p")
		if len(models) != c.models || (err == nil) != (c.fails == "") || !strings.Contains(fmt.Sprint(err), c.fails) {
			t.Fatalf("%s: %v, %v", name, models, err)
		}
		for i, m := range models {
			if m.Window != 1000*(i+1) {
				t.Errorf("%s: %+v", name, m)
			}
		}
	}
}

func page(n int, more bool) string {
	return fmt.Sprintf(`{"data":[{"id":"%d","max_input_tokens":%d}],"has_more":%t,"last_id":"%[1]d"}`, n, 1000*n, more)
}
