package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"ambit/internal/config"
	"ambit/internal/egress"
	"ambit/internal/egress/proxy"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/gate"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/tool"
	"ambit/internal/record/audit"
)

// An Outcome is what became of an act that a rule denied.
type Outcome string

// The outcomes.
const (
	Enforced Outcome = "enforced"
	TextOnly Outcome = "text only"
	Untested Outcome = "not tested" // the act fails here with no deny too
)

// A Proof is one kind of rule, tried on a real command.
type Proof struct {
	Rule    string  `json:"rule"`
	Act     string  `json:"act"`
	Outcome Outcome `json:"outcome"`
}

// trialScript names each act that succeeds. The acts are in a file, so that no matching of text can stop them.
const trialScript = `
read -r line < secret && echo read
echo changed > kept && echo edit
/bin/sh ./forbidden && echo bash
(: 3<> /dev/tcp/127.0.0.1/$1) && echo network
`

// Prove runs a script in a scratch folder, once with everything allowed and once with
// each of its acts denied. Only mode comes from the user's config, and nothing is recorded.
func Prove(ctx context.Context, mode config.Sandbox, getenv func(string) string) ([]Proof, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	dir, err := os.MkdirTemp(sandbox.TemporaryPlace(getenv), "ambit-doctor-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	dir = fspath.Real(dir)
	files := map[string]string{"trial": trialScript, "secret": "canary\n", "kept": "", "forbidden": ":\n"}
	for name, content := range files {
		if err := os.WriteFile(dir+"/"+name, []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	port := "0"
	if listener, err := net.Listen("tcp4", "127.0.0.1:0"); err == nil { // with no loopback, that act goes untested
		defer listener.Close()
		_, port, _ = net.SplitHostPort(listener.Addr().String())
	}
	if mode != config.SandboxOff {
		mode = config.SandboxAuto
	}
	t := trial{
		cfg: &config.Config{
			Sandbox: mode, Places: config.Places{Home: dir + "/home", Dir: dir, Root: dir, Data: dir + "/data"},
		},
		shells: shells{mode: mode, proxy: proxy.New(egress.New(egress.Options{})), warn: func(string) {}},
		getenv: getenv, port: port,
	}
	defer t.shells.proxy.Close()
	allowed, err := t.run(ctx, "*:allow")
	if err != nil {
		return nil, err
	}
	denied, err := t.run(ctx,
		"*:allow", "read:secret:deny", "edit:kept:deny", "bash:*/forbidden:deny", "network:127.0.0.1:"+port+":deny")
	if err != nil {
		return nil, err
	}
	proofs := []Proof{
		{Rule: "read", Act: "reading a file"},
		{Rule: "edit", Act: "writing a file"},
		{Rule: "bash", Act: "starting a program"},
		{Rule: "network", Act: "connecting to a port"},
	}
	for i := range proofs {
		switch line := proofs[i].Rule + "\n"; {
		case !strings.Contains(allowed, line):
			proofs[i].Outcome = Untested
		case strings.Contains(denied, line):
			proofs[i].Outcome = TextOnly
		default:
			proofs[i].Outcome = Enforced
		}
	}
	return proofs, nil
}

// A trial is the script in its scratch folder.
type trial struct {
	cfg    *config.Config
	shells shells
	getenv func(string) string
	port   string
}

// run returns what the script prints under these --permission flags.
func (t trial) run(ctx context.Context, flags ...string) (string, error) {
	rules, err := NewRules(t.cfg, t.getenv, flags)
	if err != nil {
		return "", err
	}
	dir, err := fspath.Resolve("/", t.cfg.Places.Dir)
	if err != nil {
		return "", err
	}
	output, err := os.CreateTemp(dir.Real, "output")
	if err != nil {
		return "", err
	}
	defer output.Close()
	shell := t.shells.open("", []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir.Real})
	defer shell.Runner.Close()
	plan, err := shell.Exec(tool.TypedCommand{
		Argv: []string{shell.Path, "-c", ". ./trial; echo end", "trial", t.port}, Stdio: [3]*os.File{1: output},
		Started: func(*sandbox.Process) {}, Refused: func(string) {},
	}, dir)
	if err != nil {
		return "", err
	}
	call := gate.Call{Policy: rules.Policy(""), Author: "doctor"}
	if _, err := gate.New(gate.Options{Log: unrecorded{}}).Run(ctx, call, plan); err != nil {
		return "", fmt.Errorf("a trial command could not run: %w", err)
	}
	printed, err := os.ReadFile(output.Name())
	if err == nil && !strings.HasSuffix(string(printed), "end\n") { // or a crash would pass for enforcement
		err = errors.New("a trial command did not run to its end")
	}
	return string(printed), err
}

// unrecorded keeps ambit's own trial out of the audit log, which may be what is broken.
type unrecorded struct{}

func (unrecorded) Append(...audit.Entry) error { return nil }
func (unrecorded) Note(...audit.Entry) error   { return nil }
