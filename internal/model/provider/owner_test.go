package provider_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"ambit/internal/testkit"
	"ambit/internal/text/hint"
)

func TestAnotherPersonsServerIsUsedOnlyByName(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	t.Setenv("GODEBUG", "multipathtcp=0") // Only a plain socket shows a change of its owner.
	socket, err := listen(t, "127.0.0.1:8000", compatible(`{"id":"m"}`)).Listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		owner        int
		sudoer, name string
		used         bool
	}{
		{1234, "", "", false}, {1234, "1235", "", false},
		{1234, "", "vllm/m", true}, {1234, "1234", "", true}, {998, "", "", true}, {61200, "", "", true},
	} {
		_ = socket.Control(func(fd uintptr) { err = syscall.Fchown(int(fd), c.owner, -1) })
		if err != nil {
			t.Skip("only root can give a socket to another user")
		}
		_, err := catalog(t, "{}", map[string]string{"SUDO_UID": c.sudoer}).Open(t.Context(), c.name)
		if (err == nil) != c.used || !c.used && !strings.Contains(hint.Of(err), "vllm/m is served by another user") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
