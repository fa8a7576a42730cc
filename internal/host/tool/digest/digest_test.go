package digest_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"ambit/internal/host/tool/digest"
)

type source struct{ *rand.Rand }

func (r source) pick(from ...string) string { return from[r.IntN(len(from))] }

func (r source) word() string {
	b := make([]byte, 6+r.IntN(5))
	for i := range b {
		b[i] = byte('a' + r.IntN(26))
	}
	return string(b)
}

func (r source) stamp() string {
	return fmt.Sprintf("%s %2d 09:%02d:%02d web-1 ", r.pick("Feb", "Mar"), 1+r.IntN(28), r.IntN(60), r.IntN(60))
}

func (r source) request(status string) string {
	return fmt.Sprintf(`10.0.%d.%d - - [02/Mar/2026:09:14:%02d +0000] "%s /%s/%s?q=%s HTTP/1.1" %s %d "%s" "%s"`,
		r.IntN(256), r.IntN(256), r.IntN(60), r.pick("GET", "POST", "HEAD"), r.word(), r.pick("error", "a", "b/c"),
		r.word(), status, r.IntN(900), r.pick("-", "https://example.org/"+r.word()),
		r.pick("curl/8.5", "Mozilla/5.0 (X11; Linux) "+r.word()+" like Gecko", r.word()+"/1.0"))
}

func (r source) event(status int) string {
	return fmt.Sprintf(`{"ts":"2026-03-02T09:14:%02dZ","level":"info","id":"%x","user":"%s","status":%d,"ms":%d}`,
		r.IntN(60), r.Uint64(), r.word(), status, r.IntN(600))
}

type log struct {
	name  string
	noise func(source) string
	odd   string
}

func logs() []log {
	r := source{rand.New(rand.NewPCG(1, 1))}
	request := func(r source) string { return r.request(r.pick("200", "200", "304", "404")) }
	ssh := func(r source) string {
		return fmt.Sprintf("%ssshd[%d]: Failed password for invalid user %s from 10.1.1.%d",
			r.stamp(), r.IntN(9999), r.word(), r.IntN(256))
	}
	prose := func(r source) string { return r.word() + " " + r.word() + " " + r.word() + " " + r.word() }
	return []log{
		{"nginx", request, r.request("500")},
		{"json", func(r source) string { return r.event(200) }, r.event(503)},
		{"ssh", ssh, r.stamp() + "sshd[7]: Accepted publickey for deploy from 10.9.9.9"},
		{"distinct", prose, "disk sdb: write error at sector 77"},
		{"colour", prose, "\x1b[31mERROR\x1b[0m no luck"},
		{"crlf", func(r source) string { return request(r) + "\r" }, "the cache was rebuilt"},
		{"same", func(source) string { return "y" }, "n"},
		{"numbers", func(r source) string { return fmt.Sprint(r.IntN(1e6)) }, "halfway"},
		{"exit", func(r source) string { return r.stamp() + "backup ended, status=0" },
			"Mar 2 web-1 backup ended, status=3"},
		{"trace", request, "Traceback (most recent call last):\n" +
			"  File \"/app/pay.py\", line 9, in charge\nKeyError: 'card'"},
	}
}

func (l log) text(lines, oddAt int) []byte {
	r := source{rand.New(rand.NewPCG(2, 2))}
	var b bytes.Buffer
	for n := 1; n <= lines; n++ {
		if n == oddAt {
			b.WriteString(l.odd + "\n")
		} else {
			b.WriteString(l.noise(r) + "\n")
		}
	}
	return b.Bytes()
}

// shown returns the rows that fit in 3,000 bytes.
func shown(text []byte) string {
	const room = 3000
	d := digest.New()
	_, _ = d.Write(text)
	all := ""
	for _, row := range d.Rows(0, int64(len(text)), room) {
		if line := row.Format(row.Context[row.From:row.To]); len(all)+len(line) <= room {
			all += line
		}
	}
	return all
}

func TestTheOddLineIsShownWithItsNumber(t *testing.T) {
	for _, l := range logs() {
		got := shown(l.text(40000, 31007))
		for i, line := range strings.Split(l.odd, "\n") {
			if want := fmt.Sprintf("%d: %s\n", 31007+i, line); !strings.Contains(got, want) {
				t.Errorf("%s: no %q in\n%s", l.name, want, got)
			}
		}
	}
}

func TestRepeatsAreCounted(t *testing.T) {
	for _, l := range logs() {
		if slices.Contains([]string{"json", "ssh", "same", "exit"}, l.name) {
			if got := shown(l.text(5000, 0)); !strings.HasPrefix(got, "1 (x5000): ") || strings.Count(got, "\n") != 1 {
				t.Errorf("%s:\n%s", l.name, got)
			}
		}
	}
}

func TestAFailureInsideAVeryLongLine(t *testing.T) {
	half := strings.Repeat(`{"id":12,"state":"fine"},`, 20000)
	got := shown([]byte("first\n" + half + `{"id":13,"state":"failed: no route"},` + half))
	if !strings.Contains(got, "2: ...") || !strings.Contains(got, "failed: no route") {
		t.Error(got)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	r := source{rand.New(rand.NewPCG(3, 3))}
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	d := digest.New()
	for range 500_000 {
		fmt.Fprintln(d, "error", r.word(), r.word(), r.word(), r.word(), r.word(), r.word())
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc) - int64(before.HeapAlloc); held > 14<<20 {
		t.Errorf("it holds %d bytes", held)
	}
	runtime.KeepAlive(d)
}

func TestMoreShapesThanFitDoNotTakeTurns(t *testing.T) {
	r := source{rand.New(rand.NewPCG(4, 4))}
	var text []byte
	for range 3000 {
		text = fmt.Appendln(text, r.word(), r.word())
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := digest.New()
	for range 200 {
		_, _ = d.Write(text)
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 {
		t.Errorf("it allocated %d bytes", used)
	}
}

func TestRowsAreTrueHoweverTheTextArrives(t *testing.T) {
	parts := []string{"\n", "\r\n", "a\n", " ", "error", "500", "\"", "/", "\xff", "世", "\x00", "\x1b[", "b c d\n"}
	rapid.Check(t, func(t *rapid.T) {
		var text []byte
		for range rapid.IntRange(0, 30).Draw(t, "runs") {
			part := rapid.SampledFrom(parts).Draw(t, "part")
			text = append(text, strings.Repeat(part, rapid.SampledFrom([]int{1, 2, 9000}).Draw(t, "times"))...)
		}
		d := digest.New()
		for part := range slices.Chunk(text, rapid.IntRange(1, 9000).Draw(t, "size")) {
			_, _ = d.Write(part)
		}
		lines := strings.Split(string(text), "\n")
		to := rapid.Int64Range(0, int64(len(text))).Draw(t, "to")
		for _, row := range d.Rows(0, to, 3000) {
			if got := row.Context[row.From:row.To]; !strings.Contains(lines[row.Line-1], got) {
				t.Fatalf("line %d does not hold %q", row.Line, got)
			}
		}
	})
}

// BenchmarkDigest compares reading a pipe into a Digest with reading it into nothing.
func BenchmarkDigest(b *testing.B) {
	for _, l := range logs() {
		b.Run(l.name, func(b *testing.B) {
			text := l.text(200_000, 0)
			pipe := func(to io.Writer) time.Duration {
				r, w, err := os.Pipe()
				if err != nil {
					b.Fatal(err)
				}
				defer r.Close()
				began := time.Now()
				go func() {
					_, _ = w.Write(text)
					_ = w.Close()
				}()
				_, _ = io.Copy(to, r)
				return time.Since(began)
			}
			var bare, with time.Duration
			d := digest.New()
			for b.Loop() {
				bare += pipe(io.Discard)
				with += pipe(d)
			}
			b.ReportMetric(float64(with)/float64(bare), "x-bare-pipe")
			b.ReportMetric(float64(b.N*len(text))/1e6/with.Seconds(), "MB/s")
		})
	}
}
