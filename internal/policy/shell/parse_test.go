package shell

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

// A commandCase gives the commands of a line, joined by " ¦ ". In these tables,
// aa, bb and cc stand for programs that succeed, no for one that fails, and ´ for a backtick.
type commandCase struct{ line, want string }

func backticks(s string) string { return strings.ReplaceAll(s, "´", "`") }

// literalCases hold no expansion, and each of their commands runs once.
func literalCases() []commandCase {
	return []commandCase{
		{`aa  1   "2 3" ''`, `aa 1 2 3 `},
		{`aa && no || bb; cc | aa 1 & wait`, `aa ¦ no ¦ bb ¦ cc ¦ aa 1 ¦ wait`},
		{`\a\a; a""a; $'\x61a'; $'\141\u0061'; $'aa\0x'; $'\x{61}a'; $"aa"`, `aa ¦ aa ¦ aa ¦ aa ¦ aa ¦ aa ¦ aa`},
		{"a\\\na \"1\\\n2\" '3\\\n4'", "aa 12 3\\\n4"},
		{`aa "\a\$\"\\" \' $'\q\cA\''`, "aa \\a$\"\\ ' \\q\x01'"},
		{`aa 'x && bb' # ; cc`, `aa x && bb`},
		{"aa # 1 \\\nbb", `aa ¦ bb`},
		{"aa # \\\nbb # \\\n# \\\ncc '# \\\n' \\\n1", "aa ¦ bb ¦ cc # \\\n 1"},
		{"aa \\\r\nbb", "aa \r ¦ bb"},
		{"aa 1\r#; bb", "aa 1\r# ¦ bb"},
		{"x=1 # \\\naa >f # \\\nfor i in 1 # \\\ndo bb; done", `x=1 ¦ aa ¦ bb`},
		{"aa <<E; bb <<-F\n\\$x # \\\n1\nE\n\tx\n\tF\ncc <<E\nE", `aa ¦ bb ¦ cc`},
		{`coproc A=1 aa 1 | bb; wait`, `A=1 aa 1 ¦ bb ¦ wait`},
		{`coproc aa >f; wait`, `aa ¦ wait`},
		{`aa ""#; bb`, `aa # ¦ bb`},
		{`{aa,1} x{a,b{c,d}}y {1..3} {03..1..2} {a..c} {,} {""{,}}`, `aa 1 xay xbcy xbdy 1 2 3 03 01 a b c {} {}`},
		{`aa {} {a} "{a,b}" {a\,b} {1..a} {a,b {a}b,c}`, `aa {} {a} {a,b} {a,b} {1..a} {a,b a}b c`},
		{`{,} aa`, `aa`},
		{`A=1 B="2 3" aa`, `A=1 B=2 3 aa`},
		{`A=1; b+=(1 2); export C=1 "D=2" -n; let i++ 'j = 2'`, `A=1 ¦ b+=(1 2) ¦ export C=1 D=2 -n ¦ let i++ j = 2`},
		{`(aa; { bb; }); if aa 1; then bb 1; fi; case x in x) cc;; esac`, `aa ¦ bb ¦ aa 1 ¦ bb 1 ¦ cc`},
		{`f() { aa; }; f; time bb; ! cc; time -- aa 1`, `aa ¦ f ¦ bb ¦ cc ¦ -- aa 1 ¦ aa 1`},
		{`coproc aa 1; wait`, `aa 1 ¦ wait`},
		{`coproc aa; wait`, `aa ¦ wait`},
		{"aa <<'E'\n$(bb)\nE\ncc", `aa ¦ cc`},
		{`[ a ] && aa`, `[ a ] ¦ aa`},
		{`env -u X -- A=1 aa -i`, `env -u X -- A=1 aa -i ¦ A=1 aa -i`},
		{`env -S 'A=1 aa "1 2"' -i`, `env -S A=1 aa "1 2" -i ¦ A=1 aa 1 2 -i`},
		{
			`timeout -sKILL --kill 1 5 nice -5 nohup aa`,
			`timeout -sKILL --kill 1 5 nice -5 nohup aa ¦ nice -5 nohup aa ¦ nohup aa ¦ aa`,
		},
		{
			`command -v aa; command bb; builtin eval 'cc 1' 2`,
			`command -v aa ¦ command bb ¦ bb ¦ builtin eval cc 1 2 ¦ eval cc 1 2 ¦ cc 1 2`,
		},
		{`exec -a x aa`, `exec -a x aa ¦ aa`},
		{`trap 'aa; bb' EXIT; trap - INT`, `trap aa; bb EXIT ¦ aa ¦ bb ¦ trap - INT`},
		{`bash -eo pipefail -c 'aa | bb' x cc`, `bash -eo pipefail -c aa | bb x cc ¦ aa ¦ bb`},
		{`sh -c -- "sh -ec 'aa 1'"`, `sh -c -- sh -ec 'aa 1' ¦ sh -ec aa 1 ¦ aa 1`},
		{"bash <<-'E'\n\taa\n\tE\nsh -s <<< 'bb 1'", `bash ¦ aa ¦ sh -s ¦ bb 1`},
		{"env bash <<E\naa \\\\1\nE", `env bash ¦ bash ¦ aa 1`},
	}
}

// openCases hold something that only running tells.
func openCases() []commandCase {
	return []commandCase{
		{`aa $(bb ´cc´) "x${Y}z" *.txt ~/a $HOME`, `aa … x…z *.txt ~/a … ¦ bb … ¦ cc`},
		{"aa ´bb \\´cc\\´´", `aa … ¦ bb … ¦ cc`},
		{`aa <(bb) > >(cc)`, `aa … ¦ bb ¦ cc`},
		{"aa <<E\n$(bb) ´cc´\nE", `aa ¦ bb ¦ cc`},
		{`aa ${x:-$(bb)} "${y:-'$(cc)'}" ${z[$(aa 1)]}`, `aa … … … ¦ bb ¦ cc ¦ aa 1`},
		{`aa ${x:-<(bb)}`, `aa … ¦ bb`},
		{`(( 1$(aa) )); [[ $(bb) == @($(cc)) ]]`, `aa ¦ bb ¦ cc`},
		{`[[ 'a[$(aa)]' -eq 1 ]]`, `aa`},
		{`x='a[$(aa)]'; bb $((x))`, `x=a[$(aa)] ¦ aa ¦ bb …`},
		{`printf -v 'a[$(aa)]' 1`, `printf -v a[$(aa)] 1 ¦ aa`},
		{`a[1$(aa)]=$(bb)`, `a[…]=… ¦ bb ¦ aa`},
		{`x=aa; $x 1; a? 2; /b*/cc 3`, `x=aa ¦ … 1 ¦ … 2 ¦ …/cc 3`},
		{`for f in $(aa) 1; do bb $f; done; while no; do cc; done`, `aa ¦ bb … ¦ no ¦ cc`},
		{`for LANG in C; do aa; done; : ${TZ:=x}; ((TZ=1, i++))`, `LANG=… ¦ aa ¦ : … ¦ TZ=… ¦ TZ=…`},
		{`case $(aa) in $(bb)) cc;; esac`, `aa ¦ bb ¦ cc`},
		{`x='$(:)'; aa ${x@P}`, `x=$(:) ¦ aa … ¦ …`},
		{"aa <<E\n$x\nE\nbb \"$(cc <<'E'\n(x)\nE\n)\"", `aa ¦ bb … ¦ cc`},
		{"aa <<EF\nE\\\nF\nbb\nEF", `aa ¦ …`},
		{"aa <<$'\\x45'\nE\nbb\n\\x45", `aa ¦ …`},
		{"aa \"$\\\n(bb)\"", `aa $(bb) ¦ …`},
		{`aa ´bb '´; cc; ´'´`, "aa … ¦ … ¦ bb `; cc; `"},
		{`a=(1)#; cc`, `a=(1) ¦ …`},
		{`[[ a =~ (<(bb)) ]]`, `bb`},
		{`mapfile -C aa -c1 <<<x; jobs -x bb`, `mapfile -C aa -c1 ¦ aa … ¦ jobs -x bb ¦ bb`},
		{`aa {1..5000}`, `aa …`},
		{`echo 1 | xargs -n1 aa`, `echo 1 ¦ xargs -n1 aa ¦ aa …`},
		{`echo 1 | xargs -I% aa %.b c`, `echo 1 ¦ xargs -I% aa %.b c ¦ aa ….b c`},
		{`echo aa | xargs env`, `echo aa ¦ xargs env ¦ env … ¦ …`},
		{
			`find . -name -exec -o -exec aa {} + -exec bb + x{} \;`,
			`find . -name -exec -o -exec aa {} + -exec bb + x{} ; ¦ aa … ¦ bb + x…`,
		},
		{`echo aa | sh`, `echo aa ¦ sh ¦ …`},
		{`bash <(echo aa); . <(echo bb)`, `bash … ¦ … ¦ echo aa ¦ . … ¦ … ¦ echo bb`},
		{`bash -c "aa $X; bb"`, `bash -c aa …; bb ¦ … ¦ aa … ¦ bb`},
		{"bash -c 'aa\n('", "bash -c aa\n( ¦ … ¦ aa"},
		{`sh -c 'aa &>f bb; wait'`, `sh -c aa &>f bb; wait ¦ … ¦ aa bb ¦ wait`},
		{`T=5; timeout $T aa; timeout --odd 5 bb`, `T=5 ¦ timeout … aa ¦ … ¦ aa ¦ timeout --odd 5 bb ¦ … ¦ bb`},
		{`alias x='aa -l'`, `alias x=aa -l ¦ aa -l …`},
		{`bash --version; bash x.sh aa`, `bash --version ¦ bash x.sh aa`},
	}
}

func describe(commands []Command) string {
	var texts []string
	for _, c := range commands {
		text := Display(c.Text())
		if c.Elevated {
			text = "#" + text
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, " ¦ ")
}

func TestCommands(t *testing.T) {
	for _, c := range slices.Concat(literalCases(), openCases()) {
		line, err := Parse(backticks(c.line), "/w", "/h")
		if got := describe(line.Commands); got != c.want || err != nil {
			t.Errorf("%q:\n got %q, %v\nwant %q", c.line, got, err, c.want)
		}
	}
}

// These wrappers are not run: they need rights, a terminal or a package.
func TestWrappedCommands(t *testing.T) {
	for _, c := range []commandCase{
		{`/usr/bin/sudo -nu root A=1 -H aa`, `#A=1 aa`},
		{`sudo -i aa '$X'`, `#aa …`},
		{`sudo -s <<< aa`, `#aa`},
		{`sudo -i`, `#…`},
		{`sudo -l aa`, ``},
		{`sudo -u "$U" env aa $(bb)`, `#env aa … ¦ #aa … ¦ bb`},
		{`doas -u x aa`, `#aa`},
		{`su - x -c 'aa; bb'`, `#aa ¦ #bb`},
		{`su x -- -c aa`, `#aa`},
		{`su -s /bin/sh -c aa x`, `#/bin/sh -c aa ¦ #aa`},
		{`runuser -u x -- aa -l`, `#aa -l`},
		{`pkexec --user x aa`, `#aa`},
		{`watch -n 1 'aa | bb'`, `aa ¦ bb`},
		{`watch -x aa 'x; y'`, `aa x; y`},
		{`flock -w 1 f -c 'aa 1'`, `aa 1`},
		{`flock 9`, ``},
		{`chroot /mnt aa`, `aa`},
		{`nsenter -t 1 -m -u aa`, `aa`},
		{`unshare -rn --mount-proc aa`, `aa`},
		{`taskset -c 0 aa`, `aa`},
		{`taskset -p 1 2`, ``},
		{`chrt -f 10 aa`, `aa`},
		{`ionice -c3 aa`, `aa`},
		{`strace -fo '|bb' -e open aa`, `bb ¦ aa`},
		{`ltrace -o f aa`, `aa`},
		{`busybox sh -c aa`, `sh -c aa ¦ aa`},
		{`systemd-run --unit x -p A=1 aa`, `aa`},
		{`/usr/bin/time -f %e aa`, `aa`},
		{`parallel -j2 aa {}.x ::: 1 2`, `aa ….x`},
		{`parallel ::: aa`, `… ¦ aa`},
		{`find $X`, `…`},
		{`find $HOME "$X" -name "$Y"`, ``},
		{`find . "$X" aa \;`, `…`},
		{`zsh -lc aa`, `aa`},
	} {
		line, err := Parse(c.line, "/w", "/h")
		if got := describe(line.Commands[1:]); got != c.want || err != nil {
			t.Errorf("%q:\n got %q, %v\nwant %q", c.line, got, err, c.want)
		}
	}
}

// redirectCases give each redirection as its mode, target and folders.
func redirectCases() []commandCase {
	return []commandCase{
		{`aa >a 2>>b &>c >|d <>e <a {fd}>f >&g`, `>a /w ¦ >b /w ¦ >c /w ¦ >d /w ¦ <>e /w ¦ <a /w ¦ >f /w ¦ >g /w`},
		{`aa 2>&1 >&- <&0 3>&2- <<<x < <(bb)`, ``},
		{`> a`, `>a /w`},
		{`let 1>a`, `>a /w`},
		{`aa >~/a >"$HOME/b" >'~' >$X.c >*.d`, `>/h/a /w ¦ >/h/b /w ¦ >~ /w ¦ >….c /w ¦ >… /w`},
		{`f() { aa >~/a; }; export HO""ME=sub; f`, `>…/a /w …`},
		{`cd sub && aa >a`, `>a /w/sub`},
		{`cd sub; aa >a`, `>a /w/sub /w`},
		{`cd sub >a || aa >b`, `>a /w ¦ >b /w`},
		{`cd sub || exit 1; aa >a`, `>a /w/sub`},
		{`! cd sub || aa >a`, `>a /w/sub`},
		{`(cd sub); cd sub | aa; cd sub & aa $(cd sub) >a`, `>a /w`},
		{`{ cd sub; } >a`, `>a /w`},
		{`if cd sub; then aa >a; else aa >b; fi`, `>a /w/sub ¦ >b /w`},
		{`cd link/.. && aa >a`, `>a /w /w/link/..`},
		{`cd && aa >a`, `>a /h`},
		{`cd sub && cd - && aa >a`, `>a …`},
		{`X=sub; cd $X && aa >a`, `>a …`},
		{`CDPATH=sub; cd sub && aa >a`, `>a /w/sub …`},
		{`pushd sub && aa >a && popd && aa >b`, `>a /w/sub ¦ >b /w`},
		{`command cd sub && eval cd sub && aa >a`, `>a /w/sub/sub`},
		{`for i in 1 2; do aa >a; cd ~; done`, `>a /w /h`},
		{`for i in 1 2 3; do aa >a; cd sub; done`, `>a /w /w/sub /w/sub/sub …`},
		{`for i in 1 2; do (cd sub); aa >a; done`, `>a /w`},
		{`f() { aa >a; }; cd sub && f`, `>a /w /w/sub`},
		{`f() { cd sub; }; f; aa >a`, `>a /w …`},
		{`cd() { :; }; cd sub && aa >a`, `>a /w/sub /w`},
		{`trap 'aa >a' EXIT; cd sub`, `>a /w /w/sub`},
		{`env -C sub sh -c 'aa >a'; sh -c 'cd sub'; aa >b`, `>a /w/sub ¦ >b /w`},
	}
}

func TestRedirects(t *testing.T) {
	for _, c := range append(redirectCases(),
		commandCase{`sudo sh -c 'aa >~/a' >b`, `#>…/a /w ¦ >b /w`},
		commandCase{`chroot /mnt sh -c '>/a'`, `>/a … ¦ >… …`},
		commandCase{`exec 3<>/dev/tcp/host/80`, `<>/dev/tcp/host/80 /w`},
	) {
		line, err := Parse(c.line, "/w", "/h")
		var got []string
		for _, r := range line.Redirects {
			mark := func(set bool, s string) string { return map[bool]string{true: s}[set] }
			got = append(got, mark(r.Elevated, "#")+mark(r.Read, "<")+mark(r.Write, ">")+r.Target+" "+
				strings.Join(r.Dirs, " "))
		}
		if got := Display(strings.Join(got, " ¦ ")); got != c.want || err != nil {
			t.Errorf("%q:\n got %q, %v\nwant %q", c.line, got, err, c.want)
		}
	}
}

func TestSource(t *testing.T) {
	line, _ := Parse("A=1 'aa'  x >f; > g\nbb <<E &\nbody\nE", "/w", "/h")
	var got []string
	for _, c := range line.Commands {
		got = append(got, c.Source)
	}
	if want := []string{"A=1 'aa'  x >f", "> g", "bb <<E"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatementsBeforeAnErrorAreListed(t *testing.T) {
	for _, rest := range []string{"if", "'open", ")", "cc $(", "cc \xff"} {
		line, err := Parse("aa\nbb\n"+rest, "/w", "/h")
		if got := describe(line.Commands); err == nil || got != "aa ¦ bb" {
			t.Errorf("before %q: got %q, %v", rest, got, err)
		}
	}
}

func fill(unit string) string { return strings.Repeat(unit, (MaxSize-16)/len(unit)) }

func TestLimits(t *testing.T) {
	nest := func(open, end string, n int) string { return strings.Repeat(open, n) + "aa" + strings.Repeat(end, n) }
	for _, line := range []string{
		strings.Repeat("a", MaxSize+1), fill("( "), fill("$("), fill(`"${x:-`), "((" + fill("("), "[[ " + fill("! "),
		fill("env "), fill("eval "), "env " + fill("-S "), fill("a{1..999} "), nest("{ ", ";}", MaxNesting),
		nest("while cd /a && cd b; do cd /c && ", "; done", 40),
	} {
		if _, err := Parse(line, "/w", "/h"); !errors.As(err, new(*LimitError)) {
			t.Errorf("%.30q: got %v, want a LimitError", line, err)
		}
	}
	for _, line := range append(longLines(), nest("$(", ")", MaxNesting-1)+" "+strings.Repeat("x", 4000)) {
		if _, err := Parse(line, "/w", "/h"); err != nil {
			t.Errorf("%.30q: %v", line, err)
		}
	}
}

func longLines() []string {
	return []string{
		fill("a;"), fill("a&&") + "a", fill("a|") + "a", fill("cd /a;"), fill("a "), "a " + fill("{"), "a " + fill("["),
		"a " + fill("{a,b}"), "a " + fill(">f "), "a " + fill(`"$x"`), "((" + fill("1+") + "1))", fill("f(){ a;};"),
		"if a;then a;" + fill("elif a;then a;") + "fi", "a <<E\n" + fill("$x\n") + "E", "find " + fill(`-exec a \; `),
	}
}

// BenchmarkLongLines shows that no shape of line is far dearer by the byte than the others.
func BenchmarkLongLines(b *testing.B) {
	for _, line := range longLines() {
		b.Run(line[:10], func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				_, _ = Parse(line, "/w", "/h")
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range slices.Concat(literalCases(), openCases(), redirectCases()) {
		f.Add(backticks(c.line))
	}
	f.Fuzz(func(t *testing.T, text string) {
		line, _ := Parse(text, "/w", "/h")
		for _, c := range line.Commands {
			if prefix, _ := c.Prefix(); !strings.HasPrefix(c.Text(), prefix) || !known(prefix) {
				t.Errorf("%q has the prefix %q", c.Text(), prefix)
			}
			if len(c.Dirs) == 0 || slices.Contains(c.Variants(), c.Text()) {
				t.Errorf("%q has the folders %q and the variants %q", c.Text(), c.Dirs, c.Variants())
			}
		}
		if argv := strings.Fields(text); len(argv) > 0 && !slices.Equal(Unwrap(argv)[0].Words, argv) {
			t.Errorf("Unwrap(%q) does not begin with the command itself", argv)
		}
	})
}
