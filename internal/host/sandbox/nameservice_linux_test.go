package sandbox_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

// daemonAt answers each request by a function. It returns one that tells all that it has been sent.
func daemonAt(t *testing.T, socket string, answer func(request []byte) []byte) (heard func() string) {
	t.Helper()
	must(os.MkdirAll(filepath.Dir(socket), 0o755))
	l := got(net.Listen("unix", socket))
	t.Cleanup(func() { _ = l.Close() })
	var mu sync.Mutex
	var all []byte
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				request := make([]byte, 4096)
				for n, err := conn.Read(request); err == nil; n, err = conn.Read(request) {
					mu.Lock()
					all = append(all, request[:n]...)
					mu.Unlock()
					_, _ = conn.Write(answer(request[:n]))
				}
			}()
		}
	}()
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return string(all)
	}
}

func hideTheHostsDaemons() {
	// With no server named, the resolver is this namespace's loopback.
	if _, err := os.Stat("/etc/resolv.conf"); err == nil {
		must(unix.Mount("/dev/null", "/etc/resolv.conf", "", unix.MS_BIND, ""))
	}
	must(unix.Mount("", "/run", "tmpfs", 0, ""))
	must(unix.Mount("", "/var/lib", "tmpfs", 0, ""))
}

func words(values ...uint32) string {
	return string(got(binary.Append(nil, binary.NativeEndian, values)))
}

func TestTheNameCacheFindsUsersButCarriesNoHost(t *testing.T) {
	testkit.Need(t, "getent")
	if !testkit.InMountns(t) {
		return
	}
	hideTheHostsDaemons()
	heard := daemonAt(t, "/run/nscd/socket", func(request []byte) []byte {
		if bytes.Contains(request, []byte("cached")) {
			return []byte(words(2, 1, 7, 2, 4242, 4242, 1, 2, 3) + "cached\x00x\x00\x00/\x00sh\x00")
		}
		return []byte(words(2, ^uint32(0), 0, 0, 0, 0, 0, 0, 0))
	})
	for _, rung := range supervisedRungs(t, "full", "no pidfd_getfd", "no atomic inject") {
		for _, rules := range []string{"", "network|*|deny"} {
			r := newRig(t, rung.host, rules)
			r.works("getent passwd cached; getent hosts 127.0.0.1 | grep -c localhost", "cached:x:4242:4242::/:sh\n1")
			r.run("getent hosts " + canary + ".invalid || getent ahosts " + canary + ".invalid")
		}
	}
	if strings.Contains(heard(), canary) {
		t.Errorf("the daemon heard %q", heard())
	}
	newRig(t, bare(), allowAll).run("getent hosts " + canary + ".invalid")
	if !strings.Contains(heard(), canary) {
		t.Error("even with no sandbox, the daemon is not asked for hosts")
	}
}

func TestOtherNameServicesAreJudgedByRequest(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	hideTheHostsDaemons()
	size := uint32(len(canary))
	for socket, c := range map[string]struct{ user, other string }{
		"/run/nscd/socket":         {words(2, 0, 1) + "u", words(2, 10, size) + canary},
		"/var/lib/sss/pipes/nss":   {words(17, 0x11, 0, 0) + "u", words(16+size, 0x51, 0, 0) + canary},
		"/run/nslcd/socket":        {"\x00\x00\x00\x02\x00\x08\x00\x01u", "\x00\x00\x00\x02\x00\x05\x00\x01" + canary},
		"/run/samba/winbindd/pipe": {words(16, 1, 0, 0), words(16+size, 40) + canary + words(0, 0)},
		"/run/systemd/userdb/io.systemd.DynamicUser": {
			`{"method":"io.systemd.UserDatabase.GetUserRecord"}` + "\x00",
			`{"method":"io.systemd.Unit.List","x":"` + canary + `"}` + "\x00",
		},
	} {
		heard := daemonAt(t, socket, func([]byte) []byte { return []byte("{}\x00") })
		send := func(requests ...string) string {
			lines := []string{fmt.Sprintf("s = socket.socket(1); s.connect(%q)", socket)}
			for _, request := range requests {
				lines = append(lines, fmt.Sprintf("s.send(bytes.fromhex('%x')); assert s.recv(9)", request))
			}
			return python(strings.Join(lines, "\n"))
		}
		r := newRig(t, supervisedHost(t), "network|*|deny")
		r.works(send(c.user), "")
		r.refuses(send(c.other), `network "*": deny`)
		if !strings.Contains(socket, "nslcd") { // which takes one request on a connection
			r.refuses(send(c.user, c.other), `network "*": deny`)
		}
		if strings.Contains(heard(), canary) {
			t.Errorf("%s heard %q", socket, heard())
		}
		r.rules = allowAll
		r.works(send(c.other), "")
		r.rules = "network|unix:" + socket + "|deny"
		r.refuses(send(c.user), socket)
	}
}

func TestTheUserDatabaseGivesNoPasswordHash(t *testing.T) {
	testkit.Need(t, "python3")
	if !testkit.InMountns(t) {
		return
	}
	hideTheHostsDaemons()
	const socket = "/run/systemd/userdb/io.systemd.Multiplexer"
	record := `"record":{"userName":"ana","privileged":{"hashedPassword":["` + canary + `"]}}`
	daemonAt(t, socket, func([]byte) []byte {
		return []byte(`{"continues":true,"parameters":{` + record + "}}\x00" + `{"parameters":{` + record + "}}\x00")
	})
	const public = `"parameters":{"incomplete":true,"record":{"userName":"ana"}}}`
	newRig(t, supervisedHost(t), "").works(python(`s = socket.socket(1); s.connect("`+socket+`")
s.send(b'{"method":"io.systemd.UserDatabase.GetUserRecord","more":true}\0'); s.shutdown(socket.SHUT_WR)
print(s.makefile().read().replace("\0", "\n"))`), `{"continues":true,`+public+"\n{"+public)
}
