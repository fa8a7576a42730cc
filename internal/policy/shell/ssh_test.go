package shell

import (
	"slices"
	"testing"
)

func TestSSHThatRunsSomethingIsToldFromOneThatDoesNot(t *testing.T) {
	for text, want := range map[string]bool{
		`ssh web "rm -r /srv"`: true, `/usr/bin/ssh -p 22 -oUser=Nancy web ls -N`: true, `ssh web <script`: true,
		`for h in a b; do timeout 5 ssh $h uptime; done`: true, `sudo ssh -l N web id`: true,
		`ssh -V`: false, `ssh -G web`: false, `ssh -fNL 80:db:80 web`: false, `ssh web -O exit`: false,
		`echo ssh web ls`: false, `ssh-keygen -l`: false,
	} {
		line, err := Parse(text, "/", "/home/ann")
		got := slices.ContainsFunc(line.Commands, func(c Command) bool { return RunsRemotely(c.Words) })
		if err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}
