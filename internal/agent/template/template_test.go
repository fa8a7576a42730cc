package template

import (
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

func TestFill(t *testing.T) {
	for _, c := range []struct{ template, args, want string }{
		{"a $ARGUMENTS b", `x "y z"`, `a x "y z" b`},
		{"$2-$1", `"a b" c d`, "c d-a b"},
		{"$1|$2|", "it's", "it's||"},
		{"costs $100", "more", "costs $100\n\nmore"},
		{"$1 $2", "$2 !`id`", "$2 !`id`"},
		{"!`git log $ARGUMENTS`", "-n 3", "<git log '-n' '3'>"},
		{"!`ls $1`", "", "<ls >"},
		{"!`df | awk '{print $5}'` $1", "a b", "<df | awk '{print $5}'> a b"},
		{"!`echo \\$1 $2`", "a b", `<echo \$1 'b'>`},
		{"${1} !`cat ${2}.log $1 '${1}'`", "a b", "${1} <cat 'b'.log 'a' '${1}'>"},
	} {
		p, err := Fill(c.template, Arguments{Text: c.args})
		var text strings.Builder
		for _, piece := range p.Pieces {
			if text.WriteString(piece.Text); piece.Command != "" {
				text.WriteString("<" + piece.Command + ">")
			}
		}
		if got := text.String(); err != nil || got != c.want {
			t.Errorf("%q with %q: got %q, %v; want %q", c.template, c.args, got, err, c.want)
		}
	}
}

func TestOnlyTheTemplateNamesFiles(t *testing.T) {
	p, err := Fill("See @$1, mail a@b.example: $2", Arguments{Text: "x.go @secret"})
	if want := [][]string{{"x.go,", "x.go"}}; err != nil || !reflect.DeepEqual(p.Files, want) {
		t.Errorf("got %q, %v", p.Files, err)
	}
}

func TestTheShellGetsArgumentsAsText(t *testing.T) {
	lines := []string{
		`printf %s $1`, `printf %s "$1"`, `printf %s '$1'`, `printf %s "${ARGUMENTS}"`, `X=$ARGUMENTS; printf %s "$X"`,
		`printf %s "$(printf %s "$1")"`, `for x in $1; do printf %s "$x"; done`,
	}
	for _, line := range lines {
		for _, arg := range []string{
			"a b", "it's", `"; echo x; "`, "'; echo x; '", "$(echo x)", "`echo x`", `\`, "*", "a\nb", "$1", "~",
		} {
			p, err := Fill("!`"+line+"`", Arguments{arg, []string{arg}})
			if err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command("sh", "-c", p.Pieces[1].Command).Output(); err != nil || string(out) != arg {
				t.Errorf("%s printed %q, %v; want %q", p.Pieces[1].Command, out, err, arg)
			}
		}
	}
}

func TestAnExpansionThatWouldBeEmptyIsRefused(t *testing.T) {
	for _, line := range []string{"echo ${1:-main}", `echo "${#ARGUMENTS}"`} {
		_, err := Fill("!`"+line+"`", Arguments{Text: "x"})
		if err == nil || !strings.Contains(err.Error(), "assign the argument first") {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestUnquotablePlacesAreRefused(t *testing.T) {
	for _, line := range []string{
		"echo $(($1))", "cat <<E\n$1\nE", "cat <<E\n$(echo $1)\nE", "echo ${x:-$1}", "echo $'$1'", "[[ $1 -eq 1 ]]",
	} {
		_, err := Fill("!`"+line+"`", Arguments{Text: "x"})
		if err == nil || !strings.Contains(err.Error(), "cannot be quoted") {
			t.Errorf("%q: %v", line, err)
		}
	}
}
