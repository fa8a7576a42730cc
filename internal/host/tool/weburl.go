package tool

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const (
	maxURL     = 8 << 10
	hostBytes  = "abcdefghijklmnopqrstuvwxyz0123456789-._"
	unreserved = hostBytes + "ABCDEFGHIJKLMNOPQRSTUVWXYZ~"
)

// NormalURL gives the spellings of one address one form, which is both judged and fetched.
func NormalURL(raw string) (*url.URL, error) {
	if len(raw) > maxURL {
		return nil, fmt.Errorf("the URL is longer than %d bytes", maxURL)
	}
	raw, _, _ = strings.Cut(strings.TrimSpace(raw), "#")
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the URL is not valid (%w); give one like https://example.com/page", errors.Unwrap(err))
	case u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("the URL must begin with http:// or https:// and a host; for a file, use read")
	case u.User != nil:
		return nil, errors.New(`the URL has a name or password before "@"; give it without`)
	}
	host, err := normalHost(u)
	if err != nil {
		return nil, err
	}
	rest := normalEscapes(cmp.Or(u.EscapedPath(), "/"))
	if u.RawQuery != "" {
		rest += "?" + normalEscapes(u.RawQuery)
	}
	if u, err = url.Parse(u.Scheme + "://" + host + rest); err != nil {
		return nil, err
	}
	return u.ResolveReference(u), nil // takes out "." and ".."
}

func normalHost(u *url.URL) (string, error) {
	host := strings.TrimRight(strings.ToLower(u.Hostname()), ".")
	lastLabel := host[strings.LastIndexByte(host, '.')+1:]
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		if host = ip.Unmap().String(); ip.Unmap().Is6() {
			host = "[" + host + "]"
		}
	} else if strings.Trim(host, hostBytes) != "" || strings.Trim(lastLabel, "0123456789") == "" ||
		strings.HasPrefix(lastLabel, "0x") {
		return "", fmt.Errorf("%q is not a host name or a usual IP address; "+
			"write an international name in its xn-- form", u.Hostname())
	}
	if u.Port() == "" {
		return host, nil
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	if err != nil {
		return "", fmt.Errorf("the URL's port %s is above 65535", u.Port())
	}
	if u.Scheme == "http" && port == 80 || u.Scheme == "https" && port == 443 {
		return host, nil
	}
	return fmt.Sprintf("%s:%d", host, port), nil
}

// normalEscapes undoes needless percent-escapes, and adds those that a request line needs.
func normalEscapes(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		c, escape := s[i], s[i] <= ' ' || s[i] > '~'
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, escape, i = byte(n), strings.IndexByte(unreserved, byte(n)) < 0, i+2
			}
		}
		if escape {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
