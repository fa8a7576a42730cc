package perimeter

import (
	"errors"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// A Kind is a way to admit places.
type Kind string

// The kinds.
const (
	Local    Kind = "local"   // this host
	Private  Kind = "private" // RFC 1918 and unique local addresses
	Range    Kind = "range"
	Name     Kind = "name"
	Anywhere Kind = "anywhere"
)

// An Entry is one item of a List.
type Entry struct {
	Text    string       `json:"text"` // as written
	Kind    Kind         `json:"kind"`
	Prefix  netip.Prefix `json:"-"` // of a Range
	Pattern string       `json:"-"` // of a Name
	Port    uint16       `json:"-"` // 0: any
}

// Parse reads "local", "private", a CIDR range, or an address or host pattern with an optional port.
func Parse(text string) (Entry, error) {
	e := Entry{Text: strings.TrimSpace(text)}
	word := strings.ToLower(e.Text)
	switch {
	case word == string(Local), word == string(Private):
		e.Kind = Kind(word)
		return e, nil
	case strings.Contains(word, "://"):
		return e, errors.New("it is a URL; give only the host, as in api.example.com")
	case strings.Contains(word, "/"):
		prefix, err := netip.ParsePrefix(word)
		if err != nil {
			return e, errors.New("it is not a CIDR range, such as 10.0.0.0/8 or fd00::/8, and a host takes no path")
		}
		if ip := prefix.Addr(); ip.Is4In6() && prefix.Bits() >= 96 {
			prefix = netip.PrefixFrom(ip.Unmap(), prefix.Bits()-96)
		}
		e.Kind, e.Prefix = Range, prefix.Masked()
		return e, nil
	}
	host, err := e.cutPort(word)
	if err != nil {
		return e, err
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		ip = ip.Unmap().WithZone("")
		e.Kind, e.Prefix = Range, netip.PrefixFrom(ip, ip.BitLen())
		return e, nil
	}
	if host == "*" {
		e.Kind = Anywhere
		return e, nil
	}
	e.Kind = Name
	e.Pattern, err = hostPattern(host)
	return e, err
}

func (e *Entry) cutPort(word string) (host string, err error) {
	i := strings.LastIndexByte(word, ':')
	if i < 0 || strings.Count(word, ":") > 1 && (i == 0 || word[i-1] != ']') {
		return word, nil
	}
	host, digits := word[:i], word[i+1:]
	if host == string(Local) || host == string(Private) {
		return "", errors.New("local and private take no port")
	}
	if digits == "*" {
		return host, nil
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return "", errors.New("its port is not a number from 1 to 65535")
	}
	e.Port = uint16(port)
	return host, nil
}

func hostPattern(host string) (string, error) {
	if strings.HasPrefix(host, ".") {
		return "", errors.New("for the hosts beneath a domain, write *.example.com")
	}
	labels := strings.Split(strings.TrimSuffix(host, "."), ".")
	for i, label := range labels {
		var err error
		if utf8.RuneCountInString(label) != len(label) {
			label, err = idna.Lookup.ToASCII(label)
		}
		allowedChars := strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_*?") == ""
		if err != nil || label == "" || len(label) > 63 || !allowedChars {
			return "", errors.New(
				"an entry is local, private, a CIDR range, an address, or one host pattern such as *.example.com")
		}
		labels[i] = label
	}
	pattern := strings.Join(labels, ".")
	if strings.Trim(pattern, "0123456789.*?-") == "" { // anyone can have a name that "10.0.*" matches
		return "", errors.New("it is neither an address nor a name; write a range of addresses as in 10.0.0.0/16")
	}
	return pattern, nil
}

func (e Entry) takesPort(port uint16) bool { return e.Port == 0 || e.Port == port }

func (e Entry) admits(at Place) bool {
	if !e.takesPort(at.Port) {
		return false
	}
	switch ip := at.IP.Unmap().WithZone(""); e.Kind {
	case Local:
		return at.Own
	case Private:
		return ip.IsPrivate()
	case Range:
		return e.Prefix.Contains(ip)
	case Name:
		return e.Pattern == "localhost" && ip.IsLoopback() || slices.ContainsFunc(at.Names, func(name string) bool {
			matches, _ := path.Match(e.Pattern, name) // Parse lets no bad pattern through
			return matches
		})
	}
	return e.Kind == Anywhere
}
