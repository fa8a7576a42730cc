package host

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/egress/proxy"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/redact/configured"
)

// Sandbox is what the sandbox can use on this machine, under that setting.
func Sandbox(mode config.Sandbox) sandbox.Host {
	if mode == config.SandboxOff {
		return sandbox.Host{Disabled: true}
	}
	return sandbox.Probe()
}

// Sandbox is what this process confines commands with. It is settled at the start.
func (m *Machine) Sandbox() sandbox.Host { return Sandbox(m.shells.mode) }

// Shortfall is the notice of a machine below full enforcement, or "".
func (m *Machine) Shortfall() string {
	box := m.Sandbox()
	if box.Level() == sandbox.Full {
		return ""
	}
	text := fmt.Sprintf("Enforcement is %q, not full: %s. `ambit doctor` has the details.",
		box.Level(), box.Shortfall())
	if !box.Supervise && len(m.Config().Perimeter) > 0 {
		text += " Commands cannot be held to the perimeter here, so a person must approve each."
	}
	return text
}

// Supervise is the main of a run of the binary for which sandbox.IsSupervisor holds.
func Supervise() error { return sandbox.Supervise(new(gate.Delegate)) }

// shells is what it takes to run commands.
type shells struct {
	mode      config.Sandbox // as it was at the start
	preferred string         // the "shell" setting
	tempRoot  string
	proxy     *proxy.Proxy
	warn      func(text string)
}

// open picks bash, as the command analysis reads lines the way bash does. The caller closes the shell's Runner.
func (s shells) open(session string, env []string) *tool.Shell {
	shell := &tool.Shell{Path: "/bin/sh", Runner: sandbox.NewRunner(sandbox.Options{
		Host: Sandbox(s.mode), Required: s.mode == config.SandboxRequired,
		Env: env, TempRoot: s.tempRoot, Proxy: s.proxy.For(session), Warn: s.warn,
	})}
	candidates := []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"}
	if filepath.IsAbs(s.preferred) && filepath.Base(s.preferred) == "bash" {
		candidates = slices.Insert(candidates, 0, s.preferred)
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
func (m *Machine) commandEnv() []string {
	settings := []string{
		"PAGER=cat", "GIT_PAGER=cat", "SYSTEMD_PAGER=",
		"GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true", "GIT_OPTIONAL_LOCKS=0",
		"TERM=dumb", "NO_COLOR=1", "AMBIT=1",
	}
	dropped := []string{"BASH_ENV", "ENV", "CDPATH", "SHELLOPTS", "BASHOPTS", "PWD", "OLDPWD"}
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "=")
		dropped = append(dropped, name)
	}
	kept := slices.DeleteFunc(m.withoutSecrets(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(dropped, name) || strings.HasPrefix(name, "BASH_FUNC_")
	})
	return append(kept, settings...)
}

// withoutSecrets is ambit's environment without keys and tokens.
func (m *Machine) withoutSecrets() []string {
	// These two are no secrets themselves, but can hold one or lead to one.
	secrets := append(configured.SecretVars(m.Config()), "OPENCODE_CONFIG_CONTENT", "AMBIT_IDENTITY")
	return slices.DeleteFunc(slices.Clone(m.opts.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(secrets, name)
	})
}
