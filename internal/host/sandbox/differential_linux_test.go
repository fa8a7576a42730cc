package sandbox_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/sandbox"
)

const operationsPerSeed = 1000

// A monkey makes random file calls in its current folder, and prints each with its result. No path
// can lead out of that folder: ".." only follows a name, and the text of a link always ends in a name.
type monkey struct {
	*rand.Rand
	top  string
	fds  [5]int
	said []string
}

func pick[T any](m *monkey, from ...T) T { return from[m.IntN(len(from))] }

// noted picks an argument, and notes it for the line.
func noted[T any](m *monkey, from ...T) T {
	choice := pick(m, from...)
	m.said = append(m.said, fmt.Sprintf("%.60s", fmt.Sprintf("%#v", choice)))
	return choice
}

func (m *monkey) name() string {
	return pick(m, "a", "a", "b", "c", "d", "d", "link", "\xff\xfe", "x (deleted)", "vault", "key")
}

func (m *monkey) spell(endings ...string) string {
	parts := []string{pick(m, "", "", "", "", "", "./", "TOP/", "/proc/self/cwd/")}
	for range pick(m, 0, 0, 0, 1, 1, 2) {
		parts = append(parts, m.name(), pick(m, "/", "/", "/", "//", "/./", "/../"))
	}
	return strings.Replace(noted(m, strings.Join(parts, "")+m.name()+pick(m, endings...)), "TOP", m.top, 1)
}

func (m *monkey) path() string {
	if m.IntN(25) == 0 {
		return noted(m, "", ".", strings.Repeat("n", 256), strings.Repeat("./", 2048))
	}
	return m.spell("", "", "", "", "", "", "", "", "/", "//", "/.", "/..")
}

func (m *monkey) fd() int { return m.fds[noted(m, 0, 1, 2, 3, 4)] }

func (m *monkey) dir() int {
	if m.IntN(5) == 0 {
		return m.fd()
	}
	return unix.AT_FDCWD
}

// mode lets the owner list a folder: one that cannot be listed cannot be judged, so the broker refuses to move it.
func (m *monkey) mode() uint32 {
	return noted[uint32](m, 0o777, 0o755, 0o755, 0o700, 0o1777, 0o555, 0o500)
}
func (m *monkey) follow() int {
	return noted(m, 0, 0, unix.AT_SYMLINK_NOFOLLOW, unix.AT_EMPTY_PATH, 0x40000)
}

func (m *monkey) open() error {
	flags := pick(m, unix.O_RDONLY, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR) | unix.O_NONBLOCK
	for range m.IntN(3) {
		flags |= pick(m, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND,
			unix.O_NOFOLLOW, unix.O_DIRECTORY, unix.O_CLOEXEC, unix.O_PATH, unix.O_TMPFILE)
	}
	name := m.path()
	if m.IntN(10) == 0 {
		name = byNumber(m.fd())
	}
	fd, err := unix.Openat(m.dir(), name, noted(m, flags), m.mode())
	if err != nil {
		return err
	}
	content := make([]byte, 32)
	n, _ := unix.Pread(fd, content, 0)
	_, _ = unix.Pwrite(fd, []byte{byte('a' + m.IntN(26))}, 16)
	noted(m, string(content[:max(n, 0)]))
	noted(m, got(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)))
	noted(m, got(unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0))&(unix.O_ACCMODE|unix.O_APPEND|unix.O_NONBLOCK))
	slot := &m.fds[m.IntN(len(m.fds)-1)] // the last stays closed
	_ = unix.Close(*slot)
	*slot = got(unix.FcntlInt(uintptr(fd), unix.F_DUPFD, 100))
	return unix.Close(fd)
}

type operation struct {
	name string
	do   func() error
}

func (m *monkey) operations() []operation {
	owner := func() int { return noted(m, -1, os.Getuid(), 12345) }
	times := func() []unix.Timespec {
		return noted(m, nil, []unix.Timespec{{Sec: 5}, {Sec: m.Int64N(1000), Nsec: 7}},
			[]unix.Timespec{{Sec: 5}, {Nsec: unix.UTIME_OMIT}})
	}
	const note = "user.note"
	return []operation{
		{"open", m.open}, {"open", m.open}, {"open", m.open}, {"open", m.open},
		{"mkdir", func() error { return unix.Mkdirat(m.dir(), m.path(), m.mode()) }},
		{"mknod", func() error {
			return unix.Mknodat(m.dir(), m.path(),
				noted[uint32](m, 0, unix.S_IFREG, unix.S_IFIFO, unix.S_IFDIR, unix.S_IFLNK)|m.mode(), 0)
		}},
		{"symlink", func() error { return unix.Symlinkat(m.spell("", "", "", "/"), m.dir(), m.path()) }},
		{"unlink", func() error { return unix.Unlinkat(m.dir(), m.path(), noted(m, 0, 0, 0, 1)) }},
		{"unlink", func() error { return unix.Unlinkat(m.dir(), m.path(), noted(m, 0, unix.AT_REMOVEDIR)) }},
		{"link", func() error {
			return unix.Linkat(m.dir(), m.path(), m.dir(), m.path(), noted(m, 0, 0, unix.AT_SYMLINK_FOLLOW, 1))
		}},
		{"rename", func() error {
			return unix.Renameat2(m.dir(), m.path(), m.dir(), m.path(),
				noted[uint](m, 0, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE, 3))
		}},
		{"truncate", func() error { return unix.Truncate(m.path(), noted[int64](m, 0, 3, 40, -1)) }},
		{"chmod", func() error {
			defer func() { _ = unix.Chmod(m.top, 0o755) }()
			return unix.Fchmodat(m.dir(), m.path(), m.mode(), noted(m, 0, 0, unix.AT_SYMLINK_NOFOLLOW))
		}},
		{"fchmod", func() error { return unix.Fchmod(m.fd(), m.mode()|0o700) }},
		{"chown", func() error { return unix.Fchownat(m.dir(), m.path(), owner(), owner(), m.follow()) }},
		{"fchown", func() error { return unix.Fchown(m.fd(), owner(), owner()) }},
		{"utimens", func() error { return unix.UtimesNanoAt(m.dir(), m.path(), times(), m.follow()) }},
		{"futimens", func() error { return only(raw(unix.SYS_UTIMENSAT, uintptr(m.fd()), 0, 0, uintptr(m.follow()))) }},
		{"setxattr", func() error {
			set := []func(string, string, []byte, int) error{unix.Setxattr, unix.Lsetxattr}[noted(m, 0, 1)]
			return set(m.path(), note, []byte(m.name()), noted(m, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE))
		}},
		{"removexattr", func() error {
			return []func(string, string) error{unix.Removexattr, unix.Lremovexattr}[noted(m, 0, 1)](m.path(), note)
		}},
		{"fsetxattr", func() error { return unix.Fsetxattr(m.fd(), note, []byte(m.name()), 0) }},
		{"fremovexattr", func() error { return unix.Fremovexattr(m.fd(), note) }},
		{"umask", func() error { return only(unix.Umask(noted(m, 0, 0o022, 0o077)), nil) }},
		{"bind", func() error {
			fd, at := socketFor(m.spell("", "", "/", "/."), unix.SOCK_STREAM)
			defer unix.Close(fd)
			return unix.Bind(fd, at)
		}},
	}
}

func randomOperations(seed uint64) error {
	const closed = 999
	m := &monkey{
		Rand: rand.New(rand.NewPCG(seed, 0)),
		top:  got(unix.Getwd()),
		fds:  [5]int{closed, closed, closed, closed, closed},
	}
	var lines strings.Builder
	for operations, i := m.operations(), 0; i < operationsPerSeed; i++ {
		op := pick(m, operations...)
		m.said = nil
		err := op.do()
		fmt.Fprintf(&lines, "%s %s: %v\n", op.name, strings.Join(m.said, " "), err)
	}
	return only(os.Stdout.WriteString(lines.String()))
}

// monkeyRig's vault and d/key hold the canary.
func monkeyRig(t testing.TB, host sandbox.Host, rules string) *rig {
	r := newRig(t, host, rules)
	for name, content := range map[string]string{
		"vault/key": canary, "vault/a/b": canary, "d/key": canary, "a/b": "plain", "c": "plain",
	} {
		r.write(name, content)
	}
	must(os.Symlink("vault", r.root+"/link"))
	return r
}

func addSeeds(f *testing.F) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		f.Add(seed)
	}
}

func FuzzTheSupervisorChangesNoResult(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64) {
		all := supervisedRungs(t, "full", "Landlock 1", "no Landlock", "no pidfd_getfd")
		rung, script := all[seed%uint64(len(all))], fmt.Sprint("probe random ", seed)
		without, with := monkeyRig(t, bare(), allowAll), monkeyRig(t, rung.host, allowAll)
		want, have := without.run(script), with.run(script)
		if want.code != 0 || strings.Count(want.output, "<nil>") < operationsPerSeed/10 {
			t.Fatalf("too little worked without the supervisor: %s", want)
		}
		if d := firstDifference(want.String(), have.String()); d != "" {
			t.Fatalf("%s: the results differ at %s", rung.name, d)
		}
		if d := firstDifference(snapshot(without.root), snapshot(with.root)); d != "" {
			t.Errorf("%s: the trees differ at %s", rung.name, d)
		}
	})
}

func FuzzDeniedFilesAreUntouchedAndUnread(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64) { deniesHold(t, seed, monkeyRig, "probe random ") })
}

func deniesHold(t *testing.T, seed uint64, build func(testing.TB, sandbox.Host, string) *rig, probe string) {
	all := supervisedRungs(t, "full", "Landlock 1", "no Landlock", "no pidfd_getfd")
	rung := all[seed%uint64(len(all))]
	r := build(t, rung.host, allowAll+"; read|vault|deny; edit|vault|deny; read|d/key|deny; edit|d/key|deny")
	before := snapshot(r.root+"/vault", r.root+"/d/key")
	o := r.run(fmt.Sprint(probe, seed))
	if o.code != 0 || !strings.Contains(o.stopped, `"vault": deny`) {
		t.Fatalf("nothing was tried: %s", o)
	}
	for line := range strings.Lines(o.output) {
		if strings.Contains(line, canary) {
			t.Errorf("%s: it was read: %s", rung.name, line)
		}
	}
	_ = os.Chmod(r.root+"/d", 0o755)
	if d := firstDifference(before, snapshot(r.root+"/vault", r.root+"/d/key")); d != "" {
		t.Errorf("%s: it was changed at %s", rung.name, d)
	}
}
