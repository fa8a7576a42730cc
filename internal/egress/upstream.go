package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"
)

// Upstream returns the user's own proxy for a request to t by scheme, or nil.
func (d *Dialer) Upstream(scheme string, t Target) (*url.URL, error) {
	return d.upstream(&url.URL{Scheme: scheme, Host: t.String()})
}

func (d *Dialer) upstream(to *url.URL) (*url.URL, error) {
	via, err := d.proxy()(to)
	if via != nil && OnHost(to.Hostname()) {
		return nil, nil
	}
	return via, err
}

// Tunnel connects a command to t, which AdmitForwarded has passed, through the user's proxy.
func (d *Dialer) Tunnel(ctx context.Context, via *url.URL, t Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	first, err := TargetOf(via)
	if err != nil {
		return nil, fmt.Errorf("the proxy: %w", err)
	}
	conn, err := d.DialContext(ctx, Command, first.String())
	if err != nil {
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	tunnel, err := d.handshake(conn, via, t)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", via.Host, cmp.Or(ctx.Err(), err))
	}
	return tunnel, nil
}

func (d *Dialer) handshake(conn net.Conn, via *url.URL, t Target) (net.Conn, error) {
	switch via.Scheme {
	case "http":
	case "https":
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: d.authorities().roots})
	default:
		socks, err := proxy.FromURL(via, dialled{conn})
		if err == nil {
			_, err = socks.Dial("tcp", t.String())
		}
		return conn, err
	}
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: t.String()}, Host: t.String(),
		Header: http.Header{"User-Agent": {"ambit"}},
	}
	if via.User != nil {
		password, _ := via.User.Password()
		credentials := base64.StdEncoding.EncodeToString([]byte(via.User.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+credentials)
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	header := bufio.NewReader(byteByByte{io.LimitReader(conn, maxHeaderBytes)})
	answer, err := http.ReadResponse(header, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if answer.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	return conn, nil
}

// byteByByte stops a buffered reader from reading past the header, into what the server sends through the tunnel.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

// dialled is a dialer whose connection is already made.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// Over sends one request on conn, and dials nothing.
func Over(conn net.Conn) http.RoundTripper {
	return &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// Relay sends a command's plain HTTP request by way of the proxy that Upstream names.
func (d *Dialer) Relay() http.RoundTripper { return d.transport(pool{purpose: Command}) }
