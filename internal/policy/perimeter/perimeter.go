// Package perimeter says where connections may go.
//
// A [Perimeter] has one [List] for each config file that sets one, and a [Place] is inside only if every list admits
// it. The package neither resolves a name nor looks at this host, so the caller must fill in each Place.
package perimeter

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Perimeter holds the list of each layer that has one. A place is inside if every list admits it,
// so with no list everything is.
type Perimeter []List

// A List is one layer's entries. With none it admits nothing.
type List struct {
	File      string  `json:"file"`
	Line      int     `json:"line,omitempty"`
	Entries   []Entry `json:"entries"`
	Untrusted bool    `json:"untrusted,omitempty"`
	Managed   bool    `json:"managed,omitempty"` // the machine's, or a signed policy's
}

// A Place is where a connection goes.
type Place struct {
	Names []string   // that lead to it, in lower case
	IP    netip.Addr // not valid for a name that is yet to be resolved, or a unix socket
	Port  uint16
	Own   bool // on this host
}

func (at Place) String() string {
	var parts []string
	if len(at.Names) > 0 {
		parts = append(parts, at.Names[0]+":"+strconv.Itoa(int(at.Port)))
	}
	if at.IP.IsValid() {
		parts = append(parts, netip.AddrPortFrom(at.IP, at.Port).String())
	}
	return strings.Join(parts, " at ")
}

// Source gives the list's file and line.
func (l List) Source() string {
	if l.Line == 0 {
		return l.File
	}
	return l.File + ":" + strconv.Itoa(l.Line)
}

// String gives the entries as a config would.
func (l List) String() string {
	words := make([]string, len(l.Entries))
	for i, e := range l.Entries {
		words[i] = strconv.Quote(e.Text)
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// An OutsideError names a place and the list that leaves it out.
type OutsideError struct {
	Place Place
	List  List
}

func (e *OutsideError) Error() string {
	return fmt.Sprintf("%s is outside the perimeter %s (%s)", e.Place, e.List, e.List.Source())
}

// Excludes returns the first list that does not admit at, or nil. A name with no address must be admitted as a name.
func (p Perimeter) Excludes(at Place) *OutsideError {
	return p.first(at, func(e Entry) bool { return e.admits(at) })
}

// RulesOut is Excludes, except that it passes an unresolved name if some address for it could be admitted. Only a name
// that is not ruled out may be sent to a name server.
func (p Perimeter) RulesOut(at Place) *OutsideError {
	unresolved := !at.IP.IsValid() && !at.Own
	return p.first(at, func(e Entry) bool {
		return e.admits(at) || unresolved && (e.Kind == Private || e.Kind == Range && e.takesPort(at.Port))
	})
}

func (p Perimeter) first(at Place, admits func(Entry) bool) *OutsideError {
	for _, l := range p {
		if !slices.ContainsFunc(l.Entries, admits) {
			return &OutsideError{at, l}
		}
	}
	return nil
}

// OpensInternal reports whether a trusted list was written to open this internal address. An entry for all addresses
// does not count. Nor does a name that resolves to loopback or to a link-local address.
func (p Perimeter) OpensInternal(at Place) bool {
	return slices.ContainsFunc(p, func(l List) bool {
		return !l.Untrusted && slices.ContainsFunc(l.Entries, func(e Entry) bool {
			switch {
			case e.Kind == Anywhere, e.Kind == Range && e.Prefix.Bits() == 0:
				return false
			case e.Kind == Name && (at.IP.IsLoopback() || at.IP.IsLinkLocalUnicast()):
				return false
			}
			return e.admits(at)
		})
	})
}

// Names lists the host names, free of wildcards, that are admitted on port.
func (p Perimeter) Names(port uint16) []string {
	var names []string
	for _, l := range p {
		for _, e := range l.Entries {
			if e.Kind == Name && e.takesPort(port) && !strings.ContainsAny(e.Pattern, "*?") &&
				e.Pattern != "localhost" {
				names = append(names, e.Pattern)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Internal reports whether ip is one that the public internet cannot reach, in IPv6's spellings of IPv4 too.
func Internal(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	if b := ip.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(ip) { // NAT64
		ip = netip.AddrFrom4([4]byte(b[12:]))
	}
	return !ip.IsGlobalUnicast() || ip.IsPrivate() ||
		netip.MustParsePrefix("100.64.0.0/10").Contains(ip) || netip.MustParsePrefix("0.0.0.0/8").Contains(ip)
}
