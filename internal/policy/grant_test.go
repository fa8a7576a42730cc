package policy

import (
	"testing"

	"ambit/internal/policy/effect"
)

// Sessions of earlier releases do not say whether a folder was opened for reading or for changes.
func TestAGrantOutsideIsForReadingUnlessItSaysOtherwise(t *testing.T) {
	p := New(over(testSite(), layer("edit|*|allow")), nil)
	change := file(effect.Edit, "/srv/app/a", NoCommand)
	stored := p.WithGrants([]Grant{{Permission: string(effect.External), Prefix: "/srv/app/", Open: true}})
	if got := outcome(stored.Decide(change)); got != "ask" {
		t.Errorf("a change under a stored grant: %s", got)
	}
	if got := outcome(stored.Decide(file(effect.Read, "/srv/app/a", NoCommand))); got != "allow" {
		t.Errorf("a read under a stored grant: %s", got)
	}
	grant, _ := p.GrantFor(p.Decide(change).With(Ask)[0])
	if got := outcome(p.WithGrants([]Grant{grant}).Decide(change)); got != "allow" {
		t.Errorf("a change after Always on one: %s", got)
	}
}
