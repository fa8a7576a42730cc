package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ambit/internal/policy"
	"ambit/internal/policy/perimeter"
	"ambit/internal/record/seal"
	"ambit/internal/text/hint"
)

// Storage says what stays in the data folder, and in which form.
type Storage struct {
	Ephemeral  Ephemeral  `key:"ephemeral" trust:"own"`
	Recipients Recipients `key:"recipients" trust:"own"`
	Retention  Retention  `key:"retention" trust:"own"`
	UndoBudget UndoBudget `key:"undo_budget" trust:"own"`
}

// Ephemeral says whether sessions are kept off the disk.
type Ephemeral struct {
	On        bool
	Forbidden policy.Source // where the machine's config forbids it, if it does
	// Withheld is where an untrusted project asks for it. That needs trust, because it would empty the audit log.
	Withheld policy.Source
}

// The machine's files are read last, so their setting wins.
func (*Ephemeral) read(d *decoder, n *node) {
	e := &d.doc.Storage.Ephemeral // the key is also taken at the top level
	if !d.origin.trusted {
		d.withholdAll(n)
		if !slices.Contains([]string{"false", "no", "off", "forbidden", "forbid"}, strings.ToLower(n.text)) {
			e.Withheld = d.source(n.line)
		}
		return
	}
	var on bool
	switch word := strings.ToLower(d.text(n)); word {
	case "required", "require":
		on = true
	case "forbidden", "forbid":
	default:
		on = d.boolean(n)
	}
	switch {
	case on:
		e.On = true
	case d.origin.tier == machineTier:
		e.Forbidden = d.source(n.line)
	}
}

// settleEphemeral fails if an ephemeral session is asked for but forbidden. To go on would store what someone asked not
// to be stored.
func (l *loader) settleEphemeral() {
	e := &l.doc.Storage.Ephemeral
	if e.On = e.On || l.Ephemeral; e.On && e.Forbidden.File != "" {
		l.report(&Error{
			e.Forbidden, `this machine forbids ephemeral sessions; leave out --ephemeral and "ephemeral": true`,
		})
	}
}

// Recipients are the public keys of every layer: none can drop another's.
type Recipients []string

func (r *Recipients) read(d *decoder, n *node) {
	if d.origin.tier == projectTier {
		say := d.fail // To ignore it would store in the clear what someone meant to encrypt.
		if d.Project == RestrictionsOnly {
			say = d.notice
		}
		say(n.line,
			"a project cannot set %s; move it to the user's or the machine's config, or run with --no-project-config",
			d.where())
		return
	}
	for _, item := range items(n) {
		found := false
		for line := range strings.Lines(d.text(item)) { // {file:} can name a list of keys
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			found = true
			if _, err := seal.ParseRecipient(line); err != nil {
				d.fail(item.line, "%s: %v", d.where(), err)
			} else if !slices.Contains(*r, line) {
				*r = append(*r, line)
			}
		}
		if !found {
			d.fail(item.line, "%s has an entry with no key in it", d.where())
		}
	}
}

// Retention is how long a session is kept after its last use: the shortest of the layers. Zero is for ever.
type Retention time.Duration

func (r *Retention) read(d *decoder, n *node) {
	if d.origin.tier == projectTier {
		d.notice(n.line, "ambit ignores %s in a project, as it would delete the sessions of others", d.where())
		return
	}
	age, err := ParseAge(d.text(n))
	switch {
	case err != nil:
		d.fail(n.line, "%s: %v. %s", d.where(), err, hint.Of(err))
	case age == 0:
		d.fail(n.line,
			"%s must be above zero. To keep everything, leave it out; to keep nothing, set storage.ephemeral",
			d.where())
	case *r == 0 || Retention(age) < *r:
		*r = Retention(age)
	}
}

// UndoBudget is how many bytes each store of saved state may hold. Zero is the default.
type UndoBudget int64

func (b *UndoBudget) read(d *decoder, n *node) {
	const least, most = 1 << 20, 1 << 60
	if d.origin.tier == projectTier {
		d.notice(n.line, "ambit ignores %s in a project, as it would drop the saved state of others", d.where())
		return
	}
	size, err := humanize.ParseBytes(d.text(n))
	if err != nil || size < least || size > most {
		d.fail(n.line, `%s must be a size of at least 1 MiB with its unit, such as "500 MB" or "4 GiB"`, d.where())
		return
	}
	*b = UndoBudget(size)
}

// ParseAge reads a length of time, such as 30d, 2 weeks or 12h.
func ParseAge(text string) (time.Duration, error) {
	const day, longest = 24 * time.Hour, 200 * 365 * 24 * time.Hour
	word := strings.TrimSpace(text)
	number := strings.TrimRightFunc(word, func(r rune) bool { return r < '0' || r > '9' })
	var unit time.Duration
	switch name := strings.TrimSpace(word[len(number):]); strings.ToLower(name) {
	case "ms":
		unit = time.Millisecond
	case "s", "second", "seconds":
		unit = time.Second
	case "min", "minute", "minutes": // A bare m could mean months, and that mistake would delete sessions.
		unit = time.Minute
	case "h", "hour", "hours":
		unit = time.Hour
	case "d", "day", "days":
		unit = day
	case "w", "week", "weeks":
		unit = 7 * day
	case "y", "year", "years":
		unit = 365 * day
	}
	if n, err := strconv.ParseFloat(number, 64); err == nil && n >= 0 && unit > 0 {
		return time.Duration(min(n*float64(unit), float64(longest))), nil
	}
	return 0, hint.With(fmt.Errorf("%s is not a length of time", quote(text)),
		"Write a number and one of s, min, h, d, w and y, as in 30d")
}

// Audit says where audit records go besides the data folder.
type Audit struct {
	Forward string // "journald", "syslog" or ""
	Socket  string
	Bodies  bool
}

type auditFields struct {
	Forward located `key:"forward"`
	Socket  string  `key:"socket"`
	Bodies  bool    `key:"bodies"`
}

// A layer that names a daemon replaces the whole setting, so none can redirect the machine's.
func (a *Audit) read(d *decoder, n *node) {
	if d.origin.tier == projectTier {
		d.notice(n.line, "ambit ignores %s in a project; only the user's or the machine's config can set it", d.where())
		return
	}
	var set auditFields
	d.fields(n, reflect.ValueOf(&set).Elem())
	next := Audit{set.Forward.text, set.Socket, set.Bodies}
	switch err := oneOf(next.Forward, "journald", "syslog"); {
	case next == Audit{}:
	case err != nil:
		d.fail(max(n.line, set.Forward.source.Line), "%s.forward: %v", d.where(), err)
	case next.Socket != "" && !filepath.IsAbs(next.Socket):
		d.fail(n.line, "%s.socket must be the absolute path of a socket on this host", d.where())
	default:
		*a = next
	}
}

// LoadStorage reads only Places, Storage and Audit, for commands that must work while the rest of the
// config is broken or untrusted. A file of the user's or the machine's that does not parse is still an error.
// A signed policy counts even if it is out of date.
func LoadStorage(o Options) (*Config, error) { return loadKeys(o, "storage", "audit", "ephemeral") }

// LoadForHub is LoadStorage with Perimeter, Sandbox, TLS and Redact, for reaching the hub whether or not a valid policy
// is at hand.
func LoadForHub(o Options) (*Config, error) {
	return loadKeys(o, "storage", "audit", "ephemeral", "perimeter", "sandbox", "tls", "redact")
}

func loadKeys(o Options, keys ...string) (*Config, error) {
	o.Project, o.noProject = RestrictionsOnly, true
	l, err := newLoader(o)
	if err != nil {
		return nil, err
	}
	for _, file := range l.origins {
		if file.tree != nil && file.tree.kind == object {
			file.tree.children = slices.DeleteFunc(file.tree.children, func(n *node) bool {
				return !slices.Contains(keys, n.key)
			})
		}
	}
	l.decode(l.origins)
	l.settleEphemeral()
	if err := l.err(); err != nil {
		return nil, err
	}
	return &Config{
		Places: l.places, Storage: l.doc.Storage, Audit: l.doc.Audit,
		Perimeter: perimeter.Perimeter(l.doc.Perimeters), Sandbox: l.doc.Sandbox, TLS: l.doc.TLS, Redact: l.doc.Redact,
		loginLimits: l.rankedLimits(l.doc.Experimental.Policies.logins, l.doc.Policies.logins),
	}, nil
}
