package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"

	"ambit/internal/host/sandbox/shim"
	"ambit/internal/host/sandbox/sudoers"
	"ambit/internal/policy/effect"
	"ambit/internal/policy/shell"
)

// errSudoRefused ends a use of the door at which sudo has already said why it will not go on.
var errSudoRefused = errors.New("sudo refused")

// elevate runs sudo or a similar program. The sandbox continues beneath it if it can. If not, that is a request of its
// own, whatever has been allowed so far.
func (v *doorRequest) elevate(ctx context.Context, program string) (*Process, *terminal, error) {
	p, name := v.caller, v.argv[0]
	c := Command{
		Argv: append([]string{program}, v.argv[1:]...), Dir: v.dir.Real, Env: []string{"PWD=" + v.dir.Real},
		Stdio:         [3]*os.File(v.stdio),
		terminalInput: name == "su" && os.Geteuid() != 0 && isDevice(v.stdio[0]), // su asks for its password there
	}
	call, understood := shell.ReadElevation(v.argv)
	why := ""
	switch {
	case !understood:
		why = "the sandbox cannot continue beneath this call of " + name
	case call.NeedsHost():
		why = call.Argv[0] + " cannot do its work inside the sandbox"
	default:
		// If sudoers is already known to stand in the way, one question is enough.
		if listing, known, err := p.runner.sudo.recall(); known && err == nil && !call.OnlyNamesUser() {
			_, why = standIn(listing, call)
		}
	}
	if why == "" {
		if err := v.request(ctx, program, ""); err != nil {
			return nil, nil, err
		}
		if call.Inert {
			return p.runner.startOnTerminal(c, p.monitor)
		}
		listing, err := v.listing(ctx, call)
		if err != nil {
			return nil, nil, err
		}
		var grant sudoers.Grant
		if grant, why = standIn(listing, call); why == "" {
			return v.startKeeper(c, call, grant)
		} else if call.OnlyNamesUser() {
			c.Env = append(c.Env, systemPath) // The session's PATH may lead to a program that a command has written.
			return p.runner.startOnTerminal(c, p.monitor)
		}
	}
	if err := v.request(ctx, program, why); err != nil {
		return nil, nil, err
	}
	c.alone = p.runner.needsHangUp()
	return p.runner.startOnTerminal(c, p.monitor)
}

// request asks the gate for this use of the door. With a reason why, it asks to leave the sandbox.
func (v *doorRequest) request(ctx context.Context, program, why string) error {
	err := v.caller.monitor.Request(ctx, effect.Access{
		Permission: effect.Unconfined, Names: []string{v.argv[0], program}, Args: v.argv[1:], Path: v.dir,
		Elevator: v.key(), Confined: why == "", Why: why,
	})
	if err != nil {
		return notRun(err)
	}
	return ctx.Err()
}

func (v *doorRequest) key() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", v.dir.Real, v.argv)))
}

// listing returns what sudoers grants. If it has to ask sudo, that asks for a password just as the command would.
func (v *doorRequest) listing(ctx context.Context, call shell.Elevation) (sudoers.Listing, error) {
	r := v.caller.runner
	if listing, known, err := r.sudo.recall(); call.Program != "sudo" || known && err == nil {
		return listing, nil
	}
	listing, code, err := r.askSudo(ctx, call.Prompting, [3]*os.File(v.stdio), v.caller.monitor)
	if err == nil && code != 0 {
		err = errSudoRefused
	}
	return listing, err
}

// binaryOnOutput is how sudo finds a binary that is given to it as its standard output.
const binaryOnOutput = "/proc/self/fd/1"

// standIn says why a keeper may not run in the command's place, or "". su and runuser limit no command.
func standIn(listing sudoers.Listing, call shell.Elevation) (grant sudoers.Grant, why string) {
	if call.Program != "sudo" {
		return grant, ""
	}
	command, binary := "*", installedBinary()
	if !call.Shell {
		command = call.Argv[0]
	}
	grant = listing.Grant(sudoers.Use{
		User: call.User, Group: call.Group, SetsVariables: len(call.Assigns) > 0,
		Programs: []string{command, cmp.Or(binary, binaryOnOutput)},
	})
	switch {
	case !grant.Any:
		why = "sudoers does not allow every command, or has terms of its own for this one"
	case grant.LogsStreams && binary == "":
		why = "sudo logs this command's input or output, which needs ambit installed in a folder of root's"
	}
	return grant, why
}

// startKeeper runs c with a keeper in the place of its command. Neither the command's variables nor a shell come
// before the sandbox does: the keeper hands them on.
func (v *doorRequest) startKeeper(c Command, call shell.Elevation, grant sudoers.Grant) (*Process, *terminal, error) {
	r := v.caller.runner
	e := &elevated{caller: v.caller, key: v.key(), started: make(chan struct{}), ended: make(chan struct{})}
	e.offer = offer{Call: call}
	if call.Program == "sudo" {
		e.offer.Search = cmp.Or(grant.Path, lookup(r.opts.Env, "PATH"))
		if call.Shell && !call.Login {
			e.offer.Call.ShellProgram = cmp.Or(lookup(r.opts.Env, "SHELL"), "/bin/sh")
		}
	}
	binary := installedBinary()
	if binary == "" {
		file, err := openBinary()
		if err != nil {
			return nil, nil, fmt.Errorf("opening ambit's binary: %w", explainShortage(err))
		}
		defer file.Close()
		for _, f := range c.Stdio {
			e.streams = append(e.streams, duplicate(f))
		}
		binary, c.Stdio[1] = binaryOnOutput, file
	}
	invited, err := newInvitation()
	if err != nil {
		closeAll(e.streams)
		return nil, nil, err
	}
	if e.supervisor = r.reserve(e.account()); e.supervisor != nil {
		invited.Waiting = e.supervisor.vouchers
	}
	before := []string{"--", binary}
	if call.Program != "sudo" && call.Shell {
		before = []string{"-s", binary, "--", cmp.Or(call.User, "root")}
	}
	shown := slices.Concat(call.Assigns, call.Argv)
	if call.Program == "sudo" && call.Shell {
		shown = slices.Insert(shown, len(call.Assigns), cmp.Or(e.offer.Call.ShellProgram, "-i"))
	}
	c.Argv = slices.Concat(c.Argv[:1], call.Options, before, []string{shim.KeeperFlag, invited.String()}, shown)
	c.leavesOrphans = !call.Background // With -b, sudo itself is one.
	outside, tty, err := r.startOnTerminal(c, v.caller.monitor)
	if err != nil {
		invited.close()
		r.release(e.supervisor, true)
		closeAll(e.streams)
		return nil, nil, err
	}
	v.beneath = e
	go e.serve(invited, outside)
	return outside, tty, nil
}
