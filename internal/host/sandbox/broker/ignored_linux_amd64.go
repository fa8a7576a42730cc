package broker

import "golang.org/x/sys/unix"

const sysEpollWait = unix.SYS_EPOLL_WAIT

func (r *registers) result() int64          { return int64(r.Rax) }
func (r *registers) setResult(result int64) { r.Rax = uint64(result) }

// endedCall returns the call that the thread is on its way out of.
func (r *registers) endedCall(tid int) (try, bool) {
	call := try{uint32(tid), int32(r.Orig_rax), [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
	return call, call.nr >= 0
}

// repeatWith goes back to the instruction that made the last call, to make this one.
func (r *registers) repeatWith(call try) {
	const noCall = ^uint64(0)
	r.Rip, r.Rax, r.Orig_rax = r.Rip-callSize, uint64(call.nr), noCall
	a := call.args
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = a[0], a[1], a[2], a[3], a[4], a[5]
}

// handledCalls needs no record here, because a thread that returns from a handler is seen to be in no call.
type handledCalls map[int]struct{}

func (handledCalls) note(int, *registers)        {}
func (handledCalls) covers(int, *registers) bool { return false }
