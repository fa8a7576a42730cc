package tool

import (
	"cmp"
	"context"
	_ "embed" // for the description
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/egress"
	"ambit/internal/host/tool/webpage"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/perimeter"
)

const (
	maxFetched       = 5 << 20
	maxRedirects     = 10
	defaultFetchTime = 30 // seconds
	maxFetchTime     = 120
)

//go:embed webfetch.md
var webFetchDescription string

// WebFetch is the tool that gets a URL through client.
func (w *Workspace) WebFetch(client *http.Client) Tool {
	const schema = `{"type":"object","properties":{"url":{"type":"string"},` +
		`"format":{"type":"string","enum":["markdown","text","html"]},` +
		`"timeout":{"type":"integer","description":"Seconds"}},"required":["url"]}`
	plan := func(arguments json.RawMessage) (*Plan, error) { return w.planFetch(client, arguments) }
	return Tool{Tool: function("webfetch", webFetchDescription, schema), Permission: effect.WebFetch, Plan: plan}
}

func (w *Workspace) planFetch(client *http.Client, arguments json.RawMessage) (*Plan, error) {
	var args struct {
		URL     string `json:"url"`
		Format  string `json:"format"`
		Timeout Int    `json:"timeout"`
	}
	if err := Decode(arguments, &args); err != nil {
		return nil, err
	}
	if args.URL == "" {
		return nil, missing("url")
	}
	u, err := NormalURL(args.URL)
	if err != nil {
		return nil, err
	}
	format := webpage.Format(cmp.Or(strings.ToLower(args.Format), string(webpage.Markdown)))
	if format != webpage.Markdown && format != webpage.Text && format != webpage.HTML {
		return nil, fmt.Errorf("there is no format %q; use markdown, text or html", clip(args.Format, 40))
	}
	timeout := time.Duration(min(cmp.Or(max(args.Timeout, 0), defaultFetchTime), maxFetchTime)) * time.Second
	run := func(ctx context.Context, pass Pass) (Result, error) {
		r, err := follow(ctx, *client, pass, u, timeout)
		if err != nil {
			return Result{}, fmt.Errorf("cannot fetch %s: %w", u, err)
		}
		return w.showFetched(u, r, format)
	}
	return &Plan{
		Title: u.String(), Effects: []effect.Effect{{Permission: effect.WebFetch, Resource: u.String()}}, Run: run,
	}, nil
}

func (w *Workspace) showFetched(asked *url.URL, r *fetched, format webpage.Format) (Result, error) {
	text, err := webpage.Render(r.body, r.contentType, r.url, format)
	if r.status >= http.StatusBadRequest {
		_, end := w.secrets().Whole(text, 0, min(len(text), 1000))
		return Result{}, fmt.Errorf("%s answered %d %s\n%s",
			r.url, r.status, http.StatusText(r.status), clip(text, end))
	}
	if err != nil {
		return Result{}, fmt.Errorf("cannot show %s: %w", r.url, err)
	}
	out := w.newDocument()
	if r.url.String() != asked.String() {
		fmt.Fprintf(out, "(Redirected to %s)\n", r.url)
	}
	fmt.Fprint(out, cmp.Or(text, fmt.Sprintf("(status %d, with no text)", r.status)))
	text, file := out.Finish()
	return Result{
		Output: text, Display: transcript.Display{Summary: byteSize(int64(len(r.body))), OutputFile: file},
	}, nil
}

// fetched is a server's answer: a body, or the next URL.
type fetched struct {
	url, next   *url.URL
	status      int
	contentType string
	body        []byte
}

// follow gets u, and puts each redirect to the gate. The time that a person takes to answer is not counted.
func follow(ctx context.Context, client http.Client, pass Pass, u *url.URL, timeout time.Duration) (*fetched, error) {
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	left, reach := timeout, reachOf(u)
	for range maxRedirects + 1 {
		start := time.Now()
		limited, cancel := context.WithTimeout(ctx, left)
		r, err := fetchOnce(guarded(limited, pass, reach), &client, u)
		late := err != nil && limited.Err() != nil && ctx.Err() == nil
		cancel()
		left -= time.Since(start)
		if late {
			return nil, fmt.Errorf("it took more than %v; try a longer timeout, up to %d", timeout, maxFetchTime)
		}
		if err != nil || r.next == nil {
			return r, err
		}
		if r.next.String() != u.String() {
			redirect := effect.Effect{Permission: effect.WebFetch, Resource: r.next.String()}
			if err := pass.Request(ctx, redirect); err != nil {
				return nil, fmt.Errorf("it redirects to %s: %w", r.next, err)
			}
		}
		u, reach = r.next, reach.after(r.next)
	}
	return nil, fmt.Errorf("it redirects more than %d times; the page may need cookies or a login", maxRedirects)
}

// A reach is the one internal host that a fetch may connect to, which is the host that its URL names. The zero value
// allows none.
type reach struct{ ip netip.Addr }

func reachOf(u *url.URL) reach {
	t, err := egress.TargetOf(u)
	switch {
	case err != nil:
	case t.IP.IsLoopback(), t.Name == "localhost", strings.HasSuffix(t.Name, ".localhost"):
		return reach{netip.IPv6Loopback()} // all of loopback is one host
	case t.Name == "" && perimeter.Internal(t.IP):
		return reach{t.IP}
	}
	return reach{}
}

// after returns what is left of r after a redirect. Once a fetch has left its host, no page can lead it back.
func (r reach) after(next *url.URL) reach {
	if reachOf(next) != r {
		return reach{}
	}
	return r
}

func (r reach) covers(ip netip.Addr) bool { return ip == r.ip || ip.IsLoopback() && r.ip.IsLoopback() }

// guarded returns a context in which each address that a request really dials is checked against the gate and against
// r.
func guarded(ctx context.Context, pass Pass, r reach) context.Context {
	return egress.Guarded(ctx, func(asked egress.Target, dialled netip.AddrPort, invited bool) error {
		host := ""
		if asked.Name != "" {
			host = asked.String()
		}
		if err := pass.Dial(ctx, host, dialled.String()); err != nil {
			return err
		}
		if ip := dialled.Addr(); perimeter.Internal(ip) && !r.covers(ip) && !invited {
			return fmt.Errorf("it leads to %s, a loopback, link-local or private address, which webfetch reaches only "+
				`when the URL itself names it, or the user's "perimeter" does`, ip)
		}
		return nil
	})
}

func fetchOnce(ctx context.Context, client *http.Client, u *url.URL) (*fetched, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "ambit")
	req.Header.Set("Accept", "text/html, text/*;q=0.9, */*;q=0.8")
	resp, err := client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // the wrapper only repeats the URL
	}
	defer resp.Body.Close()
	r := &fetched{url: u, status: resp.StatusCode, contentType: resp.Header.Get("Content-Type")}
	if next, err := resp.Location(); err == nil && r.status/100 == 3 {
		if r.next, err = NormalURL(next.String()); err != nil {
			return nil, fmt.Errorf("its redirect cannot be followed: %w", err)
		}
		return r, nil
	}
	if resp.ContentLength <= maxFetched {
		if r.body, err = io.ReadAll(io.LimitReader(resp.Body, maxFetched+1)); err != nil || len(r.body) <= maxFetched {
			return r, err
		}
	}
	return nil, fmt.Errorf("it is larger than %s; download it with bash and search the file", byteSize(maxFetched))
}
