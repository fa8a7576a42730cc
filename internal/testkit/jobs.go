package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Job is a shell script that an operator might run. Setup comes before each run, and is not timed.
type Job struct{ Name, Setup, Script string }

const connectScript = `import socket
server = socket.create_server(("127.0.0.1", 0))
for _ in range(2000):
    socket.create_connection(server.getsockname()).close()
    server.accept()[0].close()
`

// OperatorJobs fills dir with 10,000 files, and returns the jobs on which the sandbox's cost is measured.
func OperatorJobs(tb testing.TB, dir string) []Job {
	write := func(name, content string) {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
	// 8 KB each, which is about the mean in Go's own source tree.
	content := strings.Repeat("\tif err := step(ctx, name); err != nil { return err } // an everyday line of code\n",
		100)
	for i := range 10000 {
		write(fmt.Sprintf("src/%d/%d/file%d.go", i/1000, i/20, i), content)
	}
	write("connect.py", connectScript)
	out, err := exec.Command("tar", "cf", filepath.Join(dir, "src.tar"), "-C", dir, "src").CombinedOutput()
	if err != nil {
		tb.Fatalf("tar: %v: %s", err, out)
	}
	const none, copied = "rm -rf o", "rm -rf o; cp -a src o"
	return []Job{
		{"du", "", "du -s src >/dev/null"},
		{"find", "", "find src -name '*.go' >/dev/null"},
		{"grep", "", "! grep -r needle src"},
		{"ps", "", "for i in $(seq 20); do ps aux; done >/dev/null"},
		{"tar", none, "mkdir o && tar xf src.tar -C o"},
		{"cp", none, "cp -a src o"},
		{"rm", copied, "rm -rf o"},
		{"chmod", copied, "chmod -R g+w o"},
		{"mv", copied, "for i in $(seq 10); do mv o p; mv p o; done"},
		{"connect", "", "/usr/bin/python3 connect.py"},
	}
}

// Median returns the middle value.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
