package config

import (
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"ambit/internal/host/sandbox"
)

// listedHome is the account's home folder as the host's own files give it, or "".
func listedHome() string {
	if runtime.GOOS == "darwin" {
		if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
			return account.HomeDir
		}
		return ""
	}
	// Here os/user would answer with $HOME for an account that the file lacks.
	passwd, _ := os.ReadFile("/etc/passwd")
	return homeIn(string(passwd))
}

// AccountHome is the account's home folder whatever HOME says, or "" if it has none. If /etc/passwd lacks the account,
// it starts a process to ask the name service.
func AccountHome() (string, error) {
	if home := listedHome(); home != "" {
		return home, nil
	}
	entry, err := sandbox.AccountEntry()
	return homeIn(entry), err
}

// homeIn finds this account's home folder among lines in the format of /etc/passwd.
func homeIn(passwd string) string {
	const uidField, homeField = 2, 5
	uid := strconv.Itoa(os.Geteuid())
	for line := range strings.Lines(passwd) {
		fields := strings.Split(line, ":")
		if len(fields) > homeField && line[0] != '#' && fields[uidField] == uid && filepath.IsAbs(fields[homeField]) {
			return fields[homeField]
		}
	}
	return ""
}
