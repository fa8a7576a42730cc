//go:build !linux

package private

func inMemory(string) bool { return false }
