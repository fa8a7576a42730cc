package docs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"mvdan.cc/sh/v3/syntax"

	"ambit/internal/hub/hubcli"
	"ambit/internal/testkit"
	"ambit/internal/testkit/fakemodel"
	"ambit/internal/ui/cli"
)

// A docPage is the parts of a Markdown file that can be checked.
type docPage struct {
	path                  string
	blocks                []docBlock
	spans, links, anchors []string
}

type docBlock struct{ info, text string }

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func docPages(t *testing.T) (pages []docPage) {
	t.Helper()
	top, _ := filepath.Glob("../../*.md")
	manual, _ := filepath.Glob("../../docs/*.md")
	if len(top) == 0 || len(manual) == 0 {
		t.Fatal("found no docs")
	}
	for _, path := range slices.Concat(top, manual) {
		pages = append(pages, parseDocPage(path, []byte(readText(t, path))))
	}
	return pages
}

func parseDocPage(path string, source []byte) docPage {
	page := docPage{path: path}
	notInAnchor := regexp.MustCompile(`[^\pL\pN_ -]`)
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			block := docBlock{text: string(n.Lines().Value(source))}
			if n.Info != nil {
				block.info = string(n.Info.Value(source))
			}
			page.blocks = append(page.blocks, block)
		case *ast.CodeSpan:
			var span []byte
			for part := n.FirstChild(); part != nil; part = part.NextSibling() {
				span = append(span, part.(*ast.Text).Value(source)...)
			}
			page.spans = append(page.spans, strings.Join(strings.Fields(string(span)), " "))
		case *ast.Link:
			page.links = append(page.links, string(n.Destination))
		case *ast.Image:
			page.links = append(page.links, string(n.Destination))
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(string(n.Lines().Value(source))), "")
			page.anchors = append(page.anchors, strings.ReplaceAll(title, " ", "-"))
		}
		return ast.WalkContinue, nil
	})
	return page
}

// A docStatement is one statement of a shell example, with the words of each simple command in it.
type docStatement struct {
	text  string
	calls [][]string
}

func (p docPage) statements(t *testing.T) (statements []docStatement) {
	t.Helper()
	source := func(node syntax.Node) string {
		var b strings.Builder
		_ = syntax.NewPrinter().Print(&b, node)
		return b.String()
	}
	for _, block := range p.blocks {
		script := block.text
		if prompted := regexp.MustCompile(`^\$ (.*)`).FindStringSubmatch(script); prompted != nil {
			script = prompted[1]
		} else if block.info != "sh" {
			continue
		}
		file, err := syntax.NewParser().Parse(strings.NewReader(script), p.path)
		if err != nil {
			t.Fatal(err)
		}
		for _, stmt := range file.Stmts {
			s := docStatement{text: source(stmt)}
			for node := range syntax.Preorder(stmt) {
				if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
					var words []string
					for _, word := range call.Args {
						words = append(words, source(word))
					}
					s.calls = append(s.calls, words)
				}
			}
			statements = append(statements, s)
		}
	}
	return statements
}

// commandLines returns the words of every use of either program, in examples and in running text.
func (p docPage) commandLines(t *testing.T) (lines [][]string) {
	t.Helper()
	for _, s := range p.statements(t) {
		for _, words := range s.calls {
			if words[0] == "sudo" && len(words) > 3 && words[1] == "-Hu" {
				words = words[3:]
			}
			lines = append(lines, words)
		}
	}
	for _, span := range p.spans {
		lines = append(lines, strings.Fields(span))
	}
	return slices.DeleteFunc(lines, func(words []string) bool {
		return len(words) == 0 || commandTree(words[0]) == nil
	})
}

func commandTree(program string) *cobra.Command {
	switch program {
	case "ambit":
		root := cli.Tree()
		root.InitDefaultCompletionCmd()
		return root
	case "ambit-hub":
		return hubcli.Tree()
	}
	return nil
}

// findCommand resolves a command line or a synopsis, and checks the names of its flags.
func findCommand(words []string) (*cobra.Command, error) {
	cmd, rest := commandTree(words[0]), words[1:]
	for len(rest) > 0 && cmd.HasSubCommands() && regexp.MustCompile(`^[a-z]+$`).MatchString(rest[0]) {
		i := slices.IndexFunc(cmd.Commands(), func(sub *cobra.Command) bool {
			return sub.Name() == rest[0] || sub.HasAlias(rest[0])
		})
		if i < 0 {
			return cmd, fmt.Errorf("%s has no command %s", cmd.CommandPath(), rest[0])
		}
		cmd, rest = cmd.Commands()[i], rest[1:]
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	for _, word := range rest {
		flag, _, _ := strings.Cut(strings.Trim(word, "[]"), "=")
		name, long := strings.CutPrefix(flag, "--")
		if flag == "--" {
			break
		}
		if long && cmd.Flag(name) == nil || len(flag) == 2 && flag[0] == '-' &&
			cmd.Flags().ShorthandLookup(flag[1:]) == nil {
			return cmd, fmt.Errorf("%s has no flag %s", cmd.CommandPath(), flag)
		}
	}
	return cmd, nil
}

func TestDocsLinksResolve(t *testing.T) {
	pages := docPages(t)
	linked := map[string]bool{}
	for _, page := range pages {
		for _, link := range page.links {
			if strings.Contains(link, "://") {
				continue
			}
			name, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page.path), cmp.Or(name, filepath.Base(page.path)))
			linked[target] = linked[target] || page.path == "../../README.md"
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page.path, err)
			} else if anchor != "" &&
				!slices.ContainsFunc(pages, func(p docPage) bool {
					return p.path == target && slices.Contains(p.anchors, anchor)
				}) {
				t.Errorf("%s: %s names no heading", page.path, link)
			}
		}
	}
	for _, page := range pages {
		if strings.Contains(page.path, "/docs/") && !linked[page.path] {
			t.Errorf("the README does not lead to %s", page.path)
		}
	}
}

func TestDocsNameEveryCommandAndNoOther(t *testing.T) {
	mentioned := map[string]bool{}
	// These pages have a table of one command's subcommands.
	implied := map[string]string{"hub.md": "ambit-hub", "fleet.md": "ambit"}
	for _, page := range docPages(t) {
		for _, words := range page.commandLines(t) {
			cmd, err := findCommand(words)
			if err != nil {
				t.Errorf("%s: %v", page.path, err)
			}
			mentioned[cmd.CommandPath()] = true
		}
		if program := implied[filepath.Base(page.path)]; program != "" {
			for _, span := range page.spans {
				cmd, _ := findCommand(strings.Fields(program + " " + span))
				mentioned[cmd.CommandPath()] = true
			}
		}
	}
	for queue := []*cobra.Command{cli.Tree(), hubcli.Tree()}; len(queue) > 0; queue = append(queue[1:],
		queue[0].Commands()...) {
		if cmd := queue[0]; !cmd.Hidden && !cmd.HasSubCommands() && !mentioned[cmd.CommandPath()] {
			t.Errorf("no page mentions `%s`", cmd.CommandPath())
		}
	}
}

// A block that is not a config has a second word after its language.
func TestDocsConfigsLoad(t *testing.T) {
	for _, page := range docPages(t) {
		for i, block := range page.blocks {
			if block.info != "json" && block.info != "jsonc" && block.info != "markdown" {
				continue
			}
			t.Run(fmt.Sprint(filepath.Base(page.path), "/", i), func(t *testing.T) {
				t.Parallel()
				h := testkit.NewHost(t, "{}")
				h.Write("../home/.config/ambit/llm.key", "a-key\n")
				h.Write("../home/.config/ambit/ops.pub",
					"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAINdamAGCsQq31Uv+08lkBzoO4XLz2qYjJa8CGmj3B1Ea\n")
				h.Env = append(h.Env, "LLM_KEY=a-key", "GPU_KEY=a-key", "DB_PASSWORD=a-password")
				switch {
				case block.info != "markdown":
					h.Write("../home/.config/ambit/ambit.json", block.text)
				case strings.HasPrefix(block.text, "---"):
					h.Write("../home/.config/ambit/"+frontMatterFile(page, block), block.text)
				}
				if got := h.Run("policy", "check", "--strict"); got.Code != 0 || got.Stderr != "" {
					t.Errorf("%s\n%+v", block.text, got)
				}
			})
		}
	}
}

// frontMatterFile is where an example of an agent, a skill or a command goes in a config folder.
func frontMatterFile(page docPage, block docBlock) string {
	switch {
	case filepath.Base(page.path) == "config.md":
		return "agent/example.md"
	case strings.Contains(block.text, "\nname: "):
		return "skill/example/SKILL.md"
	}
	return "command/example.md"
}

// selfContained reports whether a command needs no outside service, no person, and nothing in place of a placeholder.
func selfContained(words []string) bool {
	if commandTree(words[0]) == nil {
		return slices.Contains([]string{"cat", "df", "echo", "ssh-keygen"}, words[0])
	}
	cmd, _ := findCommand(words)
	needsMore := regexp.MustCompile(
		`^ambit(-hub| acp| discord.*| send| hub.*| mcp auth| (un)?share| auth login| undo|-hub serve)?$`)
	placeholder := regexp.MustCompile(`^([A-Z]{2,}\b.*|-m|--command|--host|sudo)$`)
	return !needsMore.MatchString(cmd.CommandPath()) && !slices.ContainsFunc(words, placeholder.MatchString)
}

func TestDocsExamplesRun(t *testing.T) {
	testkit.Need(t, "ssh-keygen")
	testkit.Need(t, "make")
	h := testkit.NewHost(t, "{}")
	h.Env = append(h.Env, "PATH="+filepath.Dir(testkit.Binary())+":"+os.Getenv("PATH"),
		"AMBIT_HUB_DATABASE="+testkit.NewHub(t).Database)
	h.Write("Makefile", "test:\n\t@true\n")
	h.Write("graph.png", "\x89PNG\r\n\x1a\n")
	h.Shell("mkdir app")
	for range 100 {
		h.Model.Add(fakemodel.Say("an answer"))
	}
	// Pages share the host, in order: the hub's example pushes the policy that the page before it signs.
	ran := 0
	for _, page := range docPages(t) {
		for _, s := range page.statements(t) {
			if slices.ContainsFunc(s.calls, func(words []string) bool { return !selfContained(words) }) {
				continue
			}
			t.Logf("%s: %s", page.path, s.text)
			script := strings.NewReplacer("/srv/app", h.Path("app"), "ssh-keygen -t",
				"ssh-keygen -N '' -t").Replace(s.text)
			h.Shell("set -o pipefail\n" + script)
			ran++
		}
		for _, block := range page.blocks {
			if block.info == "jsonc cases" {
				h.Write("cases.json", block.text)
				h.Write("rules.json", page.blocks[0].text)
				h.Shell("OPENCODE_CONFIG=rules.json ambit policy test cases.json")
			}
		}
	}
	if ran < 20 {
		t.Errorf("only %d examples ran", ran)
	}
}
