package host

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/gitconfig"
	"ambit/internal/host/sandbox"
	"ambit/internal/policy"
)

// newSite describes the places that the built-in rules speak of.
func newSite(cfg *config.Config, box sandbox.Host, getenv func(string) string) policy.Site {
	places := cfg.Places
	s := policy.Site{Home: places.Home, Root: places.Root, Data: places.Data, Output: places.Output}
	s.KeyFiles = slices.Concat(places.KeyFiles, places.Identities, places.Closed)
	s.ConfigPaths = slices.Concat(places.ConfigPaths, cfg.Files, cfg.Included)
	s.ConfigPaths = slices.DeleteFunc(s.ConfigPaths, func(name string) bool { return !filepath.IsAbs(name) })
	if box.Supervise {
		s.Kernel = policy.Kernel{Files: true, Programs: true, Network: true, Signals: true}
	}
	for _, dir := range places.GitDirs {
		// A .git file can point anywhere, and must not make just any folder a part of the project.
		if _, err := fspath.Stat(dir + "/HEAD"); err == nil {
			s.GitDirs = append(s.GitDirs, dir)
		}
	}
	s.GitSources = gitSources(s, getenv)
	if binary, err := os.Executable(); err == nil {
		s.Binary = binary
	}
	if agent := getenv("SSH_AUTH_SOCK"); filepath.IsAbs(agent) {
		s.SSHAgent = fspath.Real(agent)
	}
	broad := func(dir string) bool {
		return !filepath.IsAbs(dir) || fspath.Within(s.Home, dir) || fspath.Within(s.Root, dir)
	}
	for _, cache := range policy.MovedCaches(getenv) {
		if !broad(cache.Folder) {
			s.Caches = append(s.Caches, cache)
		}
	}
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		if dir = filepath.Clean(dir); !broad(dir) && !fspath.Within(dir, "/usr") && !fspath.Within(dir, s.Root) {
			s.Toolchains = append(s.Toolchains, dir)
			if prefix := filepath.Dir(dir); !broad(prefix) {
				s.Toolchains = append(s.Toolchains, prefix+"/lib", prefix+"/libexec")
			}
		}
	}
	return s
}

// gitSources lists where git takes config and hooks from, for the project and for all of the user's repositories.
func gitSources(s policy.Site, getenv func(string) string) []string {
	configs := []string{
		"/etc/gitconfig", s.Home + "/.gitconfig", cmp.Or(getenv("XDG_CONFIG_HOME"), s.Home+"/.config") + "/git/config",
		getenv("GIT_CONFIG_GLOBAL"), getenv("GIT_CONFIG_SYSTEM"),
	}
	configs = slices.DeleteFunc(configs, func(name string) bool { return !filepath.IsAbs(name) || name == "/dev/null" })
	sources := gitconfig.Repository{Top: s.Root, GitDirs: s.GitDirs, Home: s.Home}.Sources(configs...)
	hooks := slices.Clone(sources)
	for _, dir := range s.GitDirs {
		hooks = append(hooks, dir+"/hooks")
	}
	return slices.Concat(configs, sources, gitconfig.LinkedHooks(hooks...))
}
