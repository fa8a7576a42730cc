package sandbox

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"ambit/internal/host/sandbox/shim"
	"ambit/internal/policy/shell"
	"ambit/internal/testkit"
)

func TestASupervisorBeneathSudoStartsNothingWithoutAFreshVoucher(t *testing.T) {
	l, theirs, err := openLink()
	testkit.Must(t, err)
	socket, name, err := listenForKeepers()
	testkit.Must(t, err)
	cmd := &exec.Cmd{
		Path: self(), Args: []string{supervisorName}, Env: []string{vouchersVariable + "=1"},
		ExtraFiles: append(theirs, socket),
	}
	testkit.Must(t, cmd.Start())
	closeAll(cmd.ExtraFiles)
	t.Cleanup(func() {
		l.close()
		testkit.Must(t, cmd.Wait())
	})
	testkit.Must(t, l.send(message{}))
	expect := func(step string, m message, failure string) {
		t.Helper()
		testkit.Must(t, l.send(m, os.Stderr))
		reply, _, err := l.receive()
		if testkit.Must(t, err); reply.Failure != failure {
			t.Fatalf("%s: the answer is %+v", step, reply)
		}
	}
	offered := message{Offer: &offer{Call: shell.Elevation{Argv: []string{"/bin/true"}}}}
	started := message{Start: &start{Argv: []string{"/bin/true"}, Numbers: []int{2}}}
	vouch := func() int {
		conn, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		testkit.Must(t, err)
		testkit.Must(t, syscall.Connect(conn, &syscall.SockaddrUnix{Name: shim.SocketPrefix + name}))
		return conn
	}

	expect("an offer with none", offered, noVoucher)
	expect("a start with none", started, noVoucher)

	testkit.Must(t, syscall.Close(vouch()))
	expect("after the keeper has gone", offered, noVoucher)

	conn := vouch()
	expect("an offer with one", offered, "")
	testkit.Must(t, syscall.Close(conn))
	expect("a start after the keeper has gone", started, noVoucher)

	conn = vouch()
	defer func() { testkit.Must(t, syscall.Close(conn)) }()
	expect("an offer with another", offered, "")
	expect("its start", started, "")
	expect("a second start", started, noVoucher)
	expect("a second offer", offered, noVoucher)
}
