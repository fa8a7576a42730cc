package shell

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// OnlyLooks reports a command that can change nothing and start nothing, whatever its arguments.
// A wrapper counts as one, because what it wraps is listed apart.
func (c Command) OnlyLooks() bool {
	if len(c.Words) == 0 || len(c.Assigns) > 0 || !known(c.Text()) {
		return false
	}
	return listed(`cat head tail grep egrep fgrep zgrep wc cut tr column nl tac jq ls stat file du df diff cmp
		md5sum sha1sum sha256sum basename dirname realpath readlink echo pwd cd true false : sleep id whoami uname
		uptime free ps pgrep pidof which set exit wait timeout nice stdbuf`, c.Words[0]) ||
		c.Words[0] == "find" && !slices.ContainsFunc(c.Words, func(word string) bool {
			return listed("-delete -exec -execdir -ok -okdir -fls -fprint -fprint0 -fprintf", word)
		}) ||
		c.Words[0] == "sort" && !slices.ContainsFunc(c.Words, func(word string) bool {
			return strings.HasPrefix(word, "--") || strings.HasPrefix(word, "-") && strings.ContainsAny(word, "oT")
		})
}

// ListsFiles reports a program whose output is often the names of files, for another command to work on.
func (c Command) ListsFiles() bool { return len(c.Words) > 0 && listed("find ls grep", c.Words[0]) }

// EditsInPlace reports sed or perl with the option that makes it replace its files.
func (c Command) EditsInPlace() bool {
	if len(c.Words) == 0 || !listed("sed perl", baseName(c.Words[0])) {
		return false
	}
	return slices.ContainsFunc(c.Words[1:], func(w string) bool {
		short := strings.HasPrefix(w, "-") && !strings.HasPrefix(w, "--")
		return strings.HasPrefix(w, "--in-place") || short && strings.Contains(w, "i")
	})
}

// TouchesProcesses reports a program whose whole job is to signal or adjust other processes.
func (c Command) TouchesProcesses() bool {
	return len(c.Words) > 0 && listed("kill pkill killall renice ipcrm", baseName(c.Words[0]))
}

// Paths returns the arguments that could name a file, with the home folder filled in. A wildcard stays as it was typed.
func (c Command) Paths(home string) []string {
	if len(c.args) == len(c.Words) {
		c.Words = slices.Clone(c.Words)
		for i, a := range c.args {
			if known(a.path) {
				c.Words[i] = a.path
			}
		}
	}
	return slices.DeleteFunc(c.PathArgs(home), func(word string) bool { return strings.Contains(word, "://") })
}

// A Host is a machine that a command's arguments name.
type Host struct {
	Name string // lower case; an IPv6 address is in brackets
	Port string // empty if none is named
}

// Hosts returns the arguments that could name a machine: URLs, host:port, user@host, addresses and dotted names.
func (c Command) Hosts() []Host {
	var hosts []Host
	for _, word := range c.Words[min(1, len(c.Words)):] {
		if _, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(word, "-") {
			word = value
		}
		if host, ok := hostIn(word); ok {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func hostIn(word string) (Host, bool) {
	plain := !strings.Contains(word, "://")
	if plain {
		word = "//" + word
	}
	u, err := url.Parse(strings.ReplaceAll(word, Unknown, "%00"))
	if err != nil || u.Hostname() == "" {
		return Host{}, false
	}
	host := Host{Name: strings.ToLower(u.Hostname()), Port: u.Port()}
	ip, err := netip.ParseAddr(host.Name)
	if err == nil && ip.Is6() {
		host.Name = "[" + host.Name + "]"
	}
	dotted := strings.Contains(strings.Trim(host.Name, "."), ".") && !strings.HasPrefix(host.Name, "-")
	if host.Port == "" {
		host.Port = map[string]string{"http": "80", "https": "443", "ssh": "22"}[u.Scheme]
	}
	return host, !plain || err == nil || dotted || host.Name == "localhost" || u.User != nil || host.Port != ""
}

// Script returns the file that a shell or an interpreter is given to run, or "".
func (c Command) Script() string {
	if len(c.Words) > 1 && (isShell(baseName(c.Words[0])) || isInterpreter(baseName(c.Words[0]))) {
		return c.Words[1]
	}
	return ""
}

// WorksBesideFiles reports a program that makes a new file next to the one that it is given, such as its compressed
// form.
func (c Command) WorksBesideFiles() bool {
	return c.EditsInPlace() ||
		len(c.Words) > 0 && listed("patch rsync sqlite3 gzip gunzip bzip2 bunzip2 xz unxz zstd", baseName(c.Words[0]))
}
