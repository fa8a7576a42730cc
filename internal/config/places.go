package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"ambit/internal/host/files/fspath"
	"ambit/internal/text/hint"
)

// A layout is where config is looked for, lowest first.
type layout struct {
	machine []folder
	user    []folder
	file    string   // $OPENCODE_CONFIG
	project []string // from the root down to the start folder
	late    []folder // the user's folders that opencode reads after the project
}

// A folder holds config files under these names, and agent files.
type folder struct {
	path  string
	names []string
}

func opencodeFolder(path string) folder {
	return folder{fspath.Real(path), []string{"opencode.json", "opencode.jsonc"}}
}

func ambitFolder(path string) folder {
	return folder{fspath.Real(path), []string{"ambit.json", "ambit.jsonc"}}
}

// Locate finds the folders that matter to a run. It reads no config.
func Locate(o Options) (Places, error) {
	places, _, err := locate(o)
	return places, err
}

func locate(o Options) (Places, layout, error) {
	home, err := homeFolder(o)
	if err != nil {
		return Places{}, layout{}, err
	}
	named := func(variable string) string {
		path := fspath.ExpandHome(o.Getenv(variable), home)
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(o.Dir, path)
	}
	xdg := func(variable, usual string) string {
		if path := o.Getenv(variable); filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(home, usual)
	}
	configHome, dataHome := xdg("XDG_CONFIG_HOME", ".config"), xdg("XDG_DATA_HOME", usualDataHome)

	for _, needed := range []struct{ dir, variable string }{
		{configHome + "/ambit", "XDG_CONFIG_HOME"}, {configHome + "/opencode", "XDG_CONFIG_HOME"},
		{dataHome + "/ambit", "XDG_DATA_HOME"}, {named("AMBIT_DATA_DIR"), "AMBIT_DATA_DIR"},
	} {
		if err := fspath.CheckMounts(needed.dir); err != nil {
			err = fmt.Errorf("cannot reach %s: %w", needed.dir, err)
			return Places{}, layout{}, hint.Withf(err, "Set %s to a local folder.", needed.variable)
		}
	}
	p := Places{Home: home, Dir: o.Dir}
	p.Root, p.GitDirs = findRepository(o.Dir)
	if err := p.findData(o, named, dataHome); err != nil {
		return Places{}, layout{}, err
	}

	l := layout{
		machine: []folder{opencodeFolder(o.root + "/etc/opencode"), ambitFolder(o.root + "/etc/ambit")},
		user:    []folder{opencodeFolder(configHome + "/opencode"), ambitFolder(configHome + "/ambit")},
		file:    named("OPENCODE_CONFIG"),
		late:    []folder{opencodeFolder(home + "/.opencode")},
	}
	l.user[0].names = slices.Insert(l.user[0].names, 0, "config.json")
	if runtime.GOOS == "darwin" {
		l.machine = slices.Insert(l.machine, 0, opencodeFolder(o.root+"/Library/Application Support/opencode"))
	}
	if dir := named("OPENCODE_CONFIG_DIR"); dir != "" {
		l.late = append(l.late, opencodeFolder(dir))
	}
	if skip := strings.ToLower(o.Getenv("OPENCODE_DISABLE_PROJECT_CONFIG")); skip != "1" && skip != "true" {
		for dir := o.Dir; dir != p.Root; dir = filepath.Dir(dir) {
			l.project = append(l.project, dir)
		}
		l.project = append(l.project, p.Root)
		slices.Reverse(l.project)
	}

	p.UserFolder = l.user[1].path
	p.UserConfig = p.UserFolder + "/ambit.json"
	if _, err := os.Lstat(p.UserConfig + "c"); err == nil {
		p.UserConfig += "c"
	}
	p.UserConfig = fspath.Real(p.UserConfig)
	for _, f := range slices.Concat(l.machine, l.user, l.late) {
		p.ConfigPaths = append(p.ConfigPaths, f.path)
	}
	if l.file != "" {
		p.ConfigPaths = append(p.ConfigPaths, fspath.Real(l.file))
	}
	return p, l, nil
}

func homeFolder(o Options) (string, error) {
	home := o.Getenv("HOME")
	if !filepath.IsAbs(home) {
		// cron and systemd may set none.
		account, err := user.Current()
		if err != nil || !filepath.IsAbs(account.HomeDir) {
			return "", hint.With(errors.New("cannot tell the home folder"), "Set HOME to an absolute path.")
		}
		home = account.HomeDir
	}
	if err := fspath.CheckMounts(home); err != nil {
		return "", hint.With(fmt.Errorf("cannot reach the home folder: %w", err), "Set HOME to a local folder.")
	}
	return fspath.Real(home), nil
}

// findRepository gives the work tree around start and its git folders, or start and none.
func findRepository(start string) (root string, gitDirs []string) {
	for dir := start; ; dir = filepath.Dir(dir) {
		if gitDirs := gitFolders(dir); gitDirs != nil {
			return dir, gitDirs
		}
		if dir == filepath.Dir(dir) {
			return start, nil
		}
	}
}

func gitFolders(dir string) []string {
	git := filepath.Join(dir, ".git")
	info, err := fspath.Stat(git)
	if err != nil || isForeignGit(dir, git) {
		return nil
	}
	if info.IsDir() {
		return []string{fspath.Real(git)}
	}
	git, ok := pointer(dir, git, "gitdir:")
	if !ok {
		return nil
	}
	if common, ok := pointer(git, git+"/commondir", ""); ok {
		return []string{git, common}
	}
	return []string{git}
}

// isForeignGit reports another user's .git in a shared folder such as /tmp. It is ignored, because it would widen the
// project.
func isForeignGit(dir, git string) bool {
	shared, err := fspath.Stat(dir)
	if err != nil || shared.Mode()&fs.ModeSticky == 0 {
		return false
	}
	info, err := os.Lstat(git)
	return err != nil || owner(info) != os.Geteuid() && owner(info) != owner(shared)
}

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// pointer follows a file in which git names a folder, relative to dir.
func pointer(dir, file, prefix string) (string, bool) {
	data, err := ReadFile(file)
	name, ok := strings.CutPrefix(string(data), prefix)
	if name = strings.TrimSpace(name); err != nil || !ok || name == "" {
		return "", false
	}
	path, err := fspath.Resolve(dir, name)
	return path.Real, err == nil
}
