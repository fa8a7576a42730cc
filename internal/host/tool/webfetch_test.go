package tool_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestURLIsNormalised(t *testing.T) {
	d := newDesk(t, nil)
	fetch := d.WebFetch(nil) // only planned
	for raw, want := range map[string]string{
		" HTTPS://Example.TEST.:0443#x ":            "https://example.test/",
		"http://example.test/a/%2e%2E/%61dmin%2fx":  "http://example.test/admin%2Fx",
		"http://example.test:81/a b/?q=a b&r=%26%7": "http://example.test:81/a%20b/?q=a%20b&r=%26%7",
		"http://[::ffff:192.0.2.1]/":                "http://192.0.2.1/",
		"http://[2001:DB8:0::1]:80/":                "http://[2001:db8::1]/",
	} {
		d.is(d.plan(fetch, fields{"url": raw}).Effects[0].Resource, want)
	}
	for _, raw := range []string{
		"file:///etc/hosts", "example.test", "http://a.test@b.test/", "http://3221225985/", "http://ｅxample.test/",
		"http://:80/", "http://a.test:99999/",
	} {
		if _, err := fetch.Plan(fmt.Appendf(nil, `{"url":%q}`, raw)); err == nil {
			t.Errorf("%s was accepted", raw)
		}
	}
}

func TestWebFetch(t *testing.T) {
	late := strings.Repeat(" ", 2000) + "é"
	pages := map[string][2]string{
		"/page": {
			"text/html",
			`<script>code()</script><h1>Hi</h1><p>See <a href="/x">this</a></p>` +
				`<table><tr><td>a<td>b<tr><td>c<td>d</table>`,
		},
		"/latin":  {"text/plain; charset=iso-8859-1", "caf\xe9"},
		"/meta":   {"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b"},
		"/late":   {"application/json", late},
		"/image":  {"image/png", "\x89PNG\x00"},
		"/long":   {"text/plain", strings.Repeat("line\n", 9999)},
		"/huge":   {"text/plain", strings.Repeat("x", 6<<20)},
		"/marks":  {"text/html", "<h1>Hi</h1>" + strings.Repeat("[", 1<<20)},
		"/nested": {"text/html", strings.Repeat("<blockquote>", 400) + "deep"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages[r.URL.Path]
		switch {
		case ok:
			w.Header().Set("Content-Type", page[0])
			fmt.Fprint(w, page[1])
		case r.URL.Path == "/go":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case r.URL.Path == "/slow":
			<-r.Context().Done()
		case r.URL.Path == "/secret":
			t.Error("a refused redirect was followed")
		default:
			http.Error(w, "no such page", http.StatusNotFound)
		}
	}))
	defer server.Close()
	d := newDesk(t, nil)
	get := func(path, format string) string {
		return d.call(d.WebFetch(server.Client()), fields{"url": server.URL + path, "format": format})
	}
	d.is(get("/page", ""), "# Hi\n\nSee [this]("+server.URL+"/x)\n\na | b\n\nc | d")
	d.is(get("/page", "text"), "Hi\nSee this\na | b\nc | d")
	d.is(get("/page", "html"), pages["/page"][1])
	d.is(get("/latin", ""), "café")
	d.is(get("/meta", ""), "日本")
	d.is(get("/late", ""), late)
	d.is(get("/nested", ""), "deep")
	d.is(get("/marks", "")[:4], "Hi\n[")
	d.says(get("/image", ""), "error:", "image/png")
	d.says(get("/long", ""), "output cut", d.OutputDir)
	d.says(get("/huge", ""), "error:", "5 MiB")
	d.says(get("/none", ""), "error:", "404", "no such page")
	d.says(get("/loop", ""), "error:", "10 times")
	d.says(get("/go?/latin", ""), "Redirected", "café")
	d.says(get("/go?/secret", ""), "error:", "denied")
	d.says(get("/go?ftp://example.test/", ""), "error:", "cannot be followed")
	d.is(strings.Join(d.asked, " "), server.URL+"/latin "+server.URL+"/secret")
	d.says(d.call(d.WebFetch(server.Client()), fields{"url": server.URL + "/slow", "timeout": 1}),
		"error:", "more than 1s")
}
