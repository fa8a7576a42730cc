package perimeter

import (
	"net/netip"
	"strings"
	"testing"
)

func TestEntries(t *testing.T) {
	for text, places := range map[string]struct{ in, out string }{
		"Private": {
			"10.1.2.3 172.31.0.1 fd00::1 ::ffff:192.168.0.1", "127.0.0.1 169.254.1.1 172.32.0.1 private",
		},
		"10.1.2.3/16":         {"10.1.0.0 10.1.255.9", "10.2.0.0 10.1.example"},
		"::ffff:10.0.0.0/104": {"10.9.9.9", "11.0.0.0"},
		"[fd00::1]:443":       {"fd00::1", "fd00::2"},
		"fd00::1":             {"fd00::1", "fd00::"},
		"*.Example.com.":      {"a.example.com a.b.example.com", "example.com badexample.com a.example.com.test"},
		"example.com:80":      {"", "example.com"},
		"bücher.example:*":    {"xn--bcher-kva.example", "bucher.example"},
		"localhost":           {"127.0.0.1 ::1", "10.0.0.1"},
		"*":                   {"example.com 192.0.2.1", ""},
	} {
		entry, err := Parse(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for want, hosts := range map[bool]string{true: places.in, false: places.out} {
			for host := range strings.FieldsSeq(hosts) {
				at := Place{Port: 443}
				if at.IP, err = netip.ParseAddr(host); err != nil {
					at.Names = []string{host}
				}
				if got := (Perimeter{{Entries: []Entry{entry}}}).Excludes(at) == nil; got != want {
					t.Errorf("%q admits %s: %v", text, host, got)
				}
			}
		}
	}
	for _, text := range []string{"", "10.0.*", "10.0.0.300", "10.0.0.0/33",
		"https://example.com", "example.com/v1", ".example.com",
		"a.com, b.com", "a.com:0", "a.com:http", "local:80", "*.*", "[a", "::zz"} {
		if entry, err := Parse(text); err == nil {
			t.Errorf("%q was read as %+v", text, entry)
		}
	}
}
