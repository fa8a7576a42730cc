package audit

import (
	"bytes"
	"fmt"
	"iter"

	"ambit/internal/record/seal"
)

// Records yields the log's records, oldest first, with the sealed bodies that keys open, and checks them as Verify
// does. It yields a *DamageError in place of a record that was changed, and goes on. Any other error is the last.
func Records(dataDir string, keys *seal.Keyring) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) { read(dataDir, keys, 0, nil, yield) }
}

// Starts is a faster Records for finding session starts. For most other records it decodes only the header.
func Starts(dataDir string, keys *seal.Keyring) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		read(dataDir, keys, 0, func(body []byte) bool {
			return bytes.Contains(body, []byte(`"start":{`)) || member(body, `"sealed":"`) != ""
		}, yield)
	}
}

// Family is a faster Records for one session and its subagents. For most other records it decodes only the header.
func Family(dataDir string, keys *seal.Keyring, session string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		family := map[string]bool{session: true}
		read(dataDir, keys, 0, func(body []byte) bool {
			return family[member(body, `"session":"`)] || family[member(body, `"parent":"`)]
		},
			func(r Record, err error) bool {
				if r.Parent != "" && family[r.Parent] {
					family[r.Session] = true
				}
				return yield(r, err)
			})
	}
}

// member returns the string that follows the first opening. It is only for ids, which have no escapes. Text in a value
// cannot imitate an opening, because its quotes are escaped.
func member(body []byte, opening string) string {
	_, rest, _ := bytes.Cut(body, []byte(opening))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(value)
}

// Recent is Records, but it skips older files if the newer ones hold n records for which counts is true.
func Recent(dataDir string, keys *seal.Keyring, n uint, counts func(Record) bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for files := 1; ; files *= 2 {
			var found uint
			partial := read(dataDir, keys, files, nil, func(r Record, err error) bool {
				if err == nil && counts(r) {
					found++
				}
				return found < n
			})
			if found == n || !partial {
				read(dataDir, keys, files+1, nil, yield) // a writer may have begun a file since
				return
			}
		}
	}
}

// read decodes the bodies that are wanted, or all. It reports whether it left out any of the log's files.
func read(
	dataDir string, keys *seal.Keyring, files int, wanted func(body []byte) bool, yield func(Record, error) bool,
) (partial bool) {
	var w *walker
	w = newWalker(dataDir, func(l line, err error) bool {
		if err != nil {
			return yield(Record{}, err)
		}
		if wanted != nil && !l.rewritten && !wanted(l.body) {
			return yield(Record{Header: l.Header}, nil)
		}
		r, err := l.record(keys)
		if err != nil {
			return yield(Record{}, w.here(l.Seq, fmt.Sprintf("record %d cannot be read: %v", l.Seq, err)))
		}
		return yield(r, nil)
	})
	w.files = files
	if err := w.walk(); err != nil && !w.stopped {
		yield(Record{}, err)
	}
	return w.partial
}
