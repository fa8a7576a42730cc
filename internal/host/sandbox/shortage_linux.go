package sandbox

import (
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

func textOf(name string) string {
	data, _ := os.ReadFile(name)
	return strings.TrimSpace(string(data))
}

func numberIn(name string) (n int, ok bool) {
	n, err := strconv.Atoi(textOf(name))
	return n, err == nil
}

func openOOMScore(pid int) []*os.File {
	f, err := os.OpenFile("/proc/"+strconv.Itoa(pid)+"/oom_score_adj", os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	return []*os.File{f}
}

// threadsOf returns how many threads a process has, and the user who owns it.
func threadsOf(process string) (threads int, owner uint32) {
	var stat unix.Stat_t
	if unix.Stat("/proc/"+process+"/task", &stat) != nil {
		return 0, 0
	}
	return int(stat.Nlink) - 2, stat.Uid
}

// reserveThreads brings this process up to want threads, and reports whether there was room for that.
// It leaves at least half of the room to the command.
func reserveThreads(want int) (all bool) {
	have, _ := threadsOf("self")
	const slack = 4 // so that it need not run after every command
	if have >= want-slack {
		return true
	}
	missing := want - have
	allowed := (roomForTasks(2*missing+startingTasks) - startingTasks) / 2
	// Each locked goroutine occupies one thread. They use up the idle threads first, and then make Go start new ones.
	done := make(chan struct{})
	defer close(done)
	for range have + allowed {
		if now, _ := threadsOf("self"); now >= have+allowed {
			break
		}
		var locked sync.WaitGroup
		locked.Add(1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			<-done
		}()
		locked.Wait()
	}
	return allowed >= missing
}

// roomForTasks returns how many more processes or threads can be made, up to want.
func roomForTasks(want int) int {
	room := want
	for line := range strings.Lines(textOf("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "pids" { // version 2 names no controller
			continue
		}
		for group := fields[2]; ; group = path.Dir(group) {
			dir := path.Join("/sys/fs/cgroup", fields[1], group)
			if limit, ok := numberIn(dir + "/pids.max"); ok {
				used, _ := numberIn(dir + "/pids.current")
				room = min(room, limit-used)
			}
			if group == path.Dir(group) {
				break
			}
		}
	}
	var limit unix.Rlimit
	if os.Getuid() == 0 || unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil || limit.Cur > 1<<30 {
		return room
	}
	// The number of tasks on the whole host is quick to get, and nearly always shows that there is room.
	_, load, _ := strings.Cut(textOf("/proc/loadavg"), "/")
	count, _, _ := strings.Cut(load, " ")
	if all, err := strconv.Atoi(count); err == nil && all+room <= int(limit.Cur) {
		return room
	}
	used := 0
	for _, name := range namesIn("/proc") {
		if threads, owner := threadsOf(name); name[0] <= '9' && int(owner) == os.Getuid() {
			used += threads
		}
	}
	return min(room, int(limit.Cur)-used)
}
