package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/config"
	"ambit/internal/host"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/sandbox"
	"ambit/internal/host/sandbox/shim"
)

func ruleFindings(box sandbox.Host, mode config.Sandbox, proofs []host.Proof, trialErr error) []finding {
	level := finding{Name: "level", State: string(box.Level()), Detail: box.Shortfall()}
	if box.Disabled {
		level.Next = `Remove "sandbox": "off" from the config.`
	}
	findings := []finding{level}
	if mode == config.SandboxRequired && box.Level() != sandbox.Full {
		findings = append(findings, finding{
			"commands",
			stateBroken,
			`none can run: the config says "sandbox": "required"`,
			"Get the missing features below, or remove that setting.",
		})
	}
	if trialErr != nil {
		findings = append(findings, broken("trial", trialErr))
	}
	for _, p := range proofs {
		f := finding{Name: p.Rule, State: string(p.Outcome)}
		switch p.Outcome {
		case host.Enforced:
			f.Detail = "a script was kept from " + p.Act
		case host.Untested:
			f.Detail = p.Act + " failed here even with no deny"
		case host.TextOnly:
			if f.Detail = "a deny did not keep a script from " + p.Act; box.Supervise {
				f.State = stateBroken
				f.Next = "This kernel's features should have stopped it. Do not rely on such rules here."
			}
		}
		findings = append(findings, f)
	}
	return findings
}

func kernelFindings(box sandbox.Host) []finding {
	feature := func(name string, works bool, use, next string) finding {
		if works {
			return finding{Name: name, State: stateOK, Detail: use}
		}
		return finding{name, stateMissing, "", next}
	}
	supervision := feature("seccomp notification", box.Supervise, "each open, change, program and connection is judged",
		"It needs Linux 5.9 or later, kernel.yama.ptrace_scope of 0 or 1, "+
			"and no other supervising sandbox around ambit.")
	if !box.Supervise {
		supervision.Detail = box.Why
	}
	bounded := "the supervisor and the command"
	if !box.Supervise || box.Landlock == 1 {
		// With Landlock version 1, a domain would forbid the supervisor to move a file between folders.
		bounded = "the command"
	}
	findings := []finding{
		feature("Landlock", box.Landlock > 0, fmt.Sprintf("ABI %d; bounds %s", box.Landlock, bounded),
			"It needs Linux 5.13 or later, with landlock in the lsm= boot option (see /sys/kernel/security/lsm)."),
		supervision,
	}
	if !box.Supervise { // the rest serve only the supervisor, and were not tried
		return findings
	}
	return append(findings,
		feature("pidfd_getfd", box.TakeSockets, "socket calls are faster, and work under a debugger",
			"A seccomp profile refuses it. In Docker, add --cap-add SYS_PTRACE."),
		feature("ptrace", box.Trace, "a signal does not make a judged call fail",
			"A seccomp profile refuses it, "+
				"so a script that starts background jobs may see \"Interrupted system call\"."),
		feature("killable wait", box.KillableWait, "a signal does not repeat a call",
			"Linux 5.19 has it. Until then, interrupted calls are replayed."),
		feature("atomic descriptors", box.AtomicInject, "an opened file and its answer arrive together",
			"Linux 5.14 has them."),
		feature("synchronous wake-up", box.SyncWake, "judged calls are faster",
			"Linux 6.6 has it. Only speed is affected."),
	)
}

// doorFinding says how sudo and similar programs would run. It runs none of them, because a failed attempt is reported
// to the administrator.
func (c *cli) doorFinding(box sandbox.Host) finding {
	const name = "door"
	programs := slices.DeleteFunc(shim.Doors(), func(program string) bool {
		return !slices.ContainsFunc(filepath.SplitList(c.getenv("PATH")), func(dir string) bool {
			_, err := fspath.Stat(filepath.Join(dir, program))
			return err == nil
		})
	})
	status, _ := os.ReadFile("/proc/self/status") // absent on macOS, which has no such flag
	switch list := strings.Join(programs, ", "); {
	case len(programs) == 0:
		return finding{Name: name, State: stateMissing, Detail: "neither sudo nor its kin is on PATH"}
	case os.Geteuid() != 0 && strings.Contains(string(status), "NoNewPrivs:\t1"):
		return finding{
			name,
			stateBroken,
			"ambit itself runs with no_new_privs, so " + list + " cannot gain rights",
			"Start it without NoNewPrivileges= or --security-opt no-new-privileges.",
		}
	case !box.Supervise:
		return finding{
			Name: name, State: "whole line", Detail: "once approved, all of a line with " + list + " runs unconfined",
		}
	default:
		return finding{
			Name: name, State: "available",
			Detail: "once approved, " + list + " run; the rules hold beneath sudo if sudoers allows all (not tried)",
		}
	}
}
