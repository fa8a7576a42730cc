//go:build !linux

package mounts

// OtherNames returns nothing, as only Linux has bind mounts.
func OtherNames(string) []string { return nil }

// Involves is false where there are no bind mounts.
func Involves(string) bool { return false }

// Guard does nothing, as only Linux's mounts are known.
func Guard(func(point string)) {}

// Now returns no mounts.
func Now() Remotes { return nil }
