package sandbox

import (
	"os"
	"path/filepath"
	"strconv"

	"ambit/internal/policy/effect"
)

// An UndoPlace says where and how a command's old state is saved.
type UndoPlace struct {
	// Stores are those of ambit's own user. The first that can be written is used. They need not exist yet, and must lie
	// in folders that the policy closes, or be among UndoStores.
	Stores   []string
	Session  string
	Key      []byte // as in saved.Options
	Budget   int64  // of each store, as in saved.Store
	InMemory bool   // nothing may reach a disk, beneath sudo either
}

// UndoStores returns the stores, the preferred one first, of the commands that this user runs as uid through sudo.
// The gate closes them to every agent.
func UndoStores(uid int, inMemory bool) []string { return undoStores(uid, os.Geteuid(), inMemory) }

func undoStores(uid, operator int, inMemory bool) (stores []string) {
	folders := []string{"/var/tmp", "/dev/shm"}
	if uid == 0 {
		folders = []string{"/var/lib", "/run"}
	}
	if inMemory {
		folders = folders[1:]
	}
	for _, folder := range folders {
		stores = append(stores, filepath.Join(folder, effect.UndoPrefix+strconv.Itoa(uid)+"-"+strconv.Itoa(operator)))
	}
	return stores
}
