package effect

import (
	"path"
	"strings"
)

// UndoPrefix is followed by user ids to name a folder of saved state outside ambit's data folder. With a dot before
// it, that is a side folder at the top of a disk.
const UndoPrefix = "ambit-undo-"

// UndoFolder returns the folder of some user's saved state that is, or holds, a path, or "". It goes by the name alone,
// so moving a folder above opens nothing.
func UndoFolder(name string) string {
	const ofUsers = "/.local/share/ambit/undo"
	if !strings.Contains(name, "undo") {
		return ""
	}
	end := 0
	for part := range strings.SplitSeq(name, "/") {
		end += len(part)
		ids, found := strings.CutPrefix(strings.TrimPrefix(part, "."), UndoPrefix)
		if found && ids != "" && strings.Trim(ids, "0123456789-") == "" || strings.HasSuffix(name[:end], ofUsers) {
			return name[:end]
		}
		end++
	}
	return ""
}

// InSideFolder reports a side folder, and all that is in one.
func InSideFolder(name string) bool {
	return strings.HasPrefix(path.Base(UndoFolder(name)), "."+UndoPrefix)
}
