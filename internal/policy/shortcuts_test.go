package policy

import "testing"

func TestOnlyARuleThatReachesAFolderMakesItsMoveSlow(t *testing.T) {
	site := testSite()
	site.Root = "/var/tmp/work"
	for pattern, want := range map[string]bool{
		"/var/tmp/spare-*":            true,
		"/var/tmp/work/other*/key":    true,
		"/var/tmp/w*/src/key":         false,
		"/var/tmp/wor?/src/key":       false,
		"/var/tmp/*/key":              false,
		"/var/tmp/work/sr*":           false,
		"/var/tmp/work/src/deep/*.go": false,
	} {
		p := New(over(site, layer("read|"+pattern+"|deny")), nil)
		if have := p.IsOrdinaryFolder("/var/tmp/work/src"); have != want {
			t.Errorf("under a deny of %s, the folder is featureless: %v, want %v", pattern, have, want)
		}
	}
}

func TestFoldersAreOrdinaryWhereServersKeepApplications(t *testing.T) {
	for _, root := range []string{"/opt", "/opt/shop", "/usr/local/shop", "/usr/share/shop", "/srv/shop", "/var/www"} {
		site := testSite()
		site.Root = root
		if !New(over(site), nil).IsOrdinaryFolder(root + "/uploads") {
			t.Errorf("a move in %s judges each file", root)
		}
		if New(over(site, layer("read|"+root+"/*/key|deny")), nil).IsOrdinaryFolder(root + "/uploads") {
			t.Errorf("a move in %s passes over a deny", root)
		}
	}
	site := testSite()
	site.Root = site.Home + "/sdk"
	if New(over(site), nil).IsOrdinaryFolder(site.Root + "/go1") {
		t.Error("a move to where go.env may be read is not judged")
	}
}
