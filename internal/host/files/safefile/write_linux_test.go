package safefile_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/testkit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func oldFile(t *testing.T, dir string) string {
	name := filepath.Join(fspath.Real(dir), "f")
	must(t, os.WriteFile(name, []byte("old text"), 0o644))
	return name
}

// write returns Write's error, after checking that the file holds the new text or the old, and that nothing is left
// beside it.
func write(t *testing.T, name, text string) error {
	t.Helper()
	from, err := safefile.Load(name, 1<<20)
	must(t, err)
	if err = safefile.Write(name, from, []byte(text), nil); err != nil {
		text = string(from.Data)
	}
	if got, _ := os.ReadFile(name); string(got) != text {
		t.Errorf("after %v the file holds %.40q", err, got)
	}
	if left, _ := filepath.Glob(filepath.Dir(name) + "/.*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return err
}

func stat(t *testing.T, name string) (st unix.Stat_t) {
	t.Helper()
	must(t, unix.Stat(name, &st))
	return st
}

func TestWriteKeepsTheInodeAndMetadata(t *testing.T) {
	name := oldFile(t, t.TempDir())
	if os.Getuid() == 0 {
		must(t, os.Chown(name, 1234, 5678))
	}
	must(t, unix.Chmod(name, 0o4750))
	labelled := unix.Setxattr(name, "user.note", []byte("kept"), 0) == nil
	before := stat(t, name)
	must(t, write(t, name, "new"))
	after := stat(t, name)
	if after.Ino != before.Ino || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("before %+v\nafter %+v", before, after)
	}
	if n, err := unix.Getxattr(name, "user.note", nil); labelled && n != len("kept") {
		t.Errorf("the attribute is lost: %v", err)
	}
}

func TestNoFileIsHalfWrittenUnderItsOwnName(t *testing.T) {
	name := oldFile(t, t.TempDir())
	dir := filepath.Dir(name)
	probe, err := unix.Open(dir, unix.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		testkit.Lacks(t, "this file system has no unnamed files")
	}
	defer unix.Close(probe)
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(t, err)
	defer unix.Close(watch)
	_, err = unix.InotifyAddWatch(watch, dir, unix.IN_MODIFY)
	must(t, errors.Join(err, write(t, name, "new"), write(t, dir+"/fresh", "new")))
	events := make([]byte, 4096)
	_, err = unix.Read(watch, events)
	if must(t, err); strings.Contains(string(events), "\x00f\x00") || strings.Contains(string(events), "fresh") {
		t.Errorf("written under a name: %q", strings.Trim(string(events), "\x00"))
	}
}

func TestHardLinkSurvives(t *testing.T) {
	name := oldFile(t, t.TempDir())
	must(t, os.Link(name, name+"2"))
	for _, text := range []string{"a much longer text", "short", ""} {
		must(t, write(t, name, text))
		if got, _ := os.ReadFile(name + "2"); string(got) != text {
			t.Errorf("the other name holds %q", got)
		}
	}
}

func TestModesAreHonoured(t *testing.T) {
	dir := fspath.Real(t.TempDir())
	defer unix.Umask(unix.Umask(0o027))
	must(t, write(t, dir+"/a/b/f", "new"))
	file, folder := stat(t, dir+"/a/b/f").Mode&0o777, stat(t, dir+"/a").Mode&0o777
	if file != 0o640 || folder != 0o750 {
		t.Errorf("modes %o and %o", file, folder)
	}
	name := oldFile(t, dir)
	must(t, os.Chmod(dir, 0o100))
	err := write(t, name, "in a closed folder")
	must(t, errors.Join(err, os.Chmod(dir, 0o700), os.Chmod(name, 0o444)))
	if err := write(t, name, "new"); !errors.Is(err, safefile.ErrReadOnly) {
		t.Errorf("a read-only file: %v", err)
	}
}

func TestBindMountAndFullDisk(t *testing.T) {
	const inside = "SAFEFILE_TEST_NAMESPACE"
	if os.Getenv(inside) == "" {
		cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || strings.Contains(string(out), "cannot mount") {
			testkit.Lacks(t, "this user can have no mount namespace")
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	small := t.TempDir()
	if err := unix.Mount("tmpfs", small, "tmpfs", 0, "size=64k"); err != nil {
		t.Fatal("cannot mount:", err)
	}
	source, mounted := oldFile(t, small), oldFile(t, t.TempDir())
	must(t, unix.Mount(source, mounted, "", unix.MS_BIND, ""))
	defer func() { must(t, errors.Join(unix.Unmount(mounted, 0), unix.Unmount(small, 0))) }()
	must(t, write(t, mounted, "through the mount"))
	for _, name := range []string{mounted, source, filepath.Dir(source) + "/new"} {
		if err := write(t, name, strings.Repeat("x", 100<<10)); !errors.Is(err, unix.ENOSPC) {
			t.Errorf("%s on a full disk: %v", name, err)
		}
	}
}
