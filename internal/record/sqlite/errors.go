package sqlite

import (
	"errors"
	"slices"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// NoRoom reports whether err may be for want of disk space.
func NoRoom(err error) bool { return hasCode(err, codes.SQLITE_FULL, codes.SQLITE_IOERR) }

// Refused reports whether err is for a file that SQLite cannot make or write, whatever the reason.
func Refused(err error) bool { return hasCode(err, codes.SQLITE_CANTOPEN, codes.SQLITE_READONLY) }

// Damaged reports whether err is for a file that is not a sound database.
func Damaged(err error) bool { return hasCode(err, codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB) }

// Busy reports whether err is for a lock that another process held for the whole wait.
func Busy(err error) bool { return hasCode(err, codes.SQLITE_BUSY) }

func hasCode(err error, wanted ...int) bool {
	const primary = 0xff // The higher bits give details.
	cause, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(wanted, cause.Code()&primary)
}
