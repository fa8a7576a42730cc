package config

import (
	"errors"
	"testing"
	"time"

	"ambit/internal/host/files/private"
)

// signedHost is a host that requires a signed policy, and has a user's config. Package signed tests the signatures.
func signedHost(t *testing.T, user string) Options {
	t.Helper()
	root := t.TempDir()
	for name, text := range map[string]string{SignersFile: "", "/.config/ambit/ambit.json": user} {
		if err := private.Replace(root+name, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"HOME": root}
	return Options{Dir: root, root: root, Getenv: func(name string) string { return env[name] }}
}

// loadSigned loads a signed policy together with a user's config.
func loadSigned(t *testing.T, policy, user string) *Config {
	t.Helper()
	o := signedHost(t, user)
	o.FindPolicy = func(string) (*Signed, error) {
		p, err := ParsePolicy(PolicyFile, []byte(policy))
		if err != nil {
			return nil, err
		}
		return &Signed{Policy: p, File: PolicyFile}, nil
	}
	cfg, err := Load(o)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestNoCallerCanSkipTheSignedPolicy(t *testing.T) {
	o := signedHost(t, "{}")
	loadDraft := func(o Options) (*Config, error) { return LoadDraft(o, []byte("{}")) }
	for i, load := range []func(Options) (*Config, error){Load, LoadStorage, LoadForHub, loadDraft} {
		if _, err := load(o); !errors.Is(err, errNotLookedFor) {
			t.Errorf("way %d, with nothing to find the policy: %v", i, err)
		}
	}
	o.FindPolicy = func(string) (*Signed, error) { return nil, nil }
	if _, err := Load(o); !errors.Is(err, errNotLookedFor) {
		t.Errorf("with no policy found: %v", err)
	}
}

func TestUserCanOnlyTightenASignedSetting(t *testing.T) {
	const (
		loose  = `{"share": "auto", "sandbox": "off", "storage": {"retention": "30d"}}`
		strict = `{"share": "manual", "sandbox": "auto", "storage": {"retention": "1d"}}`
	)
	for _, cfg := range []*Config{loadSigned(t, loose, strict), loadSigned(t, strict, loose)} {
		if cfg.Share != "manual" || cfg.Sandbox != SandboxAuto || cfg.Storage.Retention != Retention(24*time.Hour) {
			t.Errorf("share %s, sandbox %s, retention %v", cfg.Share, cfg.Sandbox, cfg.Storage.Retention)
		}
	}
	running := loadSigned(t, loose, "{}")
	next := running.Under(loadSigned(t,
		`{"share": "disabled", "sandbox": "required", "disabled_providers": ["openai"]}`, "{}").Signed)
	if running.Share != "auto" || next.Share != "disabled" || next.Sandbox != SandboxRequired ||
		next.ProviderAllowed("openai") == nil {
		t.Errorf("share %s became %s, with the sandbox %s", running.Share, next.Share, next.Sandbox)
	}
}

func TestWhichChangesMayBeStricter(t *testing.T) {
	bash := func(rules string) string { return `"permission": {"bash": {` + rules + `}}` }
	const rules = `"*": "deny", "git *": "ask", "ls *": "allow"`
	old := loadSigned(t, `{"serial": 1, "perimeter": ["local"], `+bash(rules)+`}`, "{}").Signed
	for next, want := range map[string]bool{
		`"serial": 2, "perimeter": ["local"],` + "\n" + bash(rules): false,
		bash(rules + `, "df": "allow"`):                             false,
		bash(`"git *": "ask", "ls *": "allow"`):                     false,
		bash(`"*": "deny", "ls *": "allow"`):                        true,
		bash(`"*": "deny", "git *": "ask"`):                         true,
		bash(`"git *": "ask", "ls *": "allow", "*": "deny"`):        true,
		bash(rules) + `, "perimeter": []`:                           true,
		bash(rules) + `, "agent": {"build": {"permission": "ask"}}`: true,
	} {
		if got := loadSigned(t, "{"+next+"}", "{}").Signed.Tightens(old); got != want {
			t.Errorf("%s: %t, want %t", next, got, want)
		}
	}
}

func TestOnlyTheSignedPolicyTurnsTheSandboxOff(t *testing.T) {
	const off = `{"sandbox": "off"}`
	silent, permitting := loadSigned(t, "{}", off), loadSigned(t, off, off)
	if silent.Sandbox != SandboxAuto || len(silent.Notices) != 1 {
		t.Errorf("under a policy that does not say: %s, %v", silent.Sandbox, silent.Notices)
	}
	if permitting.Sandbox != SandboxOff || len(permitting.Notices) != 0 {
		t.Errorf("under one that does: %s, %v", permitting.Sandbox, permitting.Notices)
	}
	if got := permitting.Under(silent.Signed).Sandbox; got != SandboxAuto {
		t.Errorf("once it no longer does: %s", got)
	}
}

func TestNoFileLiftsASignedLimitOnModels(t *testing.T) {
	const limits = `{"subagent_depth": 1, "provider": {"p": {"whitelist": ["good", "own"], "options": {"provider": ` +
		`{"zdr": true}}}}}`
	const user = `{"subagent_depth": 2, "provider": {"p": {"whitelist": ["good", "own", "bad"],
		"options": {"provider": {"zdr": false}}, "models": {"own": {"id": "bad"}}}}}`
	running := loadSigned(t, "{}", user)
	for _, cfg := range []*Config{loadSigned(t, limits, user), running.Under(loadSigned(t, limits, "{}").Signed)} {
		for name, want := range map[string]bool{"good": true, "own": false, "bad": false} {
			if err := cfg.ModelAllowed("p", name); (err == nil) != want {
				t.Errorf("%s: %v", name, err)
			}
		}
		if routing, err := cfg.Routing("p", "good"); err != nil || routing == nil || !routing.ZDR ||
			cfg.SubagentDepth() != 1 {
			t.Errorf("routing %v (%v), depth %d", routing, err, cfg.SubagentDepth())
		}
		if lifted := cfg.Under(running.Signed); lifted.ModelAllowed("p", "bad") != nil || lifted.SubagentDepth() != 2 {
			t.Error("the limits outlast the policy that set them")
		}
	}
}
