// Ambit is a terminal agent for servers, held to the policy in an opencode.json.
package main

import (
	"os"

	"ambit/internal/host"
	"ambit/internal/host/files/mounts"
	"ambit/internal/host/link"
	"ambit/internal/host/rootfile"
	"ambit/internal/host/sandbox"
	"ambit/internal/ui/cli"
)

// The stand-in for sudo never reaches main. Package shim says why.
func main() {
	if sandbox.IsKeeper(os.Args) {
		os.Exit(sandbox.Keep(os.Args))
	}
	if sandbox.IsSupervisor(os.Args) {
		if host.Supervise() != nil {
			os.Exit(1)
		}
		return
	}
	if rootfile.IsHelper(os.Args) {
		if rootfile.Serve(os.Args) != nil {
			os.Exit(1)
		}
		return
	}
	if sandbox.IsLookShim(os.Args) {
		os.Exit(sandbox.LookShim(os.Args))
	}
	if sandbox.IsMountProbe(os.Args) {
		sandbox.ProbeMount(os.Args)
		return
	}
	if link.IsAskpass(os.Args, os.Getenv) {
		if link.Askpass(os.Args, os.Getenv, os.Stdout) != nil {
			os.Exit(1)
		}
		return
	}
	mounts.EnableTimeouts(sandbox.AskMount)
	if sandbox.IsSession(os.Args) {
		os.Exit(cli.SessionMain())
	}
	os.Exit(cli.Main(os.Args[1:]))
}
