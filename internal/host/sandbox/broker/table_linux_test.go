package broker

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox/landlock"
	"ambit/internal/testkit"
)

// knownTo returns the calls of an architecture, as x/sys/unix has them.
func knownTo(t *testing.T, arch string) map[string]uint32 {
	t.Helper()
	dir, err := exec.Command(testkit.Need(t, "go"), "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		t.Fatal(err)
	}
	source := contentOf(t, filepath.Join(strings.TrimSpace(string(dir)), "zsysnum_linux_"+arch+".go"))
	calls := map[string]uint32{}
	for _, m := range regexp.MustCompile(`(SYS_\w+) += (\d+)`).FindAllStringSubmatch(source, -1) {
		nr, _ := strconv.Atoi(m[2])
		calls[m[1]] = uint32(nr)
	}
	if len(calls) < 300 {
		t.Fatalf("only %d calls were found for %s", len(calls), arch)
	}
	return calls
}

func contentOf(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryCallIsListedOnce(t *testing.T) {
	known := knownTo(t, runtime.GOARCH)
	hosts := []Features{
		{}, {Landlock: landlock.Renames, TakeSockets: true}, {Landlock: landlock.UDP, TakeSockets: true},
	}
	for i, f := range hosts {
		times := map[uint32]int{}
		for _, l := range listings(table(f, i%2 == 0), f) {
			for _, nr := range l.calls {
				times[nr]++
			}
		}
		for name, nr := range known {
			if times[nr] != 1 {
				t.Errorf("%+v: %s is listed %d times; list it once, as harmless, judged or refused", f, name, times[nr])
			}
		}
	}
}

// The tables of another architecture cannot be run here, so this reads them.
func TestEveryCallIsNamedForEachArchitecture(t *testing.T) {
	for _, arch := range []string{"amd64", "arm64"} {
		var source strings.Builder
		files := []string{"table_linux", "table_linux_" + arch, "table_fixed_linux", "filter_linux", "ipc_linux"}
		for _, name := range files {
			source.WriteString(contentOf(t, name+".go"))
		}
		named := regexp.MustCompile(`SYS_\w+`).FindAllString(source.String(), -1)
		for name := range maps.Keys(knownTo(t, arch)) {
			if !slices.Contains(named, name) {
				t.Errorf("%s: %s is not listed", arch, name)
			}
		}
	}
}

func TestACallThatIsNotListedFails(t *testing.T) {
	listed := listings(table(Features{}, false), Features{})
	for i := range listed {
		listed[i].calls = slices.DeleteFunc(listed[i].calls, func(nr uint32) bool { return nr == unix.SYS_GETPPID })
	}
	err := landlock.OnSpareThread(func() error {
		if _, err := install(filter(listed), 0); err != nil {
			return err
		}
		wants := map[uintptr]unix.Errno{unix.SYS_GETPPID: unix.ENOSYS, unix.SYS_GETPID: 0, unix.SYS_CHROOT: unix.EPERM}
		for nr, want := range wants {
			if _, _, errno := unix.RawSyscall(nr, 0, 0, 0); !errors.Is(errno, want) {
				t.Errorf("call %d: want error %d, got %d", nr, want, errno)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
