//go:build !linux

package mounts

// OtherNames returns nothing, as only Linux has bind mounts.
func OtherNames(string) []string { return nil }

// OtherNamesNow returns OtherNames.
func OtherNamesNow() func(string) []string { return OtherNames }

// MayHaveOtherNames is false where there are no bind mounts.
func MayHaveOtherNames(string) bool { return false }

// EnableTimeouts does nothing, as only Linux's mounts are known.
func EnableTimeouts(func(point string)) {}

// CurrentRemotes returns no mounts.
func CurrentRemotes() Remotes { return nil }
