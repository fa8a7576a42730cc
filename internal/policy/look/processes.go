package look

import (
	"net/netip"
	"slices"
	"strings"
)

const openFiles = "/proc/[0-9]*/fd"

// ShowsOpenFiles reports a look at what all processes have open. Only root sees that of other users.
func (l Look) ShowsOpenFiles() bool { return slices.Contains(l.Files, openFiles) }

// lsof has a parser of its own, which may take the rest of a word or the next word for a value or for more options.
// So each word must be harmless by itself.
func (l *Look) lsof() bool {
	const (
		internet = `[46]?(?i:tcp|udp)?(@[\w.:\[\]]+)?(:[\w,-]+)?`
		selector = `i` + internet + `|s(?i:tcp|udp):[\w,^]+|p[\d,^]*|[ucd][\w,^.-]*|F[0pcnfatsuLi]*`
		option   = `-[abnPlRtUwNQ]*(` + selector + `)?|\+(L\d*|c\d*|[dDwfE])|--`
		operand  = `[\d,]+|[^-+\d].*`
	)
	for _, word := range l.Args {
		if _, host, found := strings.Cut(word, "@"); found && !strings.HasPrefix(word, "/") && !isEndpoint(host) {
			return false
		}
	}
	if len(l.Args) == 0 || !allMatch(`-[abPlRtUwNQ]*n.*`, l.Args[0]) {
		l.Numeric = "-n"
	}
	l.Files = []string{openFiles}
	return allMatch(option+"|"+operand, l.Args...)
}

// fuser goes on reading options after the n of "-nk". A comma in an operand is followed by a host's name.
func (l *Look) fuser() bool {
	l.Files = []string{openFiles}
	return allMatch(`-[acmnsuvwIM46]+|--(all|mount|namespace|silent|user|verbose|ipv4|ipv6)|[^-,][^,]*`, l.Args...)
}

func (l *Look) ss() bool {
	a, ok := grammar{
		flags: `n a l o e m p T i s b 4 6 0 t M S u d w x H O numeric all listening options extended memory processes
			threads info summary ipv4 ipv6 packet tcp udp raw unix sctp no-header oneline cgroup tos`,
		valued: "f A family query socket",
	}.read(l.Args)
	if a.has("p T processes threads") {
		l.Files = []string{openFiles}
	}
	const keywords = `state exclude all connected synchronized bucket big established syn-sent syn-recv fin-wait-1
		fin-wait-2 time-wait closed close-wait last-ack listening listen closing src dst sport dport and or not eq ne
		neq gt lt ge le geq leq`
	filter := strings.FieldsFunc(strings.Join(a.operands, " "), func(c rune) bool {
		return strings.ContainsRune(" ()=!<>&|", c)
	})
	// ss looks up any other word as a host's name.
	return ok && !slices.ContainsFunc(filter, func(word string) bool {
		return !listed(keywords, strings.ToLower(word)) && !allMatch(`\d{1,5}|\*?:[\w-]+`, word) && !isEndpoint(word)
	})
}

// isEndpoint reports a numeric address or network, with or without a port.
func isEndpoint(word string) bool {
	if i := strings.LastIndexByte(word, ':'); i > 0 && (word[i-1] == ']' || strings.Count(word, ":") == 1) {
		if !allMatch(`[\w,*-]+`, word[i+1:]) {
			return false
		}
		word = word[:i]
	}
	word = strings.Trim(word, "[]")
	address, addressErr := netip.ParseAddr(word)
	_, networkErr := netip.ParsePrefix(word)
	return addressErr == nil && address.Zone() == "" || networkErr == nil
}

func (l *Look) netstat() bool {
	a, ok := grammar{
		flags: "a e l n o p t u w x W 4 6 all extend listening numeric timers program programs tcp udp raw unix wide",
	}.read(l.Args)
	if !a.has("n numeric") {
		l.Numeric = "--numeric-hosts"
	}
	if a.has("p program programs") {
		l.Files = []string{openFiles}
	}
	return ok && len(a.operands) == 0
}

// A process's folder of descriptors, and its links. Nothing may follow a link's name, or it would be followed.
const (
	process     = `/proc/(\d+|self|thread-self)`
	descriptors = process + `/fd/?`
	link        = process + `/(fd/\d+|cwd|exe|root)`
)

// links reads ls and readlink. In its long form ls shows a link itself, and not the folder that it leads to.
func (l *Look) links() bool {
	g, operand := grammar{flags: "e f n v"}, link
	if l.Program == "ls" {
		g, operand = grammar{flags: "l a A d h i n r t"}, link+"|"+descriptors+"|"+process+"/?"
	}
	a, ok := g.read(l.Args)
	return ok && (l.Program != "ls" || a.has("l")) && l.inProc(operand, a.operands)
}

func (l *Look) findLinks() bool {
	end := slices.IndexFunc(l.Args, func(word string) bool { return strings.HasPrefix(word, "-") })
	if end < 0 {
		return false
	}
	for rest := l.Args[end:]; len(rest) > 0; rest = rest[1:] {
		switch {
		case len(rest) > 1 && listed("-lname -ilname -name -type -maxdepth -mindepth -printf", rest[0]):
			rest = rest[1:]
		case !listed("-ls -print -print0 -o -a -not !", rest[0]):
			return false
		}
	}
	return l.inProc(link+"|"+descriptors, l.Args[:end])
}

// inProc checks the operands of a program that reads links. It is no look if they are only the program's own.
func (l *Look) inProc(pattern string, operands []string) bool {
	l.Files = operands
	return allMatch(pattern, operands...) && !allMatch(`/proc/\D.*`, operands...)
}
