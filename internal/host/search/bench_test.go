package search

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"ambit/internal/host/files/fspath"
	"ambit/internal/testkit"
)

// BenchmarkAgainstRipgrep reports Grep's time as a multiple of ripgrep's, for the same matches.
func BenchmarkAgainstRipgrep(b *testing.B) {
	rg, log := testkit.Need(b, "rg"), writeLog(b)
	root, err := exec.Command("go", "env", "GOROOT").Output() // a build with -trimpath does not know it
	if err != nil {
		b.Fatal(err)
	}
	source := filepath.Join(string(bytes.TrimSpace(root)), "src")
	for _, c := range []struct{ name, path, expr string }{
		{"log/literal", log, "connection refused"},
		{"log/common-letters", log, "request storage"},
		{"log/any-case", log, "(?i)out of memory"},
		{"log/alternatives", log, "FATAL|panic|refused"},
		{"log/regexp", log, `status=5\d\d.*took=\d{5}ms`},
		{"log/no-literal", log, `[A-Z]{5}\s[a-z]{10}`},
		{"tree/literal", source, "ErrUnexpectedEOF"},
		{"tree/any-case", source, "(?i)deadline exceeded"},
		{"tree/regexp", source, `func \(\w+ \*\w+\) Close\(`},
	} {
		b.Run(c.name, func(b *testing.B) {
			start, err := fspath.Resolve("/", c.path)
			if err != nil {
				b.Fatal(err)
			}
			var ours, theirs time.Duration
			for b.Loop() {
				began := time.Now()
				// ripgrep exits with 1 if nothing matches, so the error is ignored.
				out, _ := exec.Command(rg, "--no-config", "--hidden", "-n", c.expr, c.path).Output()
				theirs, began = theirs+time.Since(began), time.Now()
				p, err := Compile(c.expr)
				if err != nil {
					b.Fatal(err)
				}
				matches, _, err := Tree{Start: start, Allows: allowAll}.Grep(b.Context(), p, 10_000)
				ours += time.Since(began)
				if want := bytes.Count(out, []byte("\n")); err != nil || len(matches) != want || want == 0 {
					b.Fatalf("%d matches (%v), and ripgrep has %d", len(matches), err, want)
				}
			}
			b.ReportMetric(float64(ours)/float64(theirs), "x-ripgrep")
			b.ReportMetric(ours.Seconds()*1000/float64(b.N), "ms")
		})
	}
}

// writeLog makes a log of about 256 MB.
func writeLog(b *testing.B) string {
	var text []byte
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 40_000 {
		text = fmt.Appendf(text, "2026-03-04T10:%02d:%02dZ INFO api[%d]: "+
			"request served method=GET path=/v1/orders/%x status=%d took=%dms\n",
			i/60%60, i%60, random.IntN(9999), random.Uint32(), []int{200, 200, 200, 304, 404}[random.IntN(5)],
			random.IntN(900))
	}
	text = append(text, "FATAL connection refused: request storage status=503 Out of memory took=30000ms\n"...)
	name := filepath.Join(b.TempDir(), "app.log")
	if err := os.WriteFile(name, bytes.Repeat(text, 256<<20/len(text)), 0o644); err != nil {
		b.Fatal(err)
	}
	return name
}
