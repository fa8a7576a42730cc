package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"

	"ambit/internal/egress"
)

// A badRequest is one that cannot be judged.
type badRequest struct{ error }

func refused(err error) bool {
	return errors.As(err, new(refusal)) || errors.As(err, new(*egress.RefusedError))
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	switch {
	case refused(err):
		status = http.StatusForbidden
	case errors.As(err, new(badRequest)):
		status = http.StatusBadRequest
	}
	w.Header().Set("Connection", "close")
	http.Error(w, "ambit: "+err.Error(), status)
}

// forward passes on one plain HTTP request.
func (c *command) forward(w http.ResponseWriter, r *http.Request, transfer *transfer) error {
	if r.URL.Scheme != "http" {
		return badRequest{errors.New("this proxy takes an http:// URL, or CONNECT for anything else")}
	}
	t, err := egress.ParseTarget(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
	if err != nil {
		return badRequest{err}
	}
	transfer.to = t
	via, err := c.dialer.Upstream("http", t)
	if err != nil {
		return err
	}
	var failure error
	relay := httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: silent(),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Host, p.Out.URL.RawQuery = t.String(), r.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				// A reverse proxy drops these, but here they are the client's own.
				if values, sent := r.Header[name]; sent {
					p.Out.Header[name] = values
				}
			}
		},
	}
	if via != nil {
		if err := c.checkForwarded(r.Context(), t); err != nil {
			return err
		}
		relay.Transport, transfer.proxied = c.dialer.Relay(), true
	} else {
		conn, err := c.dial(r.Context(), t)
		if err != nil {
			return err
		}
		defer conn.Close()
		relay.Transport = egress.Over(conn)
	}
	relay.ServeHTTP(w, transfer.watch(r))
	return failure
}

// tunnel serves CONNECT.
func (c *command) tunnel(w http.ResponseWriter, r *http.Request, transfer *transfer) error {
	ctx := r.Context()
	t, err := egress.ParseTarget(r.URL.Host)
	if err != nil {
		return badRequest{err}
	}
	transfer.to = t
	server, err := c.connect(ctx, transfer)
	if err != nil {
		return err
	}
	defer server.Close()
	transfer.connected(server)
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()

	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n") // a failure shows again in the copy
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		transfer.sent.Add(copyOneWay(server, io.MultiReader(bytes.NewReader(early), client)))
	}()
	copyOneWay(client, server)
	<-sent
	return nil
}

func (c *command) connect(ctx context.Context, transfer *transfer) (net.Conn, error) {
	t := transfer.to
	via, err := c.dialer.Upstream("https", t)
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return c.dial(ctx, t)
	}
	if err := c.checkForwarded(ctx, t); err != nil {
		return nil, err
	}
	transfer.proxied = true
	return c.dialer.Tunnel(ctx, via, t)
}

// copyOneWay copies one direction of a tunnel. A clean end leaves the other direction open.
func copyOneWay(to net.Conn, from io.Reader) int64 {
	n, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); !ok || err != nil || half.CloseWrite() != nil {
		_ = to.Close()
	}
	return n
}
