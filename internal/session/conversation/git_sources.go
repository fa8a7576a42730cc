package conversation

import (
	"cmp"
	"path/filepath"
	"slices"

	"ambit/internal/host/files/gitconfig"
	"ambit/internal/policy"
)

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
