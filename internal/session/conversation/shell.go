package conversation

import (
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/model/provider"
)

// Host is what the sandbox uses here, under cfg.
func Host(cfg *config.Config) sandbox.Host {
	if cfg.Sandbox == config.SandboxOff {
		return sandbox.Host{Disabled: true}
	}
	return sandbox.Probe()
}

// Supervise is the main of a run of the binary for which sandbox.IsSupervisor holds.
func Supervise() error { return sandbox.Supervise(new(gate.Delegate)) }

// shell runs a model's commands.
func (a *App) shell(session string) *tool.Shell { return a.shellWith(session, a.commandEnv()) }

// shellWith picks bash, as the command analysis reads lines the way bash does.
func (a *App) shellWith(session string, env []string) *tool.Shell {
	shell := &tool.Shell{Path: "/bin/sh", Runner: sandbox.NewRunner(sandbox.Options{
		Host: Host(a.Config), Required: a.Config.Sandbox == config.SandboxRequired, Env: env, TempRoot: a.temporaryRoot(), Proxy: a.proxy.For(session),
		Warn: a.storage.warn,
	})}
	candidates := []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"}
	if chosen := a.Config.Shell; filepath.IsAbs(chosen) && filepath.Base(chosen) == "bash" {
		candidates = slices.Insert(candidates, 0, chosen)
	}
	for _, path := range candidates {
		if _, err := fspath.Stat(path); err == nil {
			shell.Path = path
			break
		}
	}
	return shell
}

// commandEnv is ambit's environment without its secrets, and without what would
// make bash do more than the line says or wait for a person.
func (a *App) commandEnv() []string {
	settings := []string{"PAGER=cat", "GIT_PAGER=cat", "SYSTEMD_PAGER=", "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true", "GIT_OPTIONAL_LOCKS=0", "TERM=dumb", "NO_COLOR=1", "AMBIT=1"}
	dropped := []string{"BASH_ENV", "ENV", "CDPATH", "SHELLOPTS", "BASHOPTS", "PWD", "OLDPWD"}
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "=")
		dropped = append(dropped, name)
	}
	kept := slices.DeleteFunc(a.withoutSecrets(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(dropped, name) || strings.HasPrefix(name, "BASH_FUNC_")
	})
	return append(kept, settings...)
}

// secretVars names the variables that no command gets, and whose values are redacted.
func secretVars(cfg *config.Config) []string {
	return append(provider.KeyVars(cfg),
		"OPENCODE_SERVER_PASSWORD", "AMBIT_DISCORD_TOKEN", "KIMAKI_BOT_TOKEN", "AMBIT_HUB_TOKEN")
}

// withoutSecrets is ambit's environment without keys and tokens.
func (a *App) withoutSecrets() []string {
	// These two are no secrets themselves, but can hold one or lead to one.
	secrets := append(secretVars(a.Config), "OPENCODE_CONFIG_CONTENT", "AMBIT_IDENTITY")
	return slices.DeleteFunc(slices.Clone(a.opts.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(secrets, name)
	})
}
