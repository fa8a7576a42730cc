package broker

import "golang.org/x/sys/unix"

type registers unix.PtraceRegs

const (
	callSize = 2 // the syscall instruction
	// A handler's stack begins with a return address, and a ucontext whose registers start at byte 40.
	savedResult  = 8 + 40 + 13*8 // rax
	savedAddress = 8 + 40 + 16*8 // rip
)

func (r *registers) stack() uint64 { return r.Rsp }

// interrupted returns the call that a signal has cut short, for a thread that is about to be given the signal.
func (r *registers) interrupted(tid int) (interruption, bool) {
	call := try{uint32(tid), int32(r.Orig_rax), [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
	return interruption{call, r.Rip - callSize, r.Orig_rax, r.Rsp}, call.nr >= 0 && r.Rax == negated(restart)
}

// endInterrupted gives a result to the call that interrupted has found, so that it is not restarted.
func (r *registers) endInterrupted(result int64) { r.setResult(result) }
