package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"ambit/internal/config"
	"ambit/internal/host/files/private"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/undo/saved"
	"ambit/internal/record"
	"ambit/internal/record/audit"
)

// dataFinding leaves nothing behind, so that `sudo ambit doctor` makes no folder of root's.
// It also reports whether a call could be recorded, and so run.
func (c *cli) dataFinding() (f finding, recordable bool) {
	const name = "data folder"
	places, err := c.places()
	if err != nil {
		return broken(name, err), true
	}
	data := places.Data
	f = finding{Name: name, State: stateOK, Detail: data}
	if _, err := os.Stat(data); errors.Is(err, fs.ErrNotExist) {
		f.Detail += ", to be made at the first run"
	}
	trouble := private.CheckSpace(data)
	if trouble != nil {
		f.State, f.Detail = stateBroken, fmt.Sprintf("%s cannot be written: %v", data, trouble)
		if !private.Unwritable(trouble) {
			f.Next = "Nothing runs without its record. Set AMBIT_DATA_DIR to a folder of your own."
			return f, true
		}
		spare := private.SparePlace(data)
		if spare == "" {
			f.Detail += ", and " + private.ErrNoSpare.Error()
			f.Next = "Nothing runs without its record. Free some space, or point AMBIT_DATA_DIR at another disk."
			return f, false
		}
		f.State = diskState(trouble)
		f.Next = "ambit still works. Sessions and audit records that it cannot take wait in " +
			private.DescribeSpare(spare) + "."
	}
	summary, err := audit.Verify(data)
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		f.Detail = phrases("\n", wordIf(trouble != nil, f.Detail), "the audit log does not verify: "+first)
		f.State, f.Next = stateBroken, phrases("\n", f.Next, "`ambit audit verify` lists the faults.")
	} else if !strings.HasSuffix(f.Detail, "first run") {
		f.Detail += fmt.Sprintf("; the audit log is intact, with %d records", summary.Records)
	}
	if waiting, err := describeWaiting(data); err != nil {
		f.State, f.Detail = stateBroken, f.Detail+"\n"+err.Error()
	} else if waiting != "" {
		f.Detail += "\n" + waiting
	}
	return f, true
}

func undoFinding(cfg *config.Config) finding {
	var used int64
	stores := record.UndoStores(cfg.Places.Data)
	for i, dir := range stores {
		bytes, err := saved.Store{Dir: dir}.Usage()
		if used += bytes; err != nil && i == 0 {
			next := "Until that is mended, changes are saved in " + stores[1] + "."
			return finding{"undo", "moved", err.Error(), next}
		}
	}
	budget := cmp.Or(int64(cfg.Storage.UndoBudget), saved.DefaultBudget)
	detail := fmt.Sprintf("%s of %s in use (storage.undo_budget); the oldest goes first",
		humanize.IBytes(uint64(used)), humanize.IBytes(uint64(budget)))
	if root := sandbox.UndoStores(0, false)[0]; os.Geteuid() != 0 {
		if _, err := os.Lstat(root); err == nil {
			detail += "\nwhat was changed through sudo is in " + root + ", with a budget of the same size"
		}
	}
	return finding{Name: "undo", State: stateOK, Detail: detail}
}

func diskState(trouble error) string {
	switch {
	case errors.Is(trouble, syscall.EROFS):
		return "read-only"
	case errors.Is(trouble, syscall.EIO):
		return "failing"
	}
	return "full"
}

// describeWaiting says how many audit records are not in the chain yet, and where they are, or returns "".
func describeWaiting(data string) (string, error) {
	n := 0
	for _, err := range audit.Waiting(data, nil) {
		if err != nil {
			return "", err
		}
		n++
	}
	if n == 0 {
		return "", nil
	}
	dirs := private.Spares(data)
	for i, dir := range dirs {
		dirs[i] = private.DescribeSpare(dir)
	}
	return english.Plural(n, "record", "") + " not yet in the chain, in " + strings.Join(dirs, " and "), nil
}

// temporaryFindings returns nothing unless commands cannot have their temporary folder in the usual place.
func (c *cli) temporaryFindings() []finding {
	const name = "temporary folder"
	usual := c.getenv("TMPDIR")
	if !filepath.IsAbs(usual) {
		usual = "/tmp"
	}
	if !private.LacksSpace(usual) {
		return nil
	}
	if place := sandbox.TemporaryPlace(c.getenv); !private.LacksSpace(place) {
		return []finding{{Name: name, State: "moved", Detail: usual + " cannot take files, so commands use " + place}}
	}
	return []finding{{name, stateBroken, "no place for it has room", "Commands that need a file there fail."}}
}
