package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

func olderOpen(program) program { return nil }

func addOlderCalls(map[int32]handler, Features) {}

func olderHarmlessCalls() []uint32 { return nil }

// olderAbsentCalls has only the start of a range that this architecture does not use.
func olderAbsentCalls() []uint32 { return []uint32{unix.SYS_ARCH_SPECIFIC_SYSCALL} }
