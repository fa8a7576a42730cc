package tool

import (
	"cmp"
	"context"
	_ "embed" // for the descriptions
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/search"
	"ambit/internal/policy/effect"
)

const searchTime = 2 * time.Minute

var (
	//go:embed glob.md
	globDescription string
	//go:embed grep.md
	grepDescription string
)

// Glob is the tool that finds files by name.
func (w *Workspace) Glob() Tool {
	const schema = `{"type":"object","properties":{"pattern":{"type":"string"},` +
		`"path":{"type":"string","description":"Folder to search"}},"required":["pattern"]}`
	return Tool{Tool: function("glob", globDescription, schema), Permission: effect.Glob, Plan: w.planGlob}
}

// Grep is the tool that finds lines by content.
func (w *Workspace) Grep() Tool {
	const schema = `{"type":"object","properties":{"pattern":{"type":"string"},` +
		`"path":{"type":"string","description":"File or folder to search"},` +
		`"include":{"type":"string","description":"Only these files, such as *.log"}},"required":["pattern"]}`
	return Tool{Tool: function("grep", grepDescription, schema), Permission: effect.Grep, Plan: w.planGrep}
}

type searchArguments struct {
	fileArgument
	Pattern String `json:"pattern"`
	Include String `json:"include"`
}

func decodeSearch(arguments json.RawMessage) (searchArguments, error) {
	var args searchArguments
	err := Decode(arguments, &args)
	if err == nil && args.Pattern == "" {
		err = missing("pattern")
	}
	args.Path = cmp.Or(args.Path, args.FilePath, args.Snake)
	return args, err
}

// tree finds the place where a search for glob under path begins. The glob's
// fixed folders are part of that place, and so are judged with it.
func (w *Workspace) tree(path, glob string) (search.Tree, error) {
	path, pathErr := w.fileName(path)
	glob, globErr := w.fileName(glob)
	if err := cmp.Or(pathErr, globErr); err != nil {
		return search.Tree{}, err
	}
	if strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	if strings.Contains(glob, "/") && glob[0] != '!' {
		var base string
		base, glob = doublestar.SplitPattern(glob)
		if glob = "./" + glob; filepath.IsAbs(fspath.ExpandHome(base, "/")) {
			path = base
		} else {
			path = cmp.Or(path, ".") + "/" + base
		}
	}
	filter, err := search.NewFilter(glob)
	if err != nil {
		return search.Tree{}, err
	}
	start, err := w.resolveExact(path)
	return search.Tree{Start: start, Root: fspath.Real(cmp.Or(w.Root, w.Dir)), Filter: filter}, err
}

// searchPlan is the plan for a search that returns rows, one more than fit if there are more.
func (w *Workspace) searchPlan(permission effect.Permission, pattern String, tree search.Tree,
	find func(ctx context.Context, tree search.Tree) ([]string, search.Skipped, error),
) *Plan {
	title, noun := string(pattern), "match"
	if tree.Start.Typed != w.Dir {
		title += " in " + w.short(tree.Start.Typed)
	}
	if permission == effect.Glob {
		noun = "file"
	}
	root := w.readsAsRoot(tree.Start)
	if _, err := fspath.Lstat(tree.Start.Real); root && err != nil {
		tree.Start.Folder = true // Only root can tell, and a file is then judged again.
	}
	run := func(ctx context.Context, pass Pass) (result Result, err error) {
		tree.Allows = mayRead(pass)
		if w.Runner != nil && os.Geteuid() != 0 {
			fallback := w.newRootSearch(ctx, pass, tree.Start, root)
			defer fallback.finish(&result)
			if tree.Fallback = fallback; root {
				if tree.Start, err = learnKind(ctx, pass, fallback.Session, tree.Start); err != nil {
					return Result{}, w.fileError("search", tree.Start, err)
				}
			}
			tree.Allows = func(p fspath.Path) bool { return mayRead(pass)(p) || fallback.Admits(p) }
		}
		limited, cancel := context.WithTimeout(ctx, searchTime)
		defer cancel()
		rows, skipped, err := find(limited, tree)
		late := ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded)
		if err != nil && !late {
			return Result{}, w.fileError("search", tree.Start, err)
		}
		if err := tree.Filter.Invalid(); err != nil && len(rows) == 0 {
			return Result{}, err
		}
		pg := w.newPage(1, 0)
		for _, row := range rows {
			if !pg.add(row) {
				break
			}
		}
		out, summary := pg.rows, count(len(pg.rows), noun)
		switch {
		case late:
			out = append(out, fmt.Sprintf("(Stopped after %v with %s. Narrow the path.)", searchTime, summary))
		case len(rows) == 0:
			out = append(out, "Found "+summary+".")
		case len(pg.rows) < len(rows):
			summary = "first " + summary
			out = append(out, fmt.Sprintf("(These are only the %s. Narrow the pattern or the path.)", summary))
		}
		if n := len(skipped.Damaged); n > 0 {
			out = append(out, fmt.Sprintf("(Searched only in part: %s cut short or damaged, such as %s.)",
				count(n, "packed file"), w.printed(skipped.Damaged[0])))
		}
		out = append(out, omissions(skipped)...)
		return Result{
			Output: w.secrets().Mark(strings.Join(out, "\n")), Display: transcript.Display{Summary: summary},
		}, nil
	}
	effects := []effect.Effect{{Permission: permission, Resource: string(pattern), Path: tree.Start, Root: root}}
	plan := &Plan{Title: title, Effects: effects, Run: onlyLooking(run)}
	if root {
		plan.Prepare = w.checkSudo("search", tree.Start)
	}
	return plan
}

// omissions says what a search left out, so that the model does not take a partial result for a complete one.
func omissions(s search.Skipped) (notes []string) {
	note := func(n int, noun, why string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf("(Left out: %s %s.)", count(n, noun), why))
		}
	}
	note(s.Refused, "path", "that the permission rules do not allow to be read")
	note(s.Unreadable, "path", "that this user cannot read; give one as path to search it with sudo")
	for _, mount := range s.Unresponsive {
		notes = append(notes, fmt.Sprintf("(Left out: the %s mount at %s, which does not answer.)",
			mount.Type, quoteName(mount.Point)))
	}
	note(s.Ignored, "path", "that git ignores; give one as path to search it")
	note(s.Binary, "file", "with binary or compressed content")
	note(s.FolderLinks, "link", "to a folder; give one as path to search it")
	return notes
}

func (w *Workspace) planGlob(arguments json.RawMessage) (*Plan, error) {
	args, err := decodeSearch(arguments)
	if err != nil {
		return nil, err
	}
	tree, err := w.tree(string(args.Path), string(args.Pattern))
	if err != nil {
		return nil, err
	}
	return w.searchPlan(effect.Glob, args.Pattern, tree, func(
		ctx context.Context, tree search.Tree,
	) ([]string, search.Skipped, error) {
		var rows []string
		skipped, err := tree.Walk(ctx, func(e search.Entry) bool {
			rows = append(rows, w.printed(e.Typed))
			return len(rows) <= w.maxLines()
		})
		return rows, skipped, err
	}), nil
}

func (w *Workspace) planGrep(arguments json.RawMessage) (*Plan, error) {
	args, err := decodeSearch(arguments)
	if err != nil {
		return nil, err
	}
	pattern, err := search.Compile(string(args.Pattern))
	if err != nil {
		return nil, err
	}
	pattern.Secrets = w.secrets()
	tree, err := w.tree(string(args.Path), string(args.Include))
	if err != nil {
		return nil, err
	}
	return w.searchPlan(effect.Grep, args.Pattern, tree, func(
		ctx context.Context, tree search.Tree,
	) ([]string, search.Skipped, error) {
		matches, skipped, err := tree.Grep(ctx, pattern, w.maxLines()+1)
		rows := make([]string, len(matches))
		for i, m := range matches {
			rows[i] = fmt.Sprintf("%s:%d: %s", w.printed(m.File), m.Line, m.Text)
		}
		return rows, skipped, err
	}), nil
}
