package audit

import (
	"slices"
	"testing"
)

func TestFamilyDecodesOnlyItsOwn(t *testing.T) {
	dir := t.TempDir()
	log, err := Open(dir, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	err = log.Append(Entry{Session: "a", Start: &Start{}},
		Entry{Session: "b", Proposal: &Proposal{Input: `{"session":"a","parent":"a"}`}},
		Entry{Session: "child", Start: &Start{Parent: "a"}},
		Entry{Session: "grandchild", Start: &Start{Parent: "child"}},
		Entry{Session: "stranger", Start: &Start{Parent: "b"}}, Entry{Session: "grandchild", Result: &Result{}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for r, err := range Family(dir, nil, "a") {
		if got = append(got, r.Session); err != nil || r.Seq != int64(len(got)) {
			t.Fatalf("record %d: %v", r.Seq, err)
		}
	}
	if want := []string{"a", "", "child", "grandchild", "", "grandchild"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
