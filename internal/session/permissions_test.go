package session_test

import (
	"testing"

	"ambit/internal/session/question"
	"ambit/internal/testkit/fakemodel"
)

const userFile = "../home/.config/ambit/ambit.jsonc"

// asks runs a call in a turn of its own, and reports whether a question came.
func (d *desk) asks(call fakemodel.Step) bool {
	d.t.Helper()
	before := d.asked
	d.Model.Add(call)
	d.do("go")
	return d.asked > before
}

func TestSaveAndRevoke(t *testing.T) {
	const text = "// mine\n{\n\t\"permission\": {\n\t\t\"bash\": {\n\t\t\t\"*\": \"ask\", // always\n" +
		"\t\t\t\"git status -s*\": \"deny\"\n\t\t}\n\t}\n}\n"
	d := newDesk(t, `{}`)
	d.Write(userFile, text)
	d.answer = question.Always
	status := bash("git status")
	if d.open(fresh); !d.asks(status) || d.asks(status) {
		t.Fatal("Always did not hold")
	}
	if d.do("/permissions", "bash git status", "Revoke"); !d.asks(status) {
		t.Fatal("a revoked grant still holds")
	}
	d.do("/permissions", "bash git status", "Save")
	has(t, d.Read(userFile), "// mine\n", "// always\n\t\t\t\"git status *\": \"allow\",\n\t\t\t\"git status -s*\"")
	if d.do("/new"); d.asks(status) || d.open(fresh).asks(status) {
		t.Fatal("the saved rule does not hold")
	}
	d.asks(bash("git status -s"))
	has(t, d.Told()[len(d.Told())-1], "deny")
	d.do("/permissions", "bash git status", "Revoke")
	d.holds(userFile, text)
	if !d.asks(status) {
		t.Fatal("a removed rule still holds")
	}
}

func TestSaveNeverLiftsMoreThanTheGrant(t *testing.T) {
	for name, c := range map[string]struct {
		config  string
		call    fakemodel.Step
		project string
		want    string
	}{
		"specific deny": {
			config: `{"bash": {"*": "ask", "git log --all*": "deny"}}`, call: bash("git log"), want: "git log --all",
		},
		"deny of a flag": {
			config: `{"bash": {"*": "ask", "* --force *": "deny"}}`, call: bash("git log"), want: "--force",
		},
		"catch-all deny": {
			config: `{"bash": {"*": "deny", "git log -1": "ask"}}`, call: bash("git log -1"), want: "deny",
		},
		"relative deny": {config: `{"edit": {"*": "ask", "keys": "deny"}}`, call: write("b.txt", ""), want: "keys"},
		"literal star":  {config: `{"edit": "ask"}`, call: write("a*b/c.txt", ""), want: "no rule can say"},
		"built-in ask": {
			config: `{"read": {"a.txt": "ask"}}`,
			call:   fakemodel.Call("read", `{"filePath": "a.txt"}`),
			want:   "also lift",
		},
		"project's rules": {
			config: `{}`, project: `{"permission": {"bash": "ask"}}`, call: bash("git log"), want: "change nothing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, `{"permission": `+c.config+`}`)
			d.Write("opencode.json", c.project)
			d.answer = question.Always
			d.open(fresh).asks(c.call)
			has(t, d.fail("/permissions", "", "Save"), c.want, "Nothing was saved")
			d.holds("../home/.config/ambit/ambit.json", "")
		})
	}
}
