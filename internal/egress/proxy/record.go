package proxy

import (
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync/atomic"

	"ambit/internal/egress"
	"ambit/internal/record/audit"
)

const maxRefusals = 1000 // destinations recorded as refused for one command

// A transfer is one request or tunnel. The gate records it before it starts; its size is known only at the end.
type transfer struct {
	to      egress.Target
	proxied bool
	peer    atomic.Pointer[netip.AddrPort]
	sent    atomic.Int64
}

func (t *transfer) connected(conn net.Conn) {
	if peer, err := netip.ParseAddrPort(conn.RemoteAddr().String()); err == nil {
		t.peer.Store(&peer)
	}
}

// watch returns r, counted as it is sent.
func (t *transfer) watch(r *http.Request) *http.Request {
	r = r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) {
			t.connected(info.Conn)
			t.sent.Add(int64(len(r.URL.RequestURI())))
		},
		WroteHeaderField: func(name string, values []string) {
			for _, value := range values {
				t.sent.Add(int64(len(name) + len(value)))
			}
		},
	}))
	r.Body = counted{r.Body, &t.sent}
	return r
}

type counted struct {
	io.ReadCloser
	n *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.n.Add(int64(n))
	return n, err
}

func (c *command) record(t *transfer, err error) {
	e := audit.Egress{Destination: t.to.String(), Purpose: string(egress.Command), Bytes: t.sent.Load()}
	switch peer := t.peer.Load(); {
	case peer != nil:
		e.Address, e.OffHost = peer.String(), t.proxied || !egress.Target{IP: peer.Addr()}.OnHost()
	case refused(err) && c.firstRefusal(t.to):
		e.Refused, e.OffHost = true, !t.to.OnHost()
	default:
		return
	}
	_ = c.dialer.Record(c.ctx, e) // The transfer is over. If the log is broken, the gate's next record fails.
}

func (c *command) firstRefusal(t egress.Target) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := !c.refusals[t] && len(c.refusals) < maxRefusals
	if first {
		c.refusals[t] = true
	}
	return first
}
