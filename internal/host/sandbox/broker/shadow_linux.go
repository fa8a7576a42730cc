package broker

import (
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ambit/internal/policy/effect"
)

const shadowFile = "/etc/shadow"

// checksAccount reports an open of the password file by a program that only asks whether an account is still valid.
// Any code can be preloaded into such a program, so its name earns it no more than a copy without the hashes.
func (c *call) checksAccount(t *target, changes bool) bool {
	if c.privilege == nil || changes || t.path.Real != shadowFile || !t.is(unix.S_IFREG) {
		return false
	}
	names, _ := c.client()
	return len(names) > 0 && slices.Contains([]string{"su", "sudo", "unix_chkpwd"}, names[0])
}

func (c *call) openWithoutHashes(t *target, flags int) reply {
	read := effect.Access{Permission: effect.Read, Path: t.path, Hashless: true}
	if err := c.need(read, t.can(unix.R_OK)); err != nil {
		return failed(err)
	}
	original := c.openTarget(t, unix.O_RDONLY, 0, false)
	if !original.give {
		return original
	}
	file := os.NewFile(uintptr(original.fd), shadowFile)
	defer file.Close()
	text, err := io.ReadAll(file)
	if err != nil {
		return failed(unix.EIO)
	}
	fd, err := unix.MemfdCreate("shadow", unix.MFD_CLOEXEC)
	if err != nil {
		return failed(err)
	}
	copied := withoutHashes(string(text))
	if n, err := unix.Pwrite(fd, copied, 0); err != nil || n < len(copied) {
		closeFD(fd)
		return failed(unix.EIO)
	}
	return give(fd, nil, flags)
}

// withoutHashes keeps each account's name and the day on which it expires. It drops the password's age too: su would
// have an old password changed, and PAM would then write the file anew from this copy.
func withoutHashes(shadow string) (copied []byte) {
	const fieldCount, expiry = 9, 7
	for line := range strings.Lines(shadow) {
		if fields := strings.Split(line, ":"); len(fields) == fieldCount {
			copied = append(copied, fields[0]+":*::::::"+fields[expiry]+":\n"...)
		}
	}
	return copied
}
