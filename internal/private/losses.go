package private

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"ambit/internal/fspath"
)

// predates reports whether a file is older than the folder, or may be.
func (s Scratch) predates(path string) bool {
	began := fspath.Born(string(s))
	return began.IsZero() || !fspath.Born(path).After(began)
}

func hasContent(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// loss returns the line that notes a file's loss, or none for a file that is empty or of this session.
func (s Scratch) loss(path string, traits []string) []string {
	if !hasContent(path) || !s.predates(path) {
		return nil
	}
	return []string{fmt.Sprintln("lost", time.Now().UnixNano(), strings.Join(traits, " "))}
}

// lastLoss says when commands last destroyed an older file of which the folder has no plain copy.
// Whatever was here by then may hold that file in another form, as after `tar czf $TMPDIR/d.tgz d; rm -r d`.
func (s Scratch) lastLoss(lines []string) (last time.Time) {
	present := map[string]bool{}
	if len(lines) > 0 {
		_ = filepath.WalkDir(s.Temp(), func(name string, _ fs.DirEntry, _ error) error {
			if !hasContent(name) { // A folder or an empty file of the same name is no copy.
				return nil
			}
			for _, t := range traitsOfCopy(name) {
				present[t] = true
			}
			return nil
		})
	}
	for _, line := range lines {
		fields := strings.Fields(line)
		if len(fields) < 2 || slices.ContainsFunc(fields[2:], func(t string) bool { return present[t] }) {
			continue
		}
		if when, err := strconv.ParseInt(fields[1], 10, 64); err == nil {
			last = time.Unix(0, when)
		}
	}
	return last
}
