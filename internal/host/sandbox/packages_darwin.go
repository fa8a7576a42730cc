package sandbox

// namesBeneath finds nothing, as macOS has none of the package managers that it is used for.
func namesBeneath([]int) []string { return nil }
