package socktable

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func TestBothSourcesFindEveryReceiver(t *testing.T) {
	if !testkit.InNetns(t) {
		return
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	bound := func(p Protocol, family, port int, listens bool) uint64 {
		fd, err := unix.Socket(family, map[Protocol]int{TCP: unix.SOCK_STREAM, UDP: unix.SOCK_DGRAM}[p], 0)
		check(err)
		t.Cleanup(func() { _ = unix.Close(fd) })
		check(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
		check(unix.Bind(fd, map[int]unix.Sockaddr{
			unix.AF_INET: &unix.SockaddrInet4{Port: port}, unix.AF_INET6: &unix.SockaddrInet6{Port: port},
		}[family]))
		if listens && p == TCP {
			check(unix.Listen(fd, 1))
		}
		var stat unix.Stat_t
		check(unix.Fstat(fd, &stat))
		return stat.Ino
	}
	want := map[Protocol][]uint64{}
	for _, p := range []Protocol{TCP, UDP} {
		for range 100 { // These take more than one piece of a dump.
			want[p] = append(want[p], bound(p, unix.AF_INET, 8000, true), bound(p, unix.AF_INET6, 8000, true))
		}
		bound(p, unix.AF_INET, 8001, true)
	}
	bound(TCP, unix.AF_INET, 8000, false)
	var table Table
	defer table.Close()
	for p, want := range want {
		slices.Sort(want)
		for name, find := range map[string]func(Protocol, uint16) ([]uint64, error){
			"sock_diag": table.diag.receivers, "/proc": listedReceivers,
		} {
			found, err := find(p, 8000)
			if table.diag.lacking[p] && err != nil {
				testkit.Lacks(t, "the kernel has no sock_diag")
			}
			if slices.Sort(found); err != nil || !slices.Equal(found, want) {
				t.Errorf("%s, protocol %d: %v, found %v, want %v", name, p, err, found, want)
			}
		}
	}
}
