package bench

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// connector serves for ever, or prints the seconds that 2,000 connections take: to a port, or to a server of its own.
const connector = `import socket, sys, time
server = socket.create_server(("127.0.0.1", 0), backlog=4096)
if sys.argv[1] == "serve":
    print(server.getsockname()[1], file=open("port", "w"), flush=True)
    while True: server.accept()[0].close()
own, began = sys.argv[1] == "own", time.monotonic()
to = server.getsockname() if own else ("127.0.0.1", int(sys.argv[1]))
for _ in range(2000):
    socket.create_connection(to).close()
    if own: server.accept()[0].close()
print(time.monotonic() - began)
`

// BenchmarkSandboxConnect connects to the command's own server, to another command's, and to an allowed address.
func BenchmarkSandboxConnect(b *testing.B) {
	testkit.Need(b, "python3")
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer outside.Close()
	go func() {
		for conn, err := outside.Accept(); err == nil; conn, err = outside.Accept() {
			_ = conn.Close()
		}
	}()
	allowed := strconv.Itoa(outside.Addr().(*net.TCPAddr).Port)
	h := testkit.NewHost(b, `{"permission": {"bash": "allow",
		"network": {"*": "deny", "localhost:`+allowed+`": "allow"}}}`)
	h.Write("connector.py", connector)
	const run = "python3 -IS connector.py "
	const serve = "rm -f port; " + run + "serve >/dev/null 2>&1 & until test -s port; do sleep 0.02; done"
	for name, to := range map[string]string{"own": "own", "session": "$(<port)", "allowed": allowed} {
		b.Run(name, func(b *testing.B) {
			seconds := func(output string) (n float64) {
				if _, err := fmt.Sscan(strings.TrimSpace(output), &n); err != nil {
					b.Fatalf("the script printed %q", output)
				}
				return n
			}
			var bare, confined []float64
			for b.Loop() {
				bare = append(bare, seconds(h.Shell(serve+"; trap 'kill $!' EXIT; "+run+to)))
				h.Model.Add(fakemodel.Bash(serve), fakemodel.Bash(run+to), fakemodel.Say("done"))
				h.Run("run", "go")
				confined = append(confined, seconds(h.Told()[1]))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(testkit.Median(bare)*1000, "bare-ms")
			b.ReportMetric(testkit.Median(confined)/testkit.Median(bare), "x-bare")
		})
	}
}
