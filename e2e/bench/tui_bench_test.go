package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ambit/internal/agent/transcript"
	"ambit/internal/model"
	"ambit/internal/record/store"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/testkit/fixture"
)

// A promptRun is ambit at its prompt, in a pseudo-terminal.
type promptRun struct {
	*testkit.Terminal
	processes []int // the terminal's and the session's
	ready     time.Duration
}

func atPrompt(b *testing.B, h *testkit.Host, args ...string) promptRun {
	cmd, began := h.Command(args...), time.Now()
	cmd.Env = append(cmd.Env, "TERM=xterm-256color")
	term := testkit.OnTerminal(b, cmd)
	term.Expect(fixture.StatusShown)
	ready := time.Since(began)
	testkit.Eventually(b, func() bool { return len(h.LiveSessions()) > 0 }, term.Output)
	return promptRun{term, append(h.LiveSessions(), cmd.Process.Pid), ready}
}

func (r promptRun) leave() {
	r.Type("\x15\x04")
	r.Wait()
}

// sum adds up the number that follows label in the files of /proc that match.
func (r promptRun) sum(b *testing.B, pattern, label string) (total float64) {
	var files []string
	for _, pid := range r.processes {
		found, _ := filepath.Glob(fmt.Sprint("/proc/", pid, pattern))
		files = append(files, found...)
	}
	if len(files) == 0 {
		b.Skip("this needs /proc/PID" + pattern)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		_, rest, _ := strings.Cut(string(data), label)
		var n float64
		if _, scanErr := fmt.Sscan(rest, &n); err != nil || scanErr != nil {
			b.Fatal(errors.Join(err, scanErr))
		}
		total += n
	}
	return total
}

func BenchmarkTUIPrompt(b *testing.B) {
	h, peer := testkit.NewHost(b, `{}`), newContender(b, opencode(b), "run", "--standalone", "go")
	var times, theirs []float64
	for b.Loop() {
		r := atPrompt(b, h)
		times = append(times, r.ready.Seconds()*1e3)
		r.leave()

		cmd := exec.Command(peer.argv[0], "--standalone")
		cmd.Dir, cmd.Env = peer.host.Project, append([]string{"TERM=xterm-256color", "OPENCODE_DISABLE_MODELS_FETCH=1"},
			peer.host.Env...)
		began := time.Now()
		term := testkit.OnTerminal(b, cmd)
		term.Expect("Ask anything")
		theirs = append(theirs, time.Since(began).Seconds()*1e3)
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // its server too
		term.Wait()
	}
	b.ReportMetric(testkit.Median(theirs)/testkit.Median(times), "x-less")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(testkit.Median(times), "ms-to-prompt")
}

// Ten times the text should cost ten times the bytes. It is one paragraph, the worst case for drawing again.
func BenchmarkTUIStreamedBytes(b *testing.B) {
	h := testkit.NewHost(b, `{}`)
	const word = "something "
	written := func(words int) float64 {
		pieces := make(chan string)
		h.Model.Add(fakemodel.Stream(pieces))
		r := atPrompt(b, h)
		defer r.leave()
		before, pace := len(r.Output()), time.Tick(5*time.Millisecond)
		r.Type("go\r")
		for range words {
			<-pace
			pieces <- word
		}
		pieces <- "\n\n§"
		close(pieces)
		r.Expect("§")
		return float64(len(r.Output()) - before)
	}
	var short, long float64
	for b.Loop() {
		short, long = written(100), written(1000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(long/short, "x-bytes-for-10x-text")
	b.ReportMetric(long/float64(1000*len(word)), "bytes/char")
}

func BenchmarkTUIIdle(b *testing.B) {
	const window = 3 * time.Second
	r := atPrompt(b, testkit.NewHost(b, `{}`, fakemodel.Bash("true")), "--prompt", "go")
	r.Expect("DONE")
	time.Sleep(time.Second) // the renderer stops its clock after half a second
	cpu, bytes := r.sum(b, "/task/*/schedstat", ""), len(r.Output())
	for b.Loop() {
		time.Sleep(window)
	}
	seconds := float64(b.N) * window.Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((r.sum(b, "/task/*/schedstat", "")-cpu)/1e3/seconds, "cpu-µs/s")
	b.ReportMetric(float64(len(r.Output())-bytes)/seconds, "bytes/s")
}

// storedSession saves so many messages of 1 KB, with a summary every hundred, as compaction leaves them.
func storedSession(b *testing.B, messages int) *testkit.Host {
	h := testkit.NewHost(b, `{}`)
	db, err := store.Open(b.Context(), h.Home+"/.local/share/ambit")
	if err != nil {
		b.Fatal(err)
	}
	id := transcript.NewID("ses")
	err = db.SaveSession(b.Context(),
		transcript.Session{ID: id, Title: "long", Directory: h.Project, Agent: "build", Model: "local/scripted"})
	for i := 0; i < messages && err == nil; i++ {
		m := transcript.Message{ID: transcript.NewID("msg"), Role: model.User, Created: time.Now()}
		m.Parts = []transcript.Part{{ID: transcript.NewID("prt"), Kind: transcript.Text,
			Text: strings.Repeat("some words", 100)}}
		if i%2 == 1 {
			m.Role, m.Summary, m.Completed = model.Assistant, i%100 == 1, m.Created
		}
		err = db.SaveMessage(b.Context(), id, m)
	}
	if err = errors.Join(err, db.Close()); err != nil {
		b.Fatal(err)
	}
	return h
}

// A session of 5,000 messages against one of 100, both with the same window.
func BenchmarkTUILongSession(b *testing.B) {
	hosts := [2]*testkit.Host{storedSession(b, 100), storedSession(b, 5000)}
	var start, memory, key [2][]float64
	for b.Loop() {
		for i, h := range hosts {
			r := atPrompt(b, h, "-c")
			testkit.Eventually(b, func() bool { return strings.Contains(r.Output(), "Resumed") }, r.Output)
			for _, letter := range "αβγδεζηθικ" {
				began := time.Now()
				r.Type(string(letter))
				r.Expect(string(letter))
				key[i] = append(key[i], time.Since(began).Seconds()*1e3)
			}
			start[i], memory[i] = append(start[i], r.ready.Seconds()*1e3), append(memory[i],
				r.sum(b, "/status", "VmHWM:")/1024)
			r.leave()
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, figures := range map[string][2][]float64{"start-ms": start, "peak-MB": memory, "key-ms": key} {
		b.ReportMetric(testkit.Median(figures[1]), name)
		b.ReportMetric(testkit.Median(figures[1])/testkit.Median(figures[0]), name+"-x-small")
	}
}
