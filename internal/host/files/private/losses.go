package private

import (
	"fmt"
	"os"
	"time"

	"ambit/internal/host/files/fspath"
)

// predates reports whether a file is older than the Scratch folder. It is also true if that cannot be told.
func (s Scratch) predates(path string) bool {
	began := fspath.BirthTime(string(s))
	return began.IsZero() || !fspath.BirthTime(path).After(began)
}

func hasContent(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// loss returns the line which records that a file is being destroyed. It returns none for a file that is empty or was
// made in this session. Any file that is in the Scratch folder at that time may hold the lost file in another form, as
// after `tar czf $TMPDIR/d.tgz d; rm -r d`.
func (s Scratch) loss(path string) []string {
	if !hasContent(path) || !s.predates(path) {
		return nil
	}
	return []string{fmt.Sprint("lost ", time.Now().UnixNano())}
}

// lostAt reads a line that loss has made.
func lostAt(line string) (when time.Time, ok bool) {
	var nanoseconds int64
	_, err := fmt.Sscanf(line, "lost %d", &nanoseconds)
	return time.Unix(0, nanoseconds), err == nil
}
