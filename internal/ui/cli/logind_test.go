package cli

import (
	"testing"
	"testing/fstest"
)

func TestLogoutWarning(t *testing.T) {
	const (
		login  = "0::/user.slice/user-4242.slice/session-7.scope\n"
		main   = "etc/systemd/logind.conf"
		dropIn = "systemd/logind.conf.d/10-site.conf"
		kills  = "KillUserProcesses=yes\n"
	)
	for name, c := range map[string]struct {
		cgroup string
		files  map[string]string
		warns  bool
	}{
		"no settings":      {login, nil, false},
		"on":               {login, map[string]string{main: kills}, true},
		"on by default":    {login, map[string]string{"usr/lib/systemd/logind.conf": "#" + kills}, true},
		"off by a drop-in": {login, map[string]string{main: kills, "run/" + dropIn: "KillUserProcesses=no"}, false},
		"a hidden drop-in": {login, map[string]string{"usr/lib/" + dropIn: kills, "etc/" + dropIn: ""}, false},
		"excluded":         {login, map[string]string{main: kills + "KillExcludeUsers=pat 4242"}, false},
		"only this user":   {login, map[string]string{main: "KillOnlyUsers=4242"}, true},
		"only another":     {login, map[string]string{main: kills + "KillOnlyUsers=pat"}, false},
		"root":             {"0::/user.slice/user-0.slice/session-7.scope\n", map[string]string{main: kills}, false},
		"a user's scope": {
			"0::/user.slice/user-4242.slice/user@4242.service/app.slice/run-1.scope\n",
			map[string]string{main: kills}, false,
		},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.cgroup)}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte("[Login]\n" + text)}
		}
		if got := logoutWarning(root, func(string) string { return "7" }); (got != "") != c.warns {
			t.Errorf("%s: %q", name, got)
		}
	}
}
