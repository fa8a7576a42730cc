// Package look tells whether a program's arguments only look at the system: at its services, sockets, open files, cron
// tables, firewall or containers.
//
// Such programs cannot work inside the sandbox, so ambit runs them outside it with no question. The table is therefore
// strict. An option or a verb that it does not list, or an abbreviation of one, makes the command something else.
// Nothing in it may write, signal, start another program, reach another host, or look up a name that the caller chose.
package look

import (
	"path"
	"slices"
	"strings"
)

// A Look is a command that only looks.
type Look struct {
	Program string
	Verb    string   // the subcommand, if the program has any
	Args    []string // as given
	// Numeric is an option to put before Args, without which the program would look up the names of addresses.
	Numeric string
	// Sudo holds sudo and its options, if the command looks as root.
	Sudo []string

	Daemon Daemon
	// Files are patterns for the files that it shows something of.
	Files []string
	// Units are the systemd units whose settings it shows, as names or patterns. With Verbatim, it shows the settings
	// that may hold secrets too.
	Units    []string
	Verbatim bool
	Journal  bool // it shows lines of the journal
	// Crontab says that it shows a cron table: CronUser's, or else that of the user who runs it.
	Crontab  bool
	CronUser string
}

// A Daemon is a service that a look puts its question to.
type Daemon uint8

// The daemons.
const (
	NoDaemon Daemon = iota
	SystemBus
	Systemd
	UserSystemd
	Docker
)

// Programs are those that can look, but not from inside the sandbox.
func Programs() []string {
	return strings.Fields(`systemctl timedatectl hostnamectl localectl loginctl networkctl resolvectl systemd-analyze
		lsof fuser ss netstat crontab iptables ip6tables iptables-save ip6tables-save nft ufw firewall-cmd docker`)
}

// LinkReaders are the everyday programs that look when they are given only other processes' links in /proc.
func LinkReaders() []string { return []string{"ls", "readlink", "find"} }

// Parse reads a command whose first word is a program's bare name. It may begin with sudo.
func Parse(words []string) (l Look, ok bool) {
	if len(words) > 0 && words[0] == "sudo" {
		n := 1
		if len(words) > n && (words[n] == "-n" || words[n] == "--non-interactive") {
			n++
		}
		l.Sudo, words = words[:n:n], words[n:]
	}
	if len(words) == 0 {
		return Look{}, false
	}
	l.Program, l.Args = words[0], words[1:]
	if l.Sudo != nil && slices.Contains([]string{"/usr/bin", "/bin", "/usr/sbin", "/sbin"}, path.Dir(l.Program)) {
		l.Program = path.Base(l.Program)
	}
	if !l.read() || l.Sudo != nil && l.Daemon == UserSystemd {
		return Look{}, false
	}
	return l, true
}

// Redirected reports whether a variable would make the program do something else than l says: load a library, or ask
// another daemon.
func (l Look) Redirected(getenv func(string) string) bool {
	names := "LD_PRELOAD LD_AUDIT"
	switch l.Daemon {
	case Docker:
		names += " DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG"
	case SystemBus, Systemd, UserSystemd:
		names += " DBUS_SYSTEM_BUS_ADDRESS SYSTEMD_UNIT_PATH SYSTEMD_OFFLINE"
	}
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return getenv(name) != "" })
}

// Similar returns the words that an Always answer about l remembers.
func (l Look) Similar() string {
	similar := l.Program + " " + l.Verb
	if l.Sudo != nil {
		similar = "sudo " + similar
	}
	return strings.TrimSpace(similar)
}

func (l *Look) read() bool {
	switch l.Program {
	case "systemctl":
		return l.systemctl()
	case "journalctl":
		return l.journalctl()
	case "timedatectl":
		return l.busClient("status show list-timezones timesync-status show-timesync")
	case "hostnamectl", "localectl":
		return l.busClient("status")
	case "loginctl":
		return l.busClient("list-sessions list-users list-seats show-session show-user")
	case "networkctl":
		return l.busClient("list")
	case "resolvectl":
		return l.busClient("status statistics")
	case "systemd-analyze":
		return l.busClient("time blame critical-chain")
	case "lsof":
		return l.lsof()
	case "fuser":
		return l.fuser()
	case "ss":
		return l.ss()
	case "netstat":
		return l.netstat()
	case "ls", "readlink":
		return l.links()
	case "find":
		return l.findLinks()
	case "crontab":
		return l.crontab()
	case "docker":
		return l.docker()
	}
	return l.firewall()
}
