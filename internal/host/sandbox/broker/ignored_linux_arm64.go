package broker

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sysEpollWait = -1 // there is only epoll_pwait

func (r *registers) result() int64          { return int64(r.Regs[0]) }
func (r *registers) setResult(result int64) { r.Regs[0] = uint64(result) }

// endedCall returns the call that the thread is on its way out of. The result has overwritten the first argument.
// The kernel has a copy, which /proc shows only while the thread has a call's number, so it is lent one.
func (r *registers) endedCall(tid int) (try, bool) {
	call := try{uint32(tid), int32(r.Regs[8]), [6]uint64(r.Regs[:6])}
	if uint32(peek(tid, r.Pc-callSize)) != callInstruction || !setCallNumber(tid, call.nr) {
		return call, false
	}
	defer setCallNumber(tid, -1)
	shown, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", tid))
	var nr int32
	_, err := fmt.Sscanf(string(shown), "%d 0x%x", &nr, &call.args[0])
	// A kernel that showed the result in place of its copy would have the call go on with the wrong descriptor.
	return call, err == nil && nr >= 0 && nr == call.nr && call.args[0] != r.Regs[0]
}

func setCallNumber(tid int, nr int32) bool {
	return transferSet(unix.PTRACE_SETREGSET, tid, unix.NT_ARM_SYSTEM_CALL, unsafe.Pointer(&nr), unsafe.Sizeof(nr))
}

// repeatWith goes back to the instruction that made the last call, to make this one.
func (r *registers) repeatWith(call try) {
	r.Pc, r.Regs[8] = r.Pc-callSize, uint64(call.nr)
	copy(r.Regs[:], call.args[:])
}

// handledCalls has, by thread and stack pointer, the last call that a handler's signal cut short. A thread that returns
// from the handler looks as if it had just made that call, but the kernel's copy of the first argument is gone.
type handledCalls map[int]map[uint64]registers

func (h handledCalls) note(tid int, r *registers) {
	if h[tid] == nil {
		h[tid] = map[uint64]registers{}
	}
	h[tid][r.Sp] = *r
}

// covers reports whether the thread may be returning from a handler.
func (h handledCalls) covers(tid int, r *registers) bool {
	was := h[tid][r.Sp]
	return was.Pc == r.Pc && was.Regs == r.Regs
}
