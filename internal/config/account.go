package config

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"ambit/internal/hint"
	"ambit/internal/sandbox"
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

// directoryHome asks the name service for the account's home folder, and returns "" if it has none.
func directoryHome() (string, error) {
	entry, err := sandbox.AccountEntry()
	if err != nil {
		return "", hint.With(fmt.Errorf("cannot look for this account's enrolment: %w", err),
			"Repair the name service, or set HOME to the home folder that holds the enrolment.")
	}
	return homeIn(entry), nil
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
