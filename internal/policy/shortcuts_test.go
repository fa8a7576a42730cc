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
