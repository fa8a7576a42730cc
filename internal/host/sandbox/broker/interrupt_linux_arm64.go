package broker

import "golang.org/x/sys/unix"

type registers unix.PtraceRegs

const (
	callSize        = 4
	callInstruction = 0xd4000001 // svc #0
	// A handler's stack begins with a siginfo, and a ucontext whose registers start at byte 184.
	savedResult  = 128 + 184        // x0
	savedAddress = 128 + 184 + 32*8 // pc
)

func (r *registers) stack() uint64 { return r.Sp }

// interrupted returns the call that a signal may have cut short, for a thread that is about to be given the signal.
// The kernel has already set such a call up to start again, so it looks like one that has yet to be made.
func (r *registers) interrupted(tid int) (interruption, bool) {
	call := try{uint32(tid), int32(r.Regs[8]), [6]uint64(r.Regs[:6])}
	return interruption{call, r.Pc, r.Regs[0], r.Sp}, uint32(peek(tid, r.Pc)) == callInstruction
}

// endInterrupted gives a result to the call that interrupted has found. The kernel leaves the result alone once a
// tracer has moved the thread on.
func (r *registers) endInterrupted(result int64) {
	r.Pc += callSize
	r.setResult(result)
}
