package fspath

import (
	"time"

	"golang.org/x/sys/unix"

	"ambit/internal/host/files/mounts"
)

// BirthTime returns when a file was made, or the zero time if that is not known.
func BirthTime(name string) time.Time {
	stat, err := mounts.Call(mounts.Of(name), func() (stat unix.Statx_t, err error) {
		err = unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
		return stat, err
	}, nil)
	if err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
