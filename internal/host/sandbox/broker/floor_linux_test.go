package broker

import (
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/testkit"
)

// BenchmarkSandboxFloor measures what the kernel alone costs: the real filter, under a supervisor that judges and
// records nothing. "stop" lets each stopped call go on at once. "name" also finds out which file the call is about,
// and opens it for the caller, which is the least that any rule on paths needs.
func BenchmarkSandboxFloor(b *testing.B) {
	features := Probe()
	if !features.TakeSockets {
		b.Skip("this host cannot supervise a command")
	}
	features.FreeListing = true
	features.Landlock = 0 // It would refuse the calls that are left to the kernel.
	dir := b.TempDir()
	for _, job := range testkit.OperatorJobs(b, dir) {
		b.Run(job.Name, func(b *testing.B) {
			timed := func(run func(*exec.Cmd) error) float64 {
				if err := script(dir, job.Setup).Run(); err != nil {
					b.Fatal(err)
				}
				start := time.Now()
				if err := run(script(dir, job.Script)); err != nil {
					b.Fatal(err)
				}
				return time.Since(start).Seconds()
			}
			var bare, stopped, named []float64
			for b.Loop() {
				bare = append(bare, timed((*exec.Cmd).Run))
				stopped = append(stopped, timed(under(features, func(*call) reply { return reply{proceed: true} })))
				named = append(named, timed(under(features, nameFile)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(testkit.Median(stopped)/testkit.Median(bare), "stop-x-bare")
			b.ReportMetric(testkit.Median(named)/testkit.Median(bare), "name-x-bare")
		})
	}
}

func script(dir, text string) *exec.Cmd {
	cmd := exec.Command("bash", "-c", text)
	cmd.Dir = dir
	return cmd
}

// under returns a function that runs a command with answer in the place of the broker's handlers.
func under(f Features, answer func(*call) reply) func(*exec.Cmd) error {
	return func(cmd *exec.Cmd) error {
		percent := debug.SetGCPercent(-1) // A collection during the launch would never end.
		runtime.GC()
		b, err := Prepare(f)
		if err != nil {
			return err
		}
		for nr := range b.table {
			b.table[nr] = handler{handle: answer}
		}
		close(b.tracer.begun)
		err = b.Start(Options{}, cmd.Start)
		if debug.SetGCPercent(percent); err != nil {
			return err
		}
		defer b.Close()
		return cmd.Wait()
	}
}

// nameFile reads the call's path, and the name of the folder or file that its descriptor stands for.
func nameFile(c *call) reply {
	var name string
	switch c.nr {
	case unix.SYS_OPENAT, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWNAT:
		name, _ = c.string(c.args[1])
	case unix.SYS_FCHMOD, unix.SYS_FCHOWN, unix.SYS_UTIMENSAT, unix.SYS_FSETXATTR:
	default:
		return reply{proceed: true}
	}
	dir := unix.AT_FDCWD
	if name == "" || name[0] != '/' {
		dir, _ = c.pin(c.int(0))
		_, _ = c.nameOf(dir)
	}
	if c.nr != unix.SYS_OPENAT || name == "/dev/tty" {
		return reply{proceed: true}
	}
	fd, err := unix.Openat(dir, name, c.int(2)|unix.O_CLOEXEC, uint32(c.args[3]))
	return give(fd, err, c.int(2))
}
