package hosts

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
)

// loopbackSite has an sshd on the operator's own loopback, under any name that begins with "lo".
func loopbackSite(b *testing.B) *site {
	s := newSite(b)
	s.sh(`cp -a /hosts/web-1/home/. ~ops; echo "$C" | tee ~ops/.config/ambit/ambit.json >~ann/.config/ambit/ambit.jsonc
		printf 'Host lo*\n HostName 127.0.0.1\n' >>~ann/.ssh/config
		/usr/sbin/sshd -oUsePAM=no -oListenAddress=127.0.0.1`, "C="+allowAll)
	return s
}

// step returns the median milliseconds from one request to the model to the next, with a command between them.
func (s *site) step(flags, format string) float64 {
	var last time.Time
	var steps []fakemodel.Step
	var took []float64
	for i := range 30 {
		steps = append(steps, fakemodel.All(fakemodel.Do(func() {
			if i > 1 {
				took = append(took, 1000*time.Since(last).Seconds())
			}
			last = time.Now()
		}), fakemodel.Bash(fmt.Sprintf(format, i))))
	}
	if told, _ := s.run(flags, steps...); strings.TrimSpace(told[29]) != "29" {
		s.t.Fatalf("the last command gave %q", told[29])
	}
	return testkit.Median(took)
}

// BenchmarkRemoteStep compares, in turns, a step on a host with a local one and with a new run of ssh.
func BenchmarkRemoteStep(b *testing.B) {
	s := loopbackSite(b)
	var local, added, ratios []float64
	for b.Loop() {
		here, there := s.step("", "echo %d"), s.step("--host lo", "echo %d")
		out, err := s.Command(b.Context(), "ann", "bash", "-ec",
			`a=$(date +%s%N); ssh lo echo 1 >/dev/null; echo $(($(date +%s%N) - a))`).Output()
		testkit.Must(b, err)
		local, added = append(local, here), append(added, there-here)
		ratios = append(ratios, number(b, string(out))/1e6/there)
	}
	b.ReportMetric(testkit.Median(local), "local-ms")
	b.ReportMetric(testkit.Median(added), "added-ms")
	b.ReportMetric(testkit.Median(ratios), "times-faster-than-ssh")
}

// BenchmarkStepBehindAJumpHost has commands whose result follows closely on their live output, which TCP could delay.
func BenchmarkStepBehindAJumpHost(b *testing.B) {
	s := loopbackSite(b)
	s.configure("db-1", allowAll)
	const command = "echo %d; sleep 0.06"
	var added []float64
	for b.Loop() {
		added = append(added, s.step("--host db-1", command)-s.step("", command))
	}
	b.ReportMetric(testkit.Median(added), "added-ms")
}

// look runs one command on n hosts. It returns the CPU seconds of ambit with its runs of ssh, and ambit's peak in MB.
func (s *site) look(n int) (cpu, peak float64) {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprint("lo", i))
	}
	s.model.Add(on("all", "uname"), fakemodel.All(fakemodel.Do(func() {
		peak = number(s.t, s.sh(`awk '/VmHWM/ {print $2}' /proc/$(pgrep -u ann -x ambit)/status`)) / 1024
	}), fakemodel.Say("DONE")))
	cmd := s.command("run --host " + strings.Join(names, ",") + " look")
	outcome := testkit.Finish(s.t, cmd)
	if told := s.lastRequest().Texts("tool"); outcome.Code != 0 || strings.Contains(told[0], "Error") {
		s.t.Fatalf("%s\n%+v", told, outcome)
	}
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), peak
}

// BenchmarkFiftyHosts compares one look at 50 hosts with one at a single host, on the operator's side.
func BenchmarkFiftyHosts(b *testing.B) {
	s := loopbackSite(b)
	var ratios, peaks []float64
	for b.Loop() {
		one, _ := s.look(1)
		fifty, peak := s.look(50)
		ratios, peaks = append(ratios, fifty/one), append(peaks, peak)
	}
	b.ReportMetric(testkit.Median(ratios), "times-the-CPU")
	b.ReportMetric(testkit.Median(peaks), "peak-MB")
	b.ReportMetric(float64(len(s.lastRequest().Texts("system")[0])), "prompt-bytes")
}

func number(t testing.TB, text string) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	testkit.Must(t, err)
	return n
}
