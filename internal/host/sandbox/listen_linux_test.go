package sandbox_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"ambit/internal/host/gate"
	"ambit/internal/policy/effect"
	"ambit/internal/testkit"
)

func TestEveryListenReachesTheGate(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InNetns(t) {
		return
	}
	const tcp, udp, stream, datagram = "2, 1", "2, 2", "1, 1", "1, 2"
	for _, rung := range supervisedRungs(t, "full", "no pidfd_getfd") {
		r := newRig(t, rung.host, allowAll)
		for _, c := range []struct{ kind, steps, want string }{
			{tcp, "s.bind(('127.0.0.1', 8000)); s.listen()", "127.0.0.1:8000"},
			{"10, 1", "s.bind(('::1', 8000)); s.listen()", "[::1]:8000"},
			{tcp, "s.listen()", "0.0.0.0:0"},
			{tcp, "s.bind(('', 0))", ""},
			{udp, "s.bind(('', 5514))", "0.0.0.0:5514"},
			{udp, "s.bind(('127.0.0.1', 5514))", "127.0.0.1:5514"},
			{stream, "s.bind(b'\\0name'); s.listen()", "unix:@name"},
			{stream, "s.bind(b'\\0client')", ""},
			{stream, "s.bind(''); s.listen()", "unix:@"},
			{stream, "s.bind('socket'); s.listen()", "unix:" + r.root + "/socket"},
			{stream, "s.bind(os.environ['TMPDIR'] + '/socket'); s.listen()", ""},
		} {
			r.works(python("s = socket.socket("+c.kind+"); "+c.steps), "")
			var listens []string
			for _, a := range r.requests() {
				if a.Listens && a.Permission == effect.Network {
					listens = append(listens, a.Address)
				}
			}
			if !slices.Equal(listens, strings.Fields(c.want)) {
				t.Errorf("%s: %s: listens %q, want %q", rung.name, c.steps, listens, c.want)
			}
		}
		r.rules = allowAll + "; network|*|deny"
		r.refuses(python("socket.socket("+udp+").bind(('', 5514))"), `network "*": deny`)
		const passCredentials = "s.setsockopt(1, 16, 1); " // With it, even a connect that fails gives a name.
		for steps, want := range map[string]string{
			"s.bind(b'\\0first'); " +
				"c.bind(s.fileno(), b'\\1\\0' + os.environb[b'TMPDIR'] + b'/x\\0', 110)": "unix:@first",
			passCredentials + "s.connect_ex(b'\\0nobody')": "unix:@",
		} {
			r.rules = allowAll
			r.works(python("s = socket.socket(1); "+steps+"; s.listen()"), "")
			if !slices.ContainsFunc(r.requests(), func(a effect.Access) bool {
				return a.Listens && a.Address == want
			}) {
				t.Errorf("%s: the listen was not judged: %+v", steps, r.requests())
			}
		}
		r.rules = allowAll + "; network|unix:@log|deny"
		r.run(python("socket.socket(" + datagram + ").bind(b'\\0log')"))
		if !slices.ContainsFunc(r.requests(), func(a effect.Access) bool {
			return a.Listens && a.Address == "unix:@log"
		}) {
			t.Errorf("a datagram socket was not judged: %+v", r.requests())
		}
	}
}

// answerAfterAStranger serves UDP. Before each answer, another socket sends to the client.
func answerAfterAStranger(t *testing.T, host string) netip.AddrPort {
	t.Helper()
	network := "udp4"
	if strings.Contains(host, ":") {
		network = "udp6"
	}
	server, stranger := got(net.ListenPacket(network, host+":0")), got(net.ListenPacket(network, host+":0"))
	t.Cleanup(func() { _, _ = server.Close(), stranger.Close() })
	go func() {
		for {
			_, client, err := server.ReadFrom(make([]byte, 9))
			if err != nil {
				return
			}
			_, _ = stranger.WriteTo([]byte("stranger"), client)
			_, _ = server.WriteTo([]byte("answer"), client)
		}
	}()
	return netip.MustParseAddrPort(server.LocalAddr().String())
}

func TestAUDPClientHearsOnlyItsPeers(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InNetns(t) {
		return
	}
	for _, c := range []struct{ host, family, prefix, rung string }{
		{"127.0.0.1", "2", "", "full"}, {"[::1]", "10", "", "full"}, {"127.0.0.1", "10", "::ffff:", "full"},
		{"127.0.0.1", "2", "", "no pidfd_getfd"},
	} {
		server := answerAfterAStranger(t, c.host)
		to := fmt.Sprintf("('%s%s', %d)", c.prefix, server.Addr(), server.Port())
		client := func(first string) string {
			return python("s = socket.socket(" + c.family + ", 2); s.settimeout(9); " + first +
				"s.sendto(b'x', " + to + "); print(s.recv(99).decode())")
		}
		host := supervisedRungs(t, c.rung)[0].host
		r := newRig(t, host, allowAll+"; network|*|deny; network|"+server.String()+"|allow")
		for _, first := range []string{"", "s.bind(('', 0)); ", "s.connect(" + to + "); "} {
			r.works(client(first), "answer")
		}
		const detachFilter = "s.setsockopt(1, 27, 0); "
		r.refuses(client(detachFilter), `network "*": deny`)
		r.rules = allowAll
		r.works(client("s.bind(('', 0)); "), "stranger")

		r.rules = allowAll + "; network|*|ask"
		asker := &person{answer: func(gate.Question) gate.Choice { return gate.Once }}
		r.asker = asker
		if o := r.run(client("s.bind(('', 0)); ")); o.code != 0 || len(asker.questions()) != 1 {
			t.Errorf("%d questions: %s", len(asker.questions()), o)
		}
	}
}

func TestABroadcastAsksToHearItsAnswers(t *testing.T) {
	testkit.Need(t, "python3")
	testkit.Need(t, "ip")
	if !testkit.InNetns(t) {
		return
	}
	for _, line := range []string{
		"address add 192.0.2.1/24 broadcast + dev lo", "route add default dev lo src 192.0.2.1",
	} {
		must(exec.CommandContext(t.Context(), "ip", strings.Fields(line)...).Run())
	}
	port := answerAfterAStranger(t, "0.0.0.0").Port()
	for host, questions := range map[string]int{
		"192.0.2.255": 1, "255.255.255.255": 1, "224.0.0.1": 1, "192.0.2.1": 0,
	} {
		send := fmt.Sprintf("s = socket.socket(2, 2); s.settimeout(9); s.setsockopt(1, socket.SO_BROADCAST, 1); "+
			"s.sendto(b'x', ('%s', %d)); ", host, port)
		allowed := fmt.Sprintf("; network|%s:%d|allow", host, port)
		r := newRig(t, supervisedHost(t), allowAll+"; network|*|ask"+allowed)
		asker := &person{answer: func(gate.Question) gate.Choice { return gate.Once }}
		r.asker = asker
		o := r.run(python(send + "s.recv(99); print(s.recv(99).decode())"))
		if strings.TrimSpace(o.output) != "answer" || len(asker.questions()) != questions {
			t.Errorf("%s: %d questions: %s", host, len(asker.questions()), o)
		}
		// A program that only sends needs no more than leave to send.
		r.rules = allowAll + "; network|*|deny" + allowed
		o = r.run(python(send + "print('sent')"))
		if o.code != 0 || strings.Contains(o.String(), `network "*": deny`) != (questions > 0) {
			t.Errorf("%s, under a deny: %s", host, o)
		}
	}
}

func TestAUDPSocketThatHasSentNothingIsDeafUnderADeny(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InNetns(t) {
		return
	}
	r := newRig(t, supervisedHost(t), allowAll+"; network|*|deny")
	// Even a write that fails gives the socket a port.
	for _, first := range []string{"s.bind(('', 0))", "c.write(s.fileno(), b'x', 1)"} {
		must(os.RemoveAll(r.root + "/port"))
		go func() {
			for t.Context().Err() == nil {
				if port, _ := os.ReadFile(r.root + "/port"); len(port) > 0 {
					_ = only(got(net.Dial("udp", "127.0.0.1:"+string(port))).Write([]byte("stranger")))
					must(os.Remove(r.root + "/port"))
					return
				}
				time.Sleep(time.Millisecond)
			}
		}()
		r.works(python("s = socket.socket(2, 2); s.settimeout(9); "+first+`
os.write(os.open("port", os.O_CREAT | os.O_WRONLY), b"%d" % s.getsockname()[1])
while os.path.exists("port"): os.sched_yield()
own = socket.socket(2, 2); own.settimeout(9); own.bind(("", 0))
s.sendto(b"own", ("127.0.0.1", own.getsockname()[1]))
own.sendto(*own.recvfrom(99))
print(s.recv(99).decode())`), "own")
	}
}
