package root

import (
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"ambit/internal/testkit"
)

// One import too many in package shim would put it behind most of the binary's initialisation.
func TestTheShimRunsBeforeOtherPackagesStart(t *testing.T) {
	shim := &exec.Cmd{Path: testkit.Binary(), Args: []string{"sudo", "true"}, Env: []string{"GODEBUG=inittrace=1"}}
	out, _ := shim.CombinedOutput() // With no door, it fails.
	testkit.Contains(t, string(out), "init os @")
	testkit.Contains(t, string(out), "ambit's stand-in")
	if strings.Contains(string(out), "init unicode @") {
		t.Errorf("the shim ran late:\n%s", out)
	}
}

// BenchmarkSudo reports what the sandbox adds to `sudo true`, and how many times as long a package takes to install:
// in memory, and on the file system of TMPDIR.
func BenchmarkSudo(b *testing.B) {
	s := newSudoServer(b)
	s.set(anyCommand, `{"permission": {"bash": {"*": "allow", "sudo true": "allow", "sudo dpkg *": "allow"}}}`)
	s.Must(b, packageScript, "FILES=1000", "POSTINST=:")
	// A container's image tells dpkg not to sync, which a server's does not.
	s.Must(b, "rm -f /etc/dpkg/dpkg.cfg.d/*; mkdir /srv/opt /srv/dpkg")
	testkit.Must(b, s.Mount(b.TempDir(), "/srv/opt"))
	testkit.Must(b, s.Mount(b.TempDir(), "/srv/dpkg"))
	s.Must(b, "cp -a /var/lib/dpkg/. /srv/dpkg; sync -f /srv/dpkg; mount --make-rprivate /")
	install := func(place string) {
		bare, confined := inTurns(b, s, "sudo dpkg -i /srv/lab.deb", "sudo dpkg -P lab", 3)
		b.ReportMetric(bare, "ms-bare-install-"+place)
		b.ReportMetric(confined/bare, "x-install-"+place)
	}
	for b.Loop() {
		bare, confined := inTurns(b, s, "sudo true", ":", 21)
		b.ReportMetric(bare, "ms-bare-true")
		b.ReportMetric(confined-bare, "ms-added")
		bare, confined = inTurns(b, s, "sudo true", ":", 1) // This one reads sudoers and starts a supervisor.
		b.ReportMetric(confined-bare, "ms-added-first")
		install("memory")
		// A folder that is mounted twice would be judged under both names.
		s.Must(b, "mkdir -p /opt; mount --move /srv/opt /opt; mount --move /srv/dpkg /var/lib/dpkg")
		install("disk")
		s.Must(b, "mount --move /opt /srv/opt; mount --move /var/lib/dpkg /srv/dpkg")
	}
}

// inTurns times work bare and under ambit, in milliseconds. A turn's time is the median of some runs, taken inside the
// shell so that ambit's start is left out. The best of five turns counts.
func inTurns(b *testing.B, s sudoServer, work, after string, runs int) (bare, confined float64) {
	b.Helper()
	script := fmt.Sprintf(`for i in $(seq %d); do t=${EPOCHREALTIME/./}; %s >/dev/null || exit; `+
		`echo $((${EPOCHREALTIME/./} - t)); %s >/dev/null; done | sort -n | sed -n %dp`, runs, work, after, runs/2+1)
	turn := func(prefix ...string) float64 {
		out, err := s.Command(b.Context(), "ops", append(prefix, "bash", "-c", script)...).Output()
		testkit.Must(b, err)
		micros, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		testkit.Must(b, err)
		return micros / 1000
	}
	bare, confined = math.Inf(1), math.Inf(1)
	for range 5 {
		bare, confined = min(bare, turn()), min(confined, turn("ambit", "exec", "--"))
	}
	return bare, confined
}
