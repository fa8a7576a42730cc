package sandbox

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A processTree gives each process's children.
type processTree map[int][]int

func readProcessTree() processTree {
	tree := processTree{}
	for _, name := range namesIn("/proc") {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if parent, err := parentOf("/proc/" + name); err == nil {
			tree[parent] = append(tree[parent], pid)
		}
	}
	return tree
}

// signal sends sig to some processes and all their descendants.
func (t processTree) signal(tops []int, sig syscall.Signal) (reached, refused bool) {
	for queue := slices.Clone(tops); len(queue) > 0; queue = append(queue[1:], t[queue[0]]...) {
		err := syscall.Kill(queue[0], sig)
		reached, refused = reached || err == nil, refused || err == syscall.EPERM
	}
	return reached, refused
}

// expectOrphans makes ambit the parent of any process that a supervisor leaves behind when it dies.
func expectOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// isOrphan tells a command's process from ambit's other children: its supervisors, and a person's editor with
// whatever that has left running. Only a command has both another session and a raised OOM score.
func isOrphan(pid int) bool {
	process := "/proc/" + strconv.Itoa(pid)
	session, _ := unix.Getsid(pid)
	ours, _ := unix.Getsid(0)
	score, _ := numberIn(process + "/oom_score_adj")
	usual, _ := numberIn("/proc/self/oom_score_adj")
	if session == ours || score <= usual && strconv.Itoa(score) != commandScore {
		return false
	}
	return textOf(process+"/cmdline") != supervisorName+"\x00"
}

// endOrphans stops the processes that dead supervisors have left behind.
func endOrphans() {
	const grace, timeout = 500 * time.Millisecond, 3 * time.Second
	for began, warned := time.Now(), false; time.Since(began) < timeout; time.Sleep(5 * time.Millisecond) {
		tree := readProcessTree()
		orphans := slices.DeleteFunc(tree[os.Getpid()], func(pid int) bool { return !isOrphan(pid) })
		switch {
		case len(orphans) == 0:
			return
		case !warned: // sudo passes this on to what ambit has no right to signal
			tree.signal(orphans, syscall.SIGTERM)
			warned = true
		case time.Since(began) > grace:
			tree.signal(orphans, syscall.SIGKILL)
		}
		for _, pid := range orphans {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
}
