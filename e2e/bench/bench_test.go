package bench

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// sandboxRatio runs script bare and as a bash call under the default rules, in turns, and reports the ratio of the
// medians.
// The shell times itself, so that start-up and the model are left out on both sides. Setup runs before each turn.
func sandboxRatio(b *testing.B, h *testkit.Host, setup, script string) {
	timed := `s=$(date +%s%N); ` + script + ` && echo $(($(date +%s%N) - s))`
	nanoseconds := func(output string) float64 {
		first, _, _ := strings.Cut(strings.TrimSpace(output), "\n") // What the script changed follows.
		n, err := strconv.ParseFloat(first, 64)
		if err != nil {
			b.Fatalf("the script printed %q", output)
		}
		return n
	}
	var bare, confined []float64
	for b.Loop() {
		bare = append(bare, nanoseconds(h.Shell(setup+"\n"+timed)))
		h.Shell(setup)
		h.Model.Add(fakemodel.Bash(timed))
		h.Run("run", "--auto", "go")
		confined = append(confined, nanoseconds(h.Told()[0]))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(testkit.Median(bare)/1e6, "bare-ms")
	b.ReportMetric(testkit.Median(confined)/testkit.Median(bare), "x-bare")
}

func BenchmarkSandboxJobs(b *testing.B) {
	h := testkit.NewHost(b, `{}`)
	for _, job := range testkit.OperatorJobs(b, h.Project) {
		b.Run(job.Name, func(b *testing.B) { sandboxRatio(b, h, job.Setup, job.Script) })
	}
}

func BenchmarkSandboxColdBuild(b *testing.B) {
	h := testkit.NewHost(b, `{}`)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	h.Env = append(h.Env, "CGO_ENABLED=0", "GOROOT="+strings.TrimSpace(string(root)))
	h.Write("go.mod", "module cold\n")
	h.Write("main.go", "package main\n\nimport _ \"encoding/json\"\n\nfunc main() {}\n")
	sandboxRatio(b, h, "", `go build -a -buildvcs=false -o cold .`)
}

// BenchmarkUndoTenThousand times all of `ambit undo` after the deletion of 10,000 files, in turns with `cp -a` of them.
// They are deleted with their folders, and without.
func BenchmarkUndoTenThousand(b *testing.B) {
	h := testkit.NewHost(b, `{}`)
	testkit.OperatorJobs(b, h.Project)
	timed := func(times *[]float64, work func()) {
		start := time.Now()
		work()
		*times = append(*times, float64(time.Since(start)))
	}
	for _, deletion := range [][]string{{"rm", "-rf", "o"}, {"find", "o", "-type", "f", "-delete"}} {
		b.Run(deletion[0], func(b *testing.B) {
			var copying, undoing []float64
			for b.Loop() {
				h.Shell("rm -rf o")
				timed(&copying, func() { h.Shell("cp -a src o") })
				h.Succeed(append([]string{"exec", "--"}, deletion...)...)
				timed(&undoing, func() { h.Succeed("undo", "--yes") })
				h.Shell("diff -r src o")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(testkit.Median(copying)/1e6, "cp-ms")
			b.ReportMetric(testkit.Median(undoing)/testkit.Median(copying), "x-cp")
		})
	}
}
