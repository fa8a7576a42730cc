package testkit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// binVar names the folder of the built ambit. A test that runs itself again inherits it.
const binVar = "AMBIT_TEST_BIN"

// Main builds the real ambit, runs m, and returns the exit code. Call it from TestMain.
func Main(m *testing.M) int {
	if os.Getenv(binVar) != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "ambit-bin-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		err = build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// build puts the programs in dir. Every package of tests copies them from one folder in Go's cache,
// where `go build` links a program again only if its build id has changed.
func build(dir string) error {
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return fmt.Errorf("finding Go's cache: %w", err)
	}
	checkout := sha256.Sum256([]byte(moduleRoot()))
	shared := filepath.Join(strings.TrimSpace(string(cache)), "ambit-test", hex.EncodeToString(checkout[:8]))
	args, cgo := []string{"build"}, "CGO_ENABLED=0"
	if hasRaceDetector() {
		args, cgo, shared = append(args, "-race"), "CGO_ENABLED=1", shared+"-race"
	}
	lock, err := lockFolder(shared)
	if err != nil {
		return err
	}
	defer lock.Close()

	cmd := exec.Command("go", append(args, "-o", shared, "ambit/cmd/...")...)
	cmd.Env = append(os.Environ(), cgo)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building ambit: %w\n%s", err, out)
	}
	// Some tests run the copy as another user.
	return errors.Join(os.CopyFS(dir, os.DirFS(shared)), os.Chmod(dir, 0o755), os.Setenv(binVar, dir))
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// lockFolder makes a folder, and keeps other callers waiting until the file is closed.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// moduleRoot is the nearest folder upwards that has a go.mod, or "" outside a checkout.
func moduleRoot() string {
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}

// dependOnSources lists the folders that the programs are built from. `go test` reuses a result until something
// that the test imported or opened has changed, and would otherwise not run it again for a changed ambit.
var dependOnSources = sync.OnceFunc(func() {
	root := moduleRoot()
	if root == "" {
		return
	}
	for _, name := range []string{"cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(root, name), func(string, fs.DirEntry, error) error { return nil })
	}
})

// Binary is the path of the ambit that Main built.
func Binary() string { return builtProgram("ambit") }

func builtProgram(name string) string {
	dependOnSources()
	return filepath.Join(os.Getenv(binVar), name)
}
