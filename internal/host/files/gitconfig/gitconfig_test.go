package gitconfig

import "testing"

func TestInert(t *testing.T) {
	const before = "[core]\n\tbare = false\n\tpager = less\n"
	for added, want := range map[string]bool{
		"[remote \"origin\"]\n\turl = git@example.com:a/b\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n": true,
		"[user]\n\temail = a@example.com\n":      true,
		"\thooksPath = /tmp\n":                   false,
		"[alias]\n\tname = !sh\n":                false,
		"[user]\n[alias] x = y\n\tname = !sh\n":  false,
		"[remote \"o\"]\n\turl = ext::sh -c x\n": false,
		"[user]\n\tname = a\\\n[core]\n":         false,
		"[include]\n\tpath = other\n":            false,
	} {
		if got := Inert([]byte(before), []byte(before+added)); got != want {
			t.Errorf("adding %q: %v", added, got)
		}
	}
}
