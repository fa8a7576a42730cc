package broker

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

func TestACallThatIsOvertakenKeepsItsUmask(t *testing.T) {
	const usual, strict = 0o022, 0o077
	defer unix.Umask(unix.Umask(usual))
	dir := t.TempDir()
	modeOfNew := func(name string) os.FileMode {
		name = filepath.Join(dir, name)
		if err := os.WriteFile(name, nil, 0o666); err != nil {
			t.Error(err)
		}
		info, err := os.Stat(name)
		if err != nil {
			t.Error(err)
			return 0
		}
		return info.Mode()
	}
	restore, private := setThreadUmask(strict, usual)
	defer restore()
	if !private {
		testkit.Lacks(t, "a thread cannot have a umask of its own here")
	}
	other := make(chan os.FileMode)
	go func() {
		unix.Umask(usual) // as another call does at its end
		other <- modeOfNew("other")
	}()
	theirs, ours := <-other, modeOfNew("key")
	if theirs != 0o644 || ours != 0o600 {
		t.Errorf("the other call made %v, and the one that waited made %v", theirs, ours)
	}
}
