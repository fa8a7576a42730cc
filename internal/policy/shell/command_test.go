package shell

import (
	"strings"
	"testing"
)

func checkFirst(t *testing.T, cases []commandCase, show func(Command) string) {
	t.Helper()
	for _, c := range cases {
		line, err := Parse(c.line, "/w", "/h")
		if err != nil {
			t.Fatal(err)
		}
		if got := Display(show(line.Commands[0])); got != c.want {
			t.Errorf("%q:\n got %q\nwant %q", c.line, got, c.want)
		}
	}
}

func TestVariants(t *testing.T) {
	checkFirst(t, []commandCase{
		{`rm a`, ``},
		{`A=1`, ``},
		{`A=1 /bin/rm a`, `/bin/rm a ¦ rm a ¦ A=1 rm a`},
		{`git -C . --no-pager -c a=b clean -f`, `git clean -f`},
		{`/bin/git --git-dir=x push`, `/bin/git push ¦ git --git-dir=x push ¦ git push`},
		{`tool -x a b`, `tool a b ¦ tool b`},
		{`docker -H h compose -f x down`, `docker compose -f x down ¦ docker compose down`},
		{`$SUDO rm a`, `rm a`},
		{`git $OPTIONS push`, `git push`},
	}, func(c Command) string { return strings.Join(c.Variants(), " ¦ ") })
}

func TestPrefix(t *testing.T) {
	checkFirst(t, []commandCase{
		{`ls -l $X`, `ls *`},
		{`git status -s`, `git status *`},
		{`git`, `git`},
		{`git -C x status`, `git -C x status`},
		{`git $X`, ``},
		{`npm run build -- x`, `npm run build *`},
		{`docker compose up -d`, `docker compose up *`},
		{`docker exec c ls`, `docker exec c ls`},
		{`A=1 ls -l`, `A=1 ls *`},
		{`A=1`, `A=1`},
		{`bash -c ls`, `bash -c ls`},
		{`python3.12 -c 1`, `python3.12 -c 1`},
		{`python3 x.py 1`, `python3 x.py *`},
		{`python3 -m pytest -q`, `python3 -m pytest *`},
		{`python3 -m pip list -v`, `python3 -m pip list *`},
		{`python3 manage.py check`, `python3 manage.py check *`},
		{`sh ctl.sh -v stop`, `sh ctl.sh -v stop`},
		{`wp db check a.sql`, `wp db check *`},
		{`gcloud compute instances list -q`, `gcloud compute instances list *`},
		{`etcdctl member list`, `etcdctl member list *`},
		{`uv run python -c 1`, `uv run python -c 1`},
		{`sudo ls /`, `sudo ls /`},
		{`env ls $X`, ``},
		{`find . -delete`, `find . -delete`},
	}, func(c Command) string {
		prefix, open := c.Prefix()
		if open {
			prefix += " *"
		}
		return prefix
	})
}

func TestPathArgs(t *testing.T) {
	checkFirst(t, []commandCase{
		{`cat -n ~/a b $X - --file=~/c -- -d`, `/h/a b /h/c -d`},
		{`dd if=a`, `if=a a`},
		{`A=1`, ``},
	}, func(c Command) string { return strings.Join(c.PathArgs("/h"), " ") })
}

func TestUnwrap(t *testing.T) {
	got := describe(Unwrap([]string{"sudo", "sh", "-c", "aa '$X' *", "$Y"}))
	if want := `sudo sh -c aa '$X' * $Y ¦ #sh -c aa '$X' * $Y ¦ #aa $X *`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	deep := Unwrap(strings.Fields(strings.Repeat("env ", 2*MaxNesting) + "aa"))
	if last := deep[len(deep)-1]; last.Text() != Unknown {
		t.Errorf("past the limit, the last command is %q", last.Text())
	}
}

func BenchmarkVariants(b *testing.B) {
	c := Command{Words: strings.Fields("/usr/bin/git -C . commit -m message")}
	for b.Loop() {
		c.Variants()
	}
}
