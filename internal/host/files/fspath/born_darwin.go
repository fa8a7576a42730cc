package fspath

import (
	"time"

	"golang.org/x/sys/unix"
)

// BirthTime returns when a file was made, or the zero time if that is not known.
func BirthTime(name string) time.Time {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) != nil {
		return time.Time{}
	}
	return time.Unix(stat.Btim.Unix())
}
