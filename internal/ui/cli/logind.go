package cli

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"
)

// logoutWarning says so if systemd-logind will kill this process when its user logs out. root is the file system.
func logoutWarning(root fs.FS, getenv func(string) string) string {
	uid, inLogin := loginOwner(root, getenv)
	if !inLogin {
		return ""
	}
	name := uid
	if account, err := user.LookupId(uid); err == nil {
		name = account.Username
	}
	if !readLogind(root).kills(name, uid == "0") {
		return ""
	}
	return "logind will kill this session when you log out or the connection drops (KillUserProcesses). " +
		"To keep it, run `loginctl enable-linger` once, and start ambit as `systemd-run --user --scope ambit`. " +
		"Or have " + name + " added to KillExcludeUsers in /etc/systemd/logind.conf."
}

// loginOwner returns the user whose login session holds this process. Under sudo that is not the current one.
func loginOwner(root fs.FS, getenv func(string) string) (uid string, inLogin bool) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	if _, rest, found := strings.Cut(string(groups), "/user.slice/user-"); found {
		uid, rest, _ = strings.Cut(rest, ".slice/")
		return uid, strings.HasPrefix(rest, "session-")
	}
	// A cgroup namespace hides the unit.
	return strconv.Itoa(os.Getuid()), getenv("XDG_SESSION_ID") != "" && !strings.Contains(string(groups), ".slice")
}

// logindSettings are those of logind.conf(5) that decide whose processes are killed.
type logindSettings struct {
	kill, killByDefault string
	only, exclude       []string
	excludeSet          bool
}

func (s logindSettings) kills(name string, root bool) bool {
	switch {
	case root && !s.excludeSet, slices.Contains(s.exclude, name):
		return false
	case len(s.only) > 0:
		return slices.Contains(s.only, name)
	}
	yes := []string{"1", "yes", "y", "true", "t", "on"}
	return slices.Contains(yes, strings.ToLower(cmp.Or(s.kill, s.killByDefault)))
}

// readLogind reads the main file and then the drop-ins. A file hides those of its name in the folders that follow.
func readLogind(root fs.FS) (s logindSettings) {
	main, dropIns := "", map[string]string{}
	for _, dir := range []string{"etc", "run", "usr/local/lib", "usr/lib"} {
		file := dir + "/systemd/logind.conf"
		if _, err := fs.Stat(root, file); err == nil {
			main = cmp.Or(main, file)
		}
		found, _ := fs.Glob(root, file+".d/*.conf")
		for _, dropIn := range found {
			dropIns[path.Base(dropIn)] = cmp.Or(dropIns[path.Base(dropIn)], dropIn)
		}
	}
	s.read(root, main)
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		s.read(root, dropIns[name])
	}
	return s
}

func (s *logindSettings) read(root fs.FS, file string) {
	text, _ := fs.ReadFile(root, file) // A file that cannot be read says nothing.
	section := ""
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		switch {
		case strings.HasPrefix(key, "["):
			section = key
		case section != "[Login]":
		case key == "#KillUserProcesses": // The file that is shipped shows the built-in default as a comment.
			s.killByDefault = cmp.Or(s.killByDefault, value)
		case key == "KillUserProcesses":
			s.kill = value
		case key == "KillOnlyUsers":
			s.only = extendList(s.only, value)
		case key == "KillExcludeUsers":
			s.exclude, s.excludeSet = extendList(s.exclude, value), true
		}
	}
}

// extendList adds to a list as systemd does: an empty value clears it.
func extendList(list []string, value string) []string {
	if value == "" {
		return nil
	}
	return append(list, strings.Fields(value)...)
}
