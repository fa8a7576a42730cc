package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ambit/internal/policy/shell"
)

// limitedProgram reports whether a journal entry is of a program that the sandbox limits without any call reaching the
// gate, and returns its name. No rule is named in that case, so an empty answer from lsof would look like a true one.
func limitedProgram(entry string) (name string, ok bool) {
	program, args, _ := strings.Cut(entry, " ")
	if !filepath.IsAbs(program) { // the shim
		return "", false
	}
	switch name = filepath.Base(program); name {
	case "lsof", "fuser", "nft", "tcpdump", "runuser":
		return name, true
	case "xtables-nft-multi", "xtables-legacy-multi":
		return "iptables", true
	case "ss", "netstat":
		return name + " -p", slices.ContainsFunc(strings.Fields(args), func(arg string) bool {
			shortOptions := arg[0] == '-' && !strings.HasPrefix(arg, "--")
			return strings.HasPrefix(arg, "--pro") || shortOptions && strings.Contains(arg, "p")
		})
	}
	if args == "" || os.Geteuid() == 0 { // a bare `mount` only lists
		return "", false
	}
	info, err := os.Stat(program)
	return name, err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0
}

func (p *Process) noteLimitedPrograms(programs []string) {
	for _, entry := range programs {
		name, ok := limitedProgram(entry)
		// Beneath sudo, only what needs the host is limited.
		if words := strings.Fields(entry); p.caller != nil && filepath.IsAbs(entry) {
			name, ok = filepath.Base(words[0]), shell.Elevation{Argv: words}.NeedsHost()
		}
		if told := cmp.Or(p.caller, p); ok {
			p.runner.mu.Lock()
			if !slices.Contains(told.limitedPrograms, name) {
				told.limitedPrograms = append(told.limitedPrograms, name)
			}
			p.runner.mu.Unlock()
		}
	}
}

// Caveat says which programs, run since it was last called, may have failed or seen too little. It is "" if none.
func (p *Process) Caveat() (text string, programs []string) {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	names := strings.Join(p.limitedPrograms, ", ")
	for _, name := range p.limitedPrograms {
		programs = append(programs, strings.TrimSuffix(name, " -p"))
	}
	if p.limitedPrograms = nil; names == "" {
		return "", nil
	}
	return "the sandbox hides other processes' open files and withholds special rights, so " + names +
		" may have failed or shown too little", programs
}
