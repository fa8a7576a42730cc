package gate

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"ambit/internal/host/files/fspath"
	"ambit/internal/policy/look"
)

// unitFolders are patterns for the folders from which systemd loads units, as systemd.unit(5) lists them.
func unitFolders(daemon look.Daemon, home string) []string {
	kind, run := "system", "/run"
	var folders []string
	if daemon == look.UserSystemd {
		kind, run = "user", fmt.Sprint("/run/user/", os.Geteuid())
		folders = []string{home + "/.config/systemd/user*", home + "/.local/share/systemd/user", "/run/systemd/user"}
	}
	for _, top := range []string{"/etc", run, "/usr/local/lib", "/usr/lib", "/lib"} {
		dir := top + "/systemd/" + kind
		folders = append(folders, dir, dir+".control", dir+".attached")
	}
	return append(folders, run+"/systemd/transient", run+"/systemd/generator*")
}

// unitFiles lists the files that the units of a look may be made of, with their aliases and drop-ins. If in doubt, it
// lists a file.
func unitFiles(l look.Look, home string) (files []string) {
	if len(l.Units) == 0 {
		return nil
	}
	var entries []string
	for _, dir := range unitFolders(l.Daemon, home) {
		entries = append(entries, matching(dir+"/*")...)
	}
	var wanted []string
	for _, unit := range l.Units {
		if strings.Trim(unit, "0123456789") == "" || strings.Contains(unit, "/") { // a process, a job or a path
			unit = "*"
		}
		wanted = append(wanted, unitStem(unit))
	}
	isWanted := func(name string) bool {
		return slices.ContainsFunc(wanted, func(pattern string) bool { return standsFor(unitStem(name), pattern) })
	}
	for _, entry := range entries {
		if target, err := os.Readlink(entry); err == nil && target != os.DevNull {
			if alias, unit := path.Base(entry), path.Base(target); isWanted(alias) || isWanted(unit) {
				wanted = append(wanted, unitStem(alias), unitStem(unit))
			}
		}
	}
	for _, entry := range entries {
		name, dropIns := strings.CutSuffix(path.Base(entry), ".d")
		switch {
		case dropIns && (isWanted(name) || !strings.Contains(name, ".")): // service.d is for every service
			files = append(files, matching(strings.ReplaceAll(entry, `\`, `\\`)+"/*.conf")...)
		case isWanted(name) && !isFolder(entry):
			files = append(files, entry)
		}
	}
	return files
}

// unitStem is a unit's name without its instance and its type.
func unitStem(name string) string {
	name, _, _ = strings.Cut(name, "@")
	const types = ".service .socket .timer .target .mount .automount .path .slice .scope .swap .device .*"
	if slices.Contains(strings.Fields(types), path.Ext(name)) {
		return strings.TrimSuffix(name, path.Ext(name))
	}
	return name
}

// standsFor reports whether a file with this stem may belong to a unit that pattern names.
func standsFor(stem, pattern string) bool {
	// A wildcard may stand for an instance or a type as well, so only the text before it is compared.
	if i := strings.IndexAny(pattern, "*?["); i >= 0 {
		return strings.HasPrefix(stem, pattern[:i]) || strings.HasPrefix(pattern, stem)
	}
	return stem == pattern || strings.HasSuffix(stem, "-") && strings.HasPrefix(pattern, stem)
}

// holdsAmbitsKeys reports a file, not from a package, of one of ambit's units or of the service that it runs in.
func holdsAmbitsKeys(file string) bool {
	name := path.Base(file)
	if folder, dropIn := strings.CutSuffix(path.Base(path.Dir(file)), ".d"); dropIn {
		name = folder
	}
	if fspath.Within(file, "/usr/lib") || fspath.Within(file, "/lib") {
		return false
	}
	groups, _ := os.ReadFile("/proc/self/cgroup") // With none, ambit runs in no service.
	for line := range strings.Lines(string(groups)) {
		if own := path.Base(strings.TrimSpace(line)); path.Ext(own) == ".service" && unitStem(own) == unitStem(name) {
			return true
		}
	}
	return strings.HasPrefix(name, "ambit")
}
