package bench

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/agent/transcript"
	"ambit/internal/record/audit"
	"ambit/internal/record/store"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// A footprint is what a run of ambit cost. Memory is the peak of its largest process.
type footprint struct{ ms, cpuMS, megabytes float64 }

// measured runs ambit, which must succeed, and returns its output too.
// It goes through setsid, because a direct child's peak memory would start at this process's.
func measured(b *testing.B, h *testkit.Host, args ...string) (footprint, string) {
	testkit.Must(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { testkit.Must(b, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	out, err := os.Create(h.Root + "/output")
	testkit.Must(b, err)
	defer out.Close()
	cmd := exec.Command(testkit.Need(b, "setsid"), append([]string{"--fork", testkit.Binary()}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = h.Project, h.Env, out, out
	start := time.Now()
	testkit.Must(b, cmd.Run())
	var status unix.WaitStatus
	var usage unix.Rusage
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(-1, &status, 0, &usage)
	}
	took := time.Since(start)
	if err != nil || status != 0 {
		b.Fatalf("ambit %s: %v, status %#x\n%s", args, err, status, h.Read("../output"))
	}
	return footprint{took.Seconds() * 1e3, float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6,
		float64(usage.Maxrss) / 1024}, h.Read("../output")
}

// A scaledHost holds a job of some size.
type scaledHost struct {
	*testkit.Host
	size int
	data string
}

// A tenfold is the same job at a tenth of its size, and at all of it.
type tenfold [2]scaledHost

func newTenfold(b *testing.B, size int, prepare func(scaledHost)) (hosts tenfold) {
	for i, size := range []int{size / 10, size} {
		h := scaledHost{Host: testkit.NewHost(b, `{"permission": {"bash": "allow"}}`), size: size}
		h.data = h.Root + "/data"
		h.Env = append(h.Env, "AMBIT_DATA_DIR="+h.data)
		prepare(h)
		hosts[i] = h
	}
	return hosts
}

// compare runs both in turns. It reports the medians of the large job, and their ratios to the small one's.
func (hosts tenfold) compare(b *testing.B, name string, run func(*testing.B, scaledHost) footprint) {
	b.Run(name, func(b *testing.B) {
		var ms, cpu, megabytes [2][]float64
		for b.Loop() {
			for i, h := range hosts {
				f := run(b, h)
				ms[i], cpu[i], megabytes[i] = append(ms[i], f.ms), append(cpu[i], f.cpuMS), append(megabytes[i],
					f.megabytes)
			}
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(testkit.Median(ms[1]), "ms")
		b.ReportMetric(testkit.Median(cpu[1]), "cpu-ms")
		b.ReportMetric(testkit.Median(megabytes[1]), "MB")
		b.ReportMetric(testkit.Median(ms[1])/testkit.Median(ms[0]), "x-time")
		b.ReportMetric(testkit.Median(cpu[1])/testkit.Median(cpu[0]), "x-cpu")
		b.ReportMetric(testkit.Median(megabytes[1])/testkit.Median(megabytes[0]), "x-memory")
	})
}

// printing is a command whose output must hold want.
func printing(want string, args ...string) func(*testing.B, scaledHost) footprint {
	return func(b *testing.B, h scaledHost) footprint {
		f, out := measured(b, h.Host, args...)
		if !strings.Contains(out, want) {
			b.Fatalf("no %q in %.2000s", want, out)
		}
		return f
	}
}

// calling is a run with one call, whose result must hold want. In its input, $SIZE is the job's.
func calling(want, tool, input string) func(*testing.B, scaledHost) footprint {
	return func(b *testing.B, h scaledHost) footprint {
		h.Model.Add(fakemodel.Call(tool, strings.ReplaceAll(input, "$SIZE", fmt.Sprint(h.size))))
		f, _ := measured(b, h.Host, "run", "go")
		if told := h.Told()[0]; !strings.Contains(told, want) {
			b.Fatalf("no %q in %.2000s", want, told)
		}
		return f
	}
}

// BenchmarkScaleSteps has a model that only counts bytes.
// Each request carries the whole conversation, so the job grows as x-sent does.
func BenchmarkScaleSteps(b *testing.B) {
	var left, sent atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		sent.Add(n)
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
		} else if step := left.Add(-1); step >= 0 {
			_, _ = w.Write(fakemodel.ChatStream(fmt.Sprint("call_", step), "bash",
				fmt.Sprintf(`{"command":"echo step %d"}`, step)))
		} else {
			_, _ = w.Write(fakemodel.ChatStream("", "", ""))
		}
	}))
	defer server.Close()
	hosts := newTenfold(b, 2000, func(h scaledHost) {
		h.Write("../home/.config/opencode/config.json", testkit.ProviderConfig(server.URL+"/v1"))
	})
	var before float64
	hosts.compare(b, "run", func(b *testing.B, h scaledHost) footprint {
		left.Store(int64(h.size))
		f := printing("echo step 0", "run", "go")(b, h)
		bytes := float64(sent.Swap(0))
		if h.size == hosts[1].size {
			b.ReportMetric(bytes/before, "x-sent")
		}
		before = bytes
		return f
	})
	hosts.compare(b, "continue", printing("Working", "run", "--continue", "more"))
	hosts.compare(b, "export", printing("echo step 0", "export"))
	hosts.compare(b, "report", printing("echo step 0", "audit", "report"))
}

// BenchmarkScaleLateStep compares the CPU time of ambit's own process in the first and last 200 of 2,000 steps.
func BenchmarkScaleLateStep(b *testing.B) {
	const steps, sample = 2000, 200
	for name, redacted := range map[string]bool{"plain": false, "redacted": true} {
		b.Run(name, func(b *testing.B) {
			var pid atomic.Int32
			var used []float64 // in ms, before each step
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if r.Method != http.MethodPost {
					http.NotFound(w, r)
					return
				}
				var clock unix.Timespec
				_ = unix.ClockGettime(^pid.Load()<<3|2, &clock) // The id is clock_getcpuclockid's.
				used = append(used, float64(clock.Nano())/1e6)
				if step := len(used); step <= steps {
					_, _ = w.Write(fakemodel.ChatStream(fmt.Sprint("call_", step), "bash",
						fmt.Sprintf(`{"command":"echo %d"}`, step)))
				} else {
					_, _ = w.Write(fakemodel.ChatStream("", "", ""))
				}
			}))
			defer server.Close()
			h := testkit.NewHost(b, fmt.Sprintf(`{"permission": {"bash": "allow"}, "redact": {"local": %t}}`, redacted))
			h.Write("../home/.config/opencode/config.json", testkit.ProviderConfig(server.URL+"/v1"))
			for b.Loop() {
				used = nil
				cmd := h.Command("run", "go")
				testkit.Must(b, cmd.Start())
				pid.Store(int32(cmd.Process.Pid))
				testkit.Must(b, cmd.Wait())
			}
			early, late := used[1+sample]-used[1], used[steps]-used[steps-sample]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(early/sample, "early-ms")
			b.ReportMetric(late/sample, "late-ms")
			b.ReportMetric(late/early, "x-cpu")
		})
	}
}

func BenchmarkScaleSessions(b *testing.B) {
	hosts := newTenfold(b, 10_000, func(h scaledHost) {
		sessions, err := store.Open(b.Context(), h.data)
		testkit.Must(b, err)
		defer sessions.Close()
		for i := range h.size {
			s := transcript.Session{ID: transcript.NewID("ses"), Title: fmt.Sprint("incident ", i),
				Directory: h.Project, Agent: "build", Model: "local/scripted"}
			m := transcript.Message{ID: transcript.NewID("msg"), Role: "user",
				Parts: []transcript.Part{{Kind: transcript.Text, Text: s.Title}}}
			testkit.Must(b, errors.Join(sessions.SaveSession(b.Context(), s),
				sessions.SaveMessage(b.Context(), s.ID, m)))
		}
	})
	hosts.compare(b, "list", printing("incident 0", "session", "list"))
	hosts.compare(b, "list-20", printing("incident", "session", "list", "-n", "20"))
	hosts.compare(b, "start", printing("DONE", "run", "go"))
	hosts.compare(b, "continue", printing("DONE", "run", "--continue", "go"))
}

func BenchmarkScaleRules(b *testing.B) {
	hosts := newTenfold(b, 1000, func(h scaledHost) {
		var bash, read, edit strings.Builder
		for i := range h.size / 4 {
			fmt.Fprintf(&bash, `, "tool%d run *": "deny"`, i)
			fmt.Fprintf(&read, `, "*.secret%d": "deny", "/srv/app%[1]d/keys/*": "deny"`, i)
			fmt.Fprintf(&edit, `, "vendor%d/*": "deny"`, i)
		}
		h.Write("../home/.config/opencode/opencode.json",
			fmt.Sprintf(
				`{"permission": {"bash": {"*": "allow"%s}, "read": {"*": "allow"%s}, "edit": {"*": "allow"%s}}}`,
				&bash, &read, &edit))
		for i := range 5000 {
			h.Write(fmt.Sprintf("src/%d/file%d.go", i/50, i), "package src\n")
		}
	})
	hosts.compare(b, "start", printing("DONE", "run", "go"))
	hosts.compare(b, "open-5000-files", calling("5000", "bash", `{"command": "grep -rl package src | wc -l"}`))
}

func BenchmarkScaleManyRules(b *testing.B) {
	hosts := newTenfold(b, 100_000, func(h scaledHost) {
		var bash, read strings.Builder
		for i := range h.size / 4 {
			fmt.Fprintf(&bash, `, "tool%d run": "deny", "tool%[1]d show *": "allow"`, i)
			fmt.Fprintf(&read, `, "*.secret%d": "deny", "/srv/app%[1]d/logs/*": "allow"`, i)
		}
		h.Write("../home/.config/opencode/opencode.json",
			fmt.Sprintf(`{"permission": {"bash": {"*": "allow"%s}, "read": {"*": "allow"%s}}}`, &bash, &read))
	})
	hosts.compare(b, "check", printing("no further argument", "policy", "check"))
	hosts.compare(b, "start", printing("DONE", "run", "go"))
	hosts.compare(b, "command", calling("original", "bash", `{"command": "cat a.txt"}`))
}

// BenchmarkScaleLine judges lines in which each command may be in one more folder than the last.
func BenchmarkScaleLine(b *testing.B) {
	hosts := newTenfold(b, 3000, func(scaledHost) {})
	for _, c := range []struct{ name, pair string }{
		{"one-file", "cd d || echo > f"}, {"many-files", "cd d || echo > fN"}, {"deeper", "cd d && echo > fN"},
		{"deepest", "cd d || exit; echo > fN"},
	} {
		hosts.compare(b, c.name, func(b *testing.B, h scaledHost) footprint {
			var line strings.Builder
			line.WriteString("echo judged; exit")
			for i := range h.size {
				line.WriteString("; " + strings.ReplaceAll(c.pair, "N", fmt.Sprint(i)))
			}
			return calling("judged", "bash", `{"command": "`+line.String()+`"}`)(b, h)
		})
	}
}

func BenchmarkScaleSparseLog(b *testing.B) {
	hosts := newTenfold(b, 200, func(h scaledHost) {
		h.Shell(fmt.Sprintf("seq 1000 > app.log; truncate -s %dG app.log; echo upstream timed out >> app.log", h.size))
	})
	hosts.compare(b, "read-end", calling("timed out", "read", `{"filePath": "app.log", "offset": -50}`))
	hosts.compare(b, "grep", calling("timed out", "grep", `{"pattern": "timed", "path": "app.log"}`))
}

func BenchmarkScaleAudit(b *testing.B) {
	hosts := newTenfold(b, 1_000_000, func(h scaledHost) {
		h.Model.Add(fakemodel.Bash("echo the incident"))
		h.Run("run", "go")
		var step []audit.Entry
		for r, err := range audit.Records(h.data, nil) {
			if testkit.Must(b, err); r.Call != "" {
				r.Session = "ses_other"
				step = append(step, r.Entry)
			}
		}
		log, err := audit.Open(h.data, audit.Options{})
		testkit.Must(b, err)
		batch := slices.Repeat(step, 1000)[:1000]
		for range h.size / len(batch) {
			testkit.Must(b, log.Note(batch...))
		}
		testkit.Must(b, log.Close())
	})
	hosts.compare(b, "verify", printing("intact", "audit", "verify"))
	hosts.compare(b, "show-20", printing("the incident", "audit", "show", "-n", "20"))
	hosts.compare(b, "report", printing("the incident", "audit", "report"))
	hosts.compare(b, "start", printing("DONE", "run", "go"))
}

func BenchmarkScaleLog(b *testing.B) {
	const lines = 10_000_000 // of 100 bytes
	hosts := newTenfold(b, lines, func(h scaledHost) {
		f, err := os.Create(h.Path("app.log"))
		testkit.Must(b, err)
		block := strings.Repeat(fmt.Sprintf("%-99s\n",
			"2026-03-01T10:00:00Z INFO GET /api/orders/1234 200 12ms upstream=10.0.0.7:8080"), 10_000)
		for range h.size / 10_000 {
			_, err := f.WriteString(block)
			testkit.Must(b, err)
		}
		_, err = f.WriteString("2026-03-01T10:00:01Z ERROR upstream timed out\n")
		testkit.Must(b, errors.Join(err, f.Close()))
	})
	hosts.compare(b, "read-start", calling("INFO", "read", `{"filePath": "app.log"}`))
	hosts.compare(b, "read-end", calling("timed out", "read", `{"filePath": "app.log", "offset": $SIZE}`))
	hosts.compare(b, "grep-one", calling("timed out", "grep", `{"pattern": "ERROR.*timed", "path": "app.log"}`))
	hosts.compare(b, "grep-every", calling("orders", "grep", `{"pattern": "INFO", "path": "app.log"}`))
}

func BenchmarkScaleFiles(b *testing.B) {
	hosts := newTenfold(b, 100_000, func(h scaledHost) {
		for i := range h.size {
			h.Write(fmt.Sprintf("src/%d/%d/file%d.go", i/2500, i/50, i), "package src\n")
		}
		h.Write("src/last/needle.txt", "a needle\n")
	})
	hosts.compare(b, "glob-one", calling("needle.txt", "glob", `{"pattern": "**/*.txt"}`))
	hosts.compare(b, "glob-every", calling(".go", "glob", `{"pattern": "**/*.go"}`))
	hosts.compare(b, "grep-one", calling("a needle", "grep", `{"pattern": "needle"}`))
	hosts.compare(b, "grep-every", calling("package src", "grep", `{"pattern": "package"}`))
	hosts.compare(b, "start", printing("DONE", "run", "go"))
}
