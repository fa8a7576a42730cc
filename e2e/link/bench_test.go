package link

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"ambit/internal/config"
	"ambit/internal/fleet/signed"
	"ambit/internal/host"
	"ambit/internal/host/link"
	"ambit/internal/host/toolcall"
	"ambit/internal/testkit"
)

// BenchmarkLink measures, in turns, what the protocol adds to a local call.
func BenchmarkLink(b *testing.B) {
	r := newRig(b, allowAll)
	r.Write("a.txt", "text\n")
	getenv := func(name string) string { return map[string]string{"HOME": r.Home}[name] }
	cfg, err := config.Load(config.Options{Dir: r.Project, Getenv: getenv, FindPolicy: signed.Find})
	testkit.Must(b, err)
	machine, err := host.Open(b.Context(), cfg, host.Options{Getenv: getenv})
	testkit.Must(b, err)
	defer machine.Close()
	session, err := machine.NewSession(host.SessionOptions{ID: "ses_local", Notice: r.show})
	testkit.Must(b, err)
	defer session.Close()
	local, err := session.Agent(host.Role{Agent: host.BuildAgent, Conversation: r.opts.Terms.Conversation})
	testkit.Must(b, err)
	local.Equip(host.Offer{}, nil)
	var here, there []float64
	for b.Loop() {
		began := time.Now()
		result, err := local.Call(b.Context(), toolCall("read", "filePath", "a.txt"), func(toolcall.Progress) {})
		testkit.Must(b, err)
		r.must(link.Result{Result: result})
		between := time.Now()
		r.must(r.callAs(b.Context(), local.AsGuest(), "read", "filePath", "a.txt"))
		here, there = append(here, between.Sub(began).Seconds()), append(there, time.Since(between).Seconds())
	}
	b.ReportMetric(1000*testkit.Median(here), "local-ms")
	b.ReportMetric(1000*(testkit.Median(there)-testkit.Median(here)), "added-ms")
}

// BenchmarkFiftyClients measures the peak memory of this process, which holds only the clients.
func BenchmarkFiftyClients(b *testing.B) {
	for b.Loop() {
		var calls sync.WaitGroup
		for range 50 {
			r := newRig(b, allowAll)
			calls.Go(func() {
				if result := r.bash("uptime"); result.Failure != nil {
					b.Error(result.Failure)
				}
			})
		}
		calls.Wait()
	}
	status, err := os.ReadFile("/proc/self/status")
	testkit.Must(b, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var peak float64
	_, err = fmt.Sscan(rest, &peak)
	testkit.Must(b, err)
	b.ReportMetric(peak/1024, "peak-MB")
}
