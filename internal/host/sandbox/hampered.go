package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// hampered returns the name of a program, as the journal lists it, if the kernel keeps it from its work with no call
// that the gate sees. No rule is named then, and an empty answer from lsof would pass for a true one.
func hampered(entry string) (name string, ok bool) {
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
			return strings.HasPrefix(arg, "--pro") || arg[0] == '-' && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "p")
		})
	}
	if args == "" || os.Geteuid() == 0 { // a bare `mount` only lists
		return "", false
	}
	info, err := os.Stat(program)
	return name, err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0
}

func (p *Process) noteHampered(programs []string) {
	for _, entry := range programs {
		if name, ok := hampered(entry); ok {
			p.runner.mu.Lock()
			if !slices.Contains(p.hampered, name) {
				p.hampered = append(p.hampered, name)
			}
			p.runner.mu.Unlock()
		}
	}
}

// Caveat says which programs, run since it was last called, may have failed or seen too little. It is "" if none.
func (p *Process) Caveat() (text string, programs []string) {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	names := strings.Join(p.hampered, ", ")
	for _, name := range p.hampered {
		programs = append(programs, strings.TrimSuffix(name, " -p"))
	}
	if p.hampered = nil; names == "" {
		return "", nil
	}
	return "the sandbox hides other processes' open files and withholds special rights, so " + names +
		" may have failed or shown too little", programs
}
