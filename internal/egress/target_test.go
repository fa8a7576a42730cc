package egress_test

import (
	"testing"

	"ambit/internal/egress"
)

func TestATargetHasOneSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		"Example.COM.:0443": "example.com:443", "bücher.example:80": "xn--bcher-kva.example:80",
		"a_b.test:1": "a_b.test:1",
		"127.1:80":   "127.0.0.1:80", "2130706433:80": "127.0.0.1:80",
		"0177.0.0.0x1:80": "127.0.0.1:80", "0:80": "127.0.0.1:80",
		"[::FFFF:7f00:1]:80": "127.0.0.1:80", "[0:0::1]:80": "[::1]:80",
		"[::]:80": "[::1]:80", "１２７.0.0.1:80": "127.0.0.1:80",
		"example.com": "", "example.com:0": "", "example.com:65536": "",
		"example.com:http": "", ":80": "", "a..b:80": "",
		"[fe80::1%lo]:80": "", "1.2.3.256:80": "", "a b:80": "", "*.test:80": "",
	} {
		target, err := egress.ParseTarget(typed)
		if (err != nil) != (want == "") || err == nil && target.String() != want {
			t.Errorf("%q gives %v, %v; want %q", typed, target, err, want)
		}
	}
}
