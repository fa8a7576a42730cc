package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"ambit/internal/policy/perimeter"
)

// A Purpose says why a connection is made.
type Purpose string

// The purposes.
const (
	Model     Purpose = "model"     // the chosen model's server
	Discovery Purpose = "discovery" // looking for a runtime; it never leaves this host
	Pull      Purpose = "pull"      // a model that this host's runtime is asked to download
	WebFetch  Purpose = "webfetch"  // a page that the gate allowed
	Command   Purpose = "command"   // a confined command's connection, which the gate allowed
	Hub       Purpose = "hub"       // the hub that this host is enrolled with
	Discord   Purpose = "discord"   // the bridge, and `ambit send`
	MCP       Purpose = "mcp"       // a configured MCP server, and its login
)

const (
	connectTimeout = 15 * time.Second
	maxRedirects   = 10
	maxHeaderBytes = 256 << 10
)

// Options configure a Dialer.
type Options struct {
	Getenv func(string) string // for the proxy variables; nil means that there are none
	// Authorities to trust beside the system's and those of SSL_CERT_FILE and NODE_EXTRA_CA_CERTS.
	CAFiles   []string
	Perimeter perimeter.Perimeter
	Log       Log // nil only where no request is made
}

// A Dialer makes connections. It is safe for concurrent use.
type Dialer struct {
	proxy       func() func(*url.URL) (*url.URL, error)
	authorities func() authorities
	log         Log
	perimeter   atomic.Pointer[perimeter.Perimeter]

	mu         sync.Mutex
	transports map[pool]*http.Transport
	lookups    map[string]*lookup
}

// New returns a Dialer. It does no work until first use.
func New(o Options) *Dialer {
	either := func(upper, lower string) string {
		if o.Getenv == nil {
			return ""
		}
		if v := o.Getenv(upper); v != "" {
			return v
		}
		return o.Getenv(lower)
	}
	d := &Dialer{
		log:         o.Log,
		authorities: sync.OnceValue(func() authorities { return loadAuthorities(o) }),
		transports:  map[pool]*http.Transport{},
		lookups:     map[string]*lookup{},
		proxy: sync.OnceValue(func() func(*url.URL) (*url.URL, error) {
			return (&httpproxy.Config{
				HTTPProxy:  either("HTTP_PROXY", "http_proxy"),
				HTTPSProxy: either("HTTPS_PROXY", "https_proxy"),
				NoProxy:    either("NO_PROXY", "no_proxy"),
			}).ProxyFunc()
		}),
	}
	d.perimeter.Store(&o.Perimeter)
	return d
}

// Client returns a new client, which the caller may adjust, on the connections
// kept for p. It has no overall timeout. A redirect to another origin is
// returned, not followed: neither a key nor an approval extends to that origin.
func (d *Dialer) Client(p Purpose) *http.Client { return d.ClientTrusting(p, "") }

// ClientTrusting is Client with the authorities in the PEM text ca, if there is any, in place of the system's.
func (d *Dialer) ClientTrusting(p Purpose, ca string) *http.Client {
	return &http.Client{Transport: recording{d, pool{purpose: p, ca: ca}}, CheckRedirect: sameOrigin}
}

// A pool is the connections that requests may share.
type pool struct {
	purpose Purpose
	ca      string
	roots   *x509.CertPool // nil for the system's
}

func (d *Dialer) transport(key pool) *http.Transport {
	p := key.purpose
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.transports[key]; t != nil {
		return t
	}
	t := &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return d.DialContext(ctx, p, address)
		},
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     p != WebFetch, // a compressing proxy holds back a stream
		DisableKeepAlives:      p == WebFetch, // A reused connection would skip the next call's guard.
	}
	if p != Discovery {
		t.Proxy, t.OnProxyConnectResponse = d.proxyFor, proxyRefusal
	}
	if key.roots != nil {
		t.TLSClientConfig = &tls.Config{RootCAs: key.roots}
	}
	if key.ca != "" {
		t.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		t.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(key.ca))
	}
	d.transports[key] = t
	return t
}

func (d *Dialer) proxyFor(r *http.Request) (*url.URL, error) {
	via, err := d.upstream(r.URL)
	if g := guardOf(r.Context()); g != nil {
		g.proxied.Store(via != nil)
	}
	return via, err
}

// proxyRefusal gives a proxy's refusal an error type. net/http reports it only as text.
func proxyRefusal(_ context.Context, via *url.URL, _ *http.Request, answer *http.Response) error {
	if answer.StatusCode/100 != 4 {
		return nil
	}
	err := fmt.Errorf("the proxy %s answered %d %s", via.Host, answer.StatusCode, http.StatusText(answer.StatusCode))
	return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
}

func sameOrigin(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	if len(via) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}

// DialContext opens a TCP connection to address, a host and port, with no proxy.
func (d *Dialer) DialContext(ctx context.Context, p Purpose, address string) (net.Conn, error) {
	t, err := TargetOf(&url.URL{Host: address})
	if err != nil {
		return nil, err
	}
	if err := d.RuledOut(t); err != nil { // before the name is sent to a name server
		return nil, err
	}
	return d.dial(ctx, p, t, address)
}

// DialAt connects to t at ip, one of its addresses.
func (d *Dialer) DialAt(ctx context.Context, p Purpose, t Target, ip netip.Addr) (net.Conn, error) {
	return d.dial(ctx, p, t, netip.AddrPortFrom(ip, t.Port).String())
}

func (d *Dialer) dial(ctx context.Context, p Purpose, t Target, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{
		Timeout: connectTimeout,
		// Control runs for each resolved address, just before the connect.
		Control: func(_, resolved string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(resolved)
			if err != nil {
				return err
			}
			if err := check(p, to); err != nil {
				return err
			}
			if bounds := d.Perimeter(); len(bounds) > 0 {
				if err := refuse(bounds.Excludes(t.Place(to.Addr()))); err != nil {
					return err
				}
			}
			if g := guardOf(ctx); g != nil && !g.proxied.Load() {
				return g.check(d.Perimeter(), t, to.Addr())
			}
			return nil
		},
	}
	// If OnHost says that a name is this host, DNS must not lead the connection elsewhere.
	own := ownAddresses(host)
	if len(own) == 0 {
		return dialer.DialContext(ctx, "tcp", address)
	}
	var first error
	for _, ip := range own {
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// check decides every connection. Through a proxy, to is the proxy's address.
func check(p Purpose, to netip.AddrPort) error {
	switch p {
	case Model, MCP, Hub, WebFetch, Command, Discord:
		return nil
	case Discovery, Pull:
		if isOwn(to.Addr()) {
			return nil
		}
		return &RefusedError{fmt.Errorf("a %s connection may not reach %s", p, to)}
	}
	return errors.New("a connection has no known purpose")
}
