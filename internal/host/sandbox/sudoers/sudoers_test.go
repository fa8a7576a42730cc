package sudoers

import (
	"strings"
	"testing"
)

// listing spells entries as sudo 1.9 does. Each is "users|other lines|commands", with ";" between lines.
func listing(defaults, bound string, entries ...string) Listing {
	text := []string{"Matching Defaults entries for u on h:\n    " + defaults + "\n\n" +
		"Runas and Command-specific defaults for u:\n    " + bound +
		"\n\nUser u may run the following commands on h:\n"}
	for _, e := range entries {
		parts := strings.Split(e, "|")
		text = append(text, "\nSudoers entry:\n    RunAsUsers: "+parts[0]+"\n    "+
			strings.ReplaceAll(parts[1], ";", "\n    ")+"\n    Commands:\n\t"+
			strings.ReplaceAll(parts[2], ";", "\n\t")+"\n")
	}
	return Parse(strings.Join(text, ""))
}

func TestOnlyAPlainGrantOfEveryCommandCounts(t *testing.T) {
	const all = "ALL||ALL"
	cat := Use{Programs: []string{"cat", "/bin/ambit"}}
	asPat := Use{User: "pat", Programs: cat.Programs}
	for name, c := range map[string]struct {
		listing Listing
		use     Use
		want    bool
	}{
		"all":                      {listing("", "", all), cat, true},
		"nothing":                  {Parse("User u is not allowed to run sudo on h.\n"), cat, false},
		"another language":         {Parse("Sudoers-Eintrag:\n    RunAsUsers: ALL\n\tALL\n"), cat, false},
		"some commands":            {listing("", "", "root||/bin/cat;/bin/ambit"), cat, false},
		"it is negated":            {listing("", "", all+";!/usr/bin/cat /etc/shadow"), cat, false},
		"the stand-in is negated":  {listing("", "", all+";!/bin/ambit"), cat, false},
		"another is negated":       {listing("", "", all+";!/usr/bin/passwd"), cat, true},
		"and it may be any":        {listing("", "", all+";!/bin/sh"), Use{Programs: []string{"*"}}, false},
		"a folder is negated":      {listing("", "", all+";!/usr/bin/"), cat, false},
		"a wildcard is negated":    {listing("", "", all+";!/usr/bin/c*"), cat, false},
		"negated with a digest":    {listing("", "", all+";sha256:0a !/usr/bin/cat"), cat, false},
		"sudoedit is negated":      {listing("", "", all+";!sudoedit /a"), Use{Programs: []string{"sudoedit"}}, false},
		"which is no other":        {listing("", "", all+";!sudoedit /a"), cat, true},
		"a later ALL":              {listing("", "", "ALL||!/bin/cat", all), cat, true},
		"its own tag":              {listing("", "", all, "root|Options: noexec|/bin/cat"), cat, false},
		"its own password rule":    {listing("", "", all, "root|Options: !authenticate|/bin/cat"), cat, false},
		"a tag for another target": {listing("", "", all, "root|Options: noexec|/bin/cat"), asPat, true},
		"noexec for all":           {listing("noexec", "", all), cat, false},
		"and lifted":               {listing("noexec", "", "ALL|Options: !noexec|ALL"), cat, true},
		"a chroot":                 {listing("", "", "ALL|Chroot: /srv|ALL"), cat, false},
		"its own defaults":         {listing("", "Defaults!/bin/vi, /bin/cat log_output", all), cat, false},
		"another's defaults":       {listing("", "Defaults>pat !set_home Defaults!/bin/vi noexec", all), cat, true},
		"a target's defaults":      {listing("", "Defaults>root noexec", all), cat, false},
		"only as another":          {listing("", "", "pat||ALL"), cat, false},
		"as that other":            {listing("", "", "pat||ALL"), asPat, true},
		"all but root":             {listing("", "", "ALL, !root||ALL"), cat, false},
		"no group":                 {listing("", "", all), Use{Group: "adm"}, false},
		"any group":                {listing("", "", "ALL|RunAsGroups: ALL|ALL"), Use{Group: "adm"}, true},
		"no variables":             {listing("", "", "ALL|Options: !setenv|ALL"), Use{SetsVariables: true}, false},
	} {
		if got := c.listing.Grant(c.use).Any; got != c.want {
			t.Errorf("%s: any command is %v", name, got)
		}
	}
}

func TestAGrantHasItsSettings(t *testing.T) {
	got := listing(`env_reset, secure_path=/usr/bin\:/bin`, "", "ALL|Options: !authenticate|ALL").Grant(Use{})
	if want := (Grant{Any: true, NoPassword: true, Path: "/usr/bin:/bin"}); got != want {
		t.Errorf("%+v", got)
	}
	if listing("!authenticate", "", "ALL|Options: authenticate|ALL").Grant(Use{}).NoPassword {
		t.Error("the entry's tag did not override the default")
	}
}
