//go:build !linux

package broker

// Probe finds nothing: the boundary is built on Linux's own calls.
func Probe() Features { return Features{Why: "only Linux has the kernel features"} }
