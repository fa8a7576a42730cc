package look

import (
	"slices"
	"strings"
)

func (l *Look) systemctl() bool {
	a, ok := grammar{
		flags: `a l q all full quiet system user failed value plain reverse after before show-types no-pager no-legend
			no-ask-password version`,
		valued: "t p P n o type state property lines output legend timestamp",
	}.read(l.Args)
	if l.Verb, l.Daemon = "list-units", Systemd; a.has("user") {
		l.Daemon = UserSystemd
	}
	var units []string
	if len(a.operands) > 0 {
		l.Verb, units = a.operands[0], a.operands[1:]
	}
	switch l.Verb {
	case "status":
		lines := a.values("n lines")
		l.Units, l.Journal = units, len(lines) == 0 || !allMatch("0", lines...)
		if len(units) == 0 && a.has("a all t type state failed") {
			l.Units = []string{"*"}
		}
	case "cat":
		l.Units, l.Verbatim = units, true
	case "show":
		properties := a.values("p P property")
		l.Units = units
		l.Verbatim = len(properties) == 0 || slices.ContainsFunc(properties, func(names string) bool {
			return !allMatch(`[\w,]+`, names) || allMatch(`.*(Environment|Credential|StandardInput).*`, names)
		})
		if len(units) == 0 && l.Verbatim { // The manager's own environment is where a login leaves its keys.
			return false
		}
	default:
		return ok && listed(`is-active is-failed is-enabled is-system-running get-default list-units list-unit-files
			list-sockets list-timers list-jobs list-dependencies list-automounts list-paths`, l.Verb)
	}
	return ok
}

func (l *Look) journalctl() bool {
	// The offset in "-b -1" is the one operand that begins with a dash.
	words := slices.DeleteFunc(slices.Clone(l.Args), func(word string) bool { return allMatch(`-\d+`, word) })
	for i, word := range l.Args {
		if allMatch(`-\d+`, word) && (i == 0 || !allMatch(`-[aefkqrx]*b|--boot`, l.Args[i-1])) {
			return false
		}
	}
	_, ok := grammar{
		flags: `a e f k l m q r x N all pager-end follow dmesg full merge quiet reverse catalog fields system user utc
			no-pager no-hostname no-full no-tail show-cursor list-boots disk-usage`,
		valued: `S U c u t p g o F since until cursor after-cursor unit user-unit identifier priority facility grep
			output output-fields field`,
		optional: "b n boot lines case-sensitive",
	}.read(words)
	l.Journal = true
	return ok
}

// busClient reads one of systemd's small tools, whose first verb is the one that it takes when it is given none.
func (l *Look) busClient(verbs string) bool {
	g := grammar{flags: "no-pager no-legend"}
	if l.Program == "timedatectl" || l.Program == "loginctl" {
		g = grammar{flags: "a all value no-pager no-legend", valued: "p property"}
	}
	a, ok := g.read(l.Args)
	l.Daemon, l.Verb = SystemBus, append(a.operands, strings.Fields(verbs)[0])[0]
	return ok && listed(verbs, l.Verb)
}

func (l *Look) crontab() bool {
	a, ok := grammar{flags: "l", valued: "u"}.read(l.Args)
	users := a.values("u")
	l.Crontab, l.Verb, l.CronUser = true, "-l", strings.Join(users, " ")
	return ok && a.has("l") && len(a.operands) == 0 && allMatch(`(\w[\w.@-]*)?`, l.CronUser)
}

// docker takes no option before its verb, since those choose the daemon. It leaves out inspect, which shows a
// container's secrets, and info, which runs plugins.
func (l *Look) docker() bool {
	words := l.Args
	if len(words) > 1 && listed("container image system", words[0]) {
		words = append([]string{words[0] + "/" + words[1]}, words[2:]...)
	}
	if len(words) == 0 {
		return false
	}
	var g grammar
	switch words[0] {
	case "ps", "container/ls", "container/ps", "container/list":
		g = grammar{flags: "a l q s all latest quiet size no-trunc", valued: "f n filter format last"}
	case "logs", "container/logs":
		g = grammar{flags: "f t follow timestamps", valued: "n tail since until"}
		l.Files = []string{"/var/lib/docker/containers/any/any-json.log"}
	case "images", "image/ls":
		g = grammar{flags: "a q all quiet digests no-trunc", valued: "f filter format"}
	case "stats", "container/stats":
		g = grammar{flags: "a all no-stream no-trunc", valued: "format"}
	case "system/df", "port", "version":
		g = grammar{flags: "v verbose", valued: "format"}
	default:
		return false
	}
	_, ok := g.read(words[1:])
	l.Daemon, l.Verb = Docker, strings.Replace(words[0], "/", " ", 1)
	return ok && !strings.Contains(l.Args[0], "/")
}

func (l *Look) firewall() bool {
	const name = `\w[\w.-]*` // nft joins its arguments, so a semicolon or a line feed would begin another command
	switch l.Program {
	case "iptables", "ip6tables":
		a, ok := grammar{
			flags: "L S n v x w list list-rules numeric verbose exact wait line-numbers", valued: "t table",
		}.read(l.Args)
		if a.has("L list") && !a.has("n numeric") {
			l.Numeric = "-n"
		}
		return ok && a.has("L S list list-rules") && allMatch(name, append(a.operands, a.values("t table")...)...)
	case "iptables-save", "ip6tables-save":
		a, ok := grammar{flags: "c counters", valued: "t table"}.read(l.Args)
		return ok && len(a.operands) == 0 && allMatch(name, a.values("t table")...)
	case "nft":
		a, ok := grammar{flags: "a j n s t handle json numeric stateless terse"}.read(l.Args)
		l.Verb = "list"
		return ok && len(a.operands) > 1 && a.operands[0] == l.Verb && allMatch(name, a.operands...)
	case "ufw":
		l.Verb = "status"
		return allMatch("status( verbose| numbered)?", strings.Join(l.Args, " "))
	case "firewall-cmd":
		l.Daemon = SystemBus
		return len(l.Args) > 0 && allMatch(`--(state|permanent|zone=`+name+`|get-(zones|active-zones|default-zone)|`+
			`list-(all|all-zones|ports|services|rich-rules|interfaces|sources|forward-ports))`, l.Args...)
	}
	return false
}
