package shell

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func TestReroute(t *testing.T) {
	for line, want := range map[string]string{
		`/usr/bin/sudo ls /usr/bin/sudo`:              `/door/sudo ls /usr/bin/sudo`,
		`a | timeout 5 "/bin/su" -c id`:               `a | timeout 5 "/door/su" -c id`,
		`x=$(sh -c '/usr/bin/doas id')`:               `x=$(sh -c '/door/doas id')`,
		"sh <<E\n/usr/bin/sudo id\nE":                 "sh <<E\n/door/sudo id\nE",
		`/usr/bin/sudo /bin/su -c '/usr/bin/sudo id'`: `/door/sudo /bin/su -c '/usr/bin/sudo id'`,
		"cat >f <<E\n/usr/bin/sudo id\nE":             "",
		`ssh host /usr/bin/sudo id`:                   "",
		`./usr/bin/sudo; $d/bin/su; /usr/bin/sum`:     "",
		`/usr/bin/sudo-rs id; /bin/su.old`:            "",
	} {
		if want == "" {
			want = line
		}
		got := Reroute([]string{"bash", "-c", line}, func(name string) string { return "/door/" + path.Base(name) })
		if got[2] != want {
			t.Errorf("%s\nbecame %s", line, got[2])
		}
	}
}

func TestYields(t *testing.T) {
	for _, c := range []struct {
		typed, argv string
		want        bool
	}{
		{`/usr/bin/sudo id`, "sudo,id", true},
		{`sudo cp * ~/d`, "sudo,cp,a,b.log,/home/d", true},
		{`sudo cp * d`, "sudo,cp,a,d", true},
		{`sudo ls x/*`, "sudo,ls,x/*", true},
		{`sudo ls x/*`, "doas,ls,x/a", false},
		{`sudo ls x/*`, "sudo,ls", false},
		{`sudo ls x/*`, "sudo,ls,x/a,/etc/shadow", false},
		{`sudo ls x/*`, "sudo,ls,x/a/b", false},
		{`sudo ls x/*`, "sudo,ls,x/.a", false},
		{`sudo ls x/.*`, "sudo,ls,x/..", false},
		{`sudo ls x/*`, "sudo,ls,x/", false},
		{`sudo ls x/*/y`, "sudo,ls,x//y", false},
		{`sudo ls 'x/*'`, "sudo,ls,x/a", false},
		{`sudo tar cf t *`, "sudo,tar,cf,t,--checkpoint", false},
		{`sudo sh -c ls*`, "sudo,sh,-c,ls;reboot", false},
		{`cd /tmp && sudo rm *`, "sudo,rm,a", false},
		{`cd /tmp && sudo rm /tmp/*`, "sudo,rm,/tmp/a", true},
		{`sudo ls $d`, "sudo,ls,a", false},
	} {
		line, err := Parse(c.typed, "/work", "/home")
		if err != nil {
			t.Fatal(err)
		}
		typed := line.Commands[slices.IndexFunc(line.Commands, func(c Command) bool { return c.Words[0] != "cd" })]
		got := typed.CanExpandTo(Command{Words: strings.Split(c.argv, ","), Dirs: []string{"/work"}})
		if got != c.want {
			t.Errorf("%s yields %s: %v", c.typed, c.argv, got)
		}
	}
}
