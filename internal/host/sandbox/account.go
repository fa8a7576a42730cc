package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"
)

// nameServiceWait bounds the wait for a directory such as LDAP.
const nameServiceWait = 5 * time.Second

// AccountEntry returns the name service's passwd line for this account, or "" if it has none.
// A static program cannot load the service's modules, so the system's getent does. No variable reaches it.
func AccountEntry() (string, error) {
	places := []string{"/usr/bin/getent", "/bin/getent", "/run/current-system/sw/bin/getent"}
	i := slices.IndexFunc(places, func(place string) bool {
		_, err := os.Stat(place)
		return err == nil
	})
	if i < 0 {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), nameServiceWait)
	defer cancel()
	cmd := exec.CommandContext(ctx, places[i], "passwd", strconv.Itoa(os.Geteuid()))
	cmd.Env, cmd.WaitDelay = []string{}, time.Second
	entry, err := cmd.Output()
	const notFound = 2
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && exit.ExitCode() == notFound {
		return string(entry), nil
	}
	return "", fmt.Errorf("`getent passwd %d` gave no answer: %w", os.Geteuid(), err)
}
