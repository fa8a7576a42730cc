package sandbox

import (
	"slices"
	"strings"
)

// adopt notes a process that the door has started for p, and forgets those that have gone.
func (p *Process) adopt(started *Process) {
	p.runner.mu.Lock()
	defer p.runner.mu.Unlock()
	p.outside = append(slices.DeleteFunc(p.outside, (*Process).hasGone), started)
}

func (p *Process) hasGone() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

// supervisors lists the processes from which all of p descends. The caller holds the Runner's lock.
func (p *Process) supervisors() (pids []int) {
	if p.supervisor != nil && p.supervisor.process == p {
		pids = append(pids, p.supervisor.pid)
	}
	for _, started := range p.outside {
		pids = append(pids, started.supervisors()...)
	}
	return pids
}

func isPackageManager(name string) bool {
	// The kernel keeps only the first 15 bytes of a name.
	const managers = "apt apt-get aptitude dpkg unattended-upgr dnf dnf-3 dnf5 microdnf tdnf yum rpm zypper pacman apk"
	return slices.Contains(strings.Fields(managers), name)
}

// PackageManager names a package manager that the command is running now, beneath sudo too. It is "" if there is none.
func (p *Process) PackageManager() string {
	p.runner.mu.Lock()
	tops := p.supervisors()
	p.runner.mu.Unlock()
	for _, name := range namesBeneath(tops) {
		if isPackageManager(name) {
			return name
		}
	}
	return ""
}
