package broker

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// burst is how many calls in a row from one thread make it worth sharing a CPU with.
const burst = 3

// A colocation speeds up a thread that opens file after file. Handing over a
// descriptor wakes the caller and then the broker, and the kernel puts each on
// an idle CPU, which costs more than all the rest of the call. So the two are
// held to one CPU for the hand-over. The caller has its own CPUs back before it runs again.
type colocation struct {
	usable  bool
	barred  *atomic.Bool // see chooseCPUs
	tid     uint32
	inARow  int
	held    bool
	one     unix.CPUSet
	brokers unix.CPUSet
}

func affinity(trap uintptr, tid uint32, set *unix.CPUSet) bool {
	_, _, errno := unix.RawSyscall(trap, uintptr(tid), unsafe.Sizeof(*set), uintptr(unsafe.Pointer(set)))
	return errno == 0
}

// see notes a call. Only the loop's thread uses a colocation.
func (co *colocation) see(tid uint32) {
	if !co.usable || co.barred.Load() {
		co.end()
		return
	}
	if tid != co.tid {
		co.end()
		co.tid = tid
	}
	if co.inARow++; co.inARow != burst {
		return
	}
	var cpu uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0); errno == 0 {
		co.one.Zero()
		co.one.Set(int(cpu))
		co.held = affinity(unix.SYS_SCHED_GETAFFINITY, 0, &co.brokers) &&
			affinity(unix.SYS_SCHED_SETAFFINITY, 0, &co.one)
	}
}

func (co *colocation) end() {
	if co.held {
		affinity(unix.SYS_SCHED_SETAFFINITY, 0, &co.brokers)
	}
	co.inARow, co.held = 0, false
}

// hold keeps the waiting caller on the broker's CPU until it is given back its own.
func (co *colocation) hold(own *unix.CPUSet) bool {
	return co != nil && co.held && !co.barred.Load() && affinity(unix.SYS_SCHED_GETAFFINITY, co.tid, own) &&
		affinity(unix.SYS_SCHED_SETAFFINITY, co.tid, &co.one)
}

// giveBack ends hold, unless a process outside the command has chosen other CPUs for the caller meanwhile. The kernel
// cannot compare and set at once, so a choice of that very CPU, or one between the two calls, is still lost.
func (co *colocation) giveBack(own *unix.CPUSet) {
	var now unix.CPUSet
	if !affinity(unix.SYS_SCHED_GETAFFINITY, co.tid, &now) || now == co.one {
		affinity(unix.SYS_SCHED_SETAFFINITY, co.tid, own)
	}
}

// chooseCPUs handles a call that sets a thread's CPUs by its id. The kernel makes it at a moment that the broker
// cannot know, and a hand-over at that moment could undo it. So the command gets no more colocation.
func (c *call) chooseCPUs() reply {
	c.cpusChosen.Store(true)
	return c.adjust(c.int(0))
}
