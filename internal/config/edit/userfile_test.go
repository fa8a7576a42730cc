package edit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ambit/internal/config"
	"ambit/internal/config/edit"
)

func TestAllowKeepsTheRestOfTheFile(t *testing.T) {
	const rule = `"ls *": "allow"`
	for _, c := range []struct {
		before, after string
		reversible    bool
	}{
		{"", "{\n  \"permission\": {\"bash\": {RULE}}\n}\n", false},
		{"// only this", "// only this\n{\n  \"permission\": {\"bash\": {RULE}}\n}\n", false},
		{`{"permission": "ask"}`, `{"permission": {"*": "ask", "bash": {RULE}}}`, false},
		{`{"permission": {"bash": "ask"}} // end`, `{"permission": {"bash": {"*": "ask", RULE}}} // end`, false},
		{`{"permission": {"bash": {}}}`, `{"permission": {"bash": {RULE}}}`, true},
		{
			`{"permission": {"bash": {"a": "ask" /* x */ }}}`, `{"permission": {"bash": {"a": "ask", RULE /* x */ }}}`,
			true,
		},
		{
			"{\"permission\": {\"bash\": {\n  \"a\": \"ask\", /* x\n y */ // z\n}}}",
			"{\"permission\": {\"bash\": {\n  \"a\": \"ask\", /* x\n y */ // z\n  RULE,\n}}}",
			true,
		},
		{
			"\ufeff{\"permission\": {\"bash\": {\r\n\t\"a\": \"ask\" // x\r\n}}}\r\n",
			"\ufeff{\"permission\": {\"bash\": {\r\n\t\"a\": \"ask\", // x\r\n\tRULE\r\n}}}\r\n",
			true,
		},
		{
			`{"tool_output": {"max_lines": {env:N}}, "permission": {"bash": {}}}`,
			`{"tool_output": {"max_lines": {env:N}}, "permission": {"bash": {RULE}}}`,
			true,
		},
		{
			"{\"permissions\": [\n]}",
			"{\"permissions\": [\n  {\"action\": \"bash\", \"resource\": \"ls *\", \"effect\": \"allow\"}\n]}",
			true,
		},
	} {
		home, err := filepath.EvalSymlinks(t.TempDir())
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatalf("%q: %v", c.before, err)
			}
		}
		must(err)
		// The file is a link, as dotfile managers leave it.
		path := home + "/dotfile"
		must(os.MkdirAll(home+"/.config/ambit", 0o700))
		must(os.WriteFile(path, []byte(c.before), 0o600))
		must(os.Symlink(path, home+"/.config/ambit/ambit.json"))
		env := map[string]string{"HOME": home, "N": "5"}
		o := config.Options{Dir: home, Getenv: func(name string) string { return env[name] }}
		saves := func(draft *edit.Draft, want string) {
			t.Helper()
			must(draft.Save())
			if got, _ := os.ReadFile(path); string(got) != want {
				t.Errorf("got  %q\nwant %q", got, want)
			}
		}
		draft, err := edit.AddAllow(o, "bash", "ls *", false)
		must(err)
		saves(draft, strings.ReplaceAll(c.after, "RULE", rule))
		if draft.Config.UserLayer() < 0 {
			t.Errorf("%q: the draft was not loaded", c.before)
		}
		if c.reversible {
			draft, err = edit.RemoveAllow(o, "bash", "ls *")
			must(err)
			saves(draft, c.before)
		}
	}
}
