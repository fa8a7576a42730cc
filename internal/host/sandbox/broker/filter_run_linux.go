package broker

import "golang.org/x/sys/unix"

// stops runs the filter on a call, and reports whether that goes to the broker.
func stops(p program, nr int32, args [6]uint64) bool {
	data := [16]uint32{uint32(nr), auditArch}
	for i, arg := range args {
		data[low(i)/4], data[high(i)/4] = uint32(arg), uint32(arg>>32)
	}
	var word uint32
	for at := 0; ; at++ {
		op := p[at]
		jump := func(taken bool) {
			if taken {
				at += int(op.Jt)
			} else {
				at += int(op.Jf)
			}
		}
		switch op.Code {
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			word = data[op.K/4]
		case unix.BPF_ALU | unix.BPF_AND:
			word &= op.K
		case unix.BPF_JMP | unix.BPF_JA:
			at += int(op.K)
		case unix.BPF_JMP | unix.BPF_JEQ:
			jump(word == op.K)
		case unix.BPF_JMP | unix.BPF_JGT:
			jump(word > op.K)
		case unix.BPF_JMP | unix.BPF_JGE:
			jump(word >= op.K)
		case unix.BPF_JMP | unix.BPF_JSET:
			jump(word&op.K != 0)
		default:
			return op.K == unix.SECCOMP_RET_USER_NOTIF
		}
	}
}
