package gateway

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ambit/internal/host/files/fspath"
	"ambit/internal/host/tool"
	"ambit/internal/model/wire"
	"ambit/internal/policy/effect"
)

const (
	maxEffects = 1000 // files in one call
	maxNesting = 4    // of calls in calls

	fileKeys  = "path filepath file filename absolutepath notebookpath dirpath"
	nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"
)

// A review judges one call, with any that it wraps, and notes what they would do.
type review struct {
	*judge
	calls    int
	subjects []string
}

// call judges one call. It recognises tools by the names that ambit, opencode and similar clients give them.
func (r *review) call(name string, args object, depth int) error {
	if name == "" || len(name) > 128 || strings.Trim(name, nameBytes) != "" {
		return errors.New("that is not the name of a tool")
	}
	if r.calls++; depth > maxNesting || r.calls > wire.MaxCalls {
		return errors.New("it wraps too many other calls")
	}
	// A namespace, as in "functions.bash", is dropped by some clients.
	bare := strings.ToLower(name[strings.LastIndexAny(name, ".:/")+1:])
	if len(bare) < len(name) {
		if err := r.namedDeny(name, mcpName(name)); err != nil {
			return err
		}
	}
	switch fold(bare) {
	case "bash", "shell", "sh", "terminal", "shellcommand", "localshell",
		"runcommand", "runshellcommand", "execcommand", "executecommand", "executebash":
		return r.command(args)
	case "read", "readfile", "view", "list", "ls":
		return r.file(args, fold(bare) == "list" || bare == "ls", effect.Read)
	case "write", "writefile", "edit", "editfile", "multiedit", "notebookedit":
		return r.edit(args)
	case "patch", "applypatch":
		return r.patch(args)
	case "glob", "grep":
		return r.search(effect.Permission(fold(bare)), args)
	case "webfetch", "fetch":
		return r.fetch(args)
	case "task", "subagent":
		return r.named(effect.Task, args, "agent subagenttype")
	case "skill":
		return r.named(effect.Skill, args, "name id")
	case "websearch":
		return r.named("websearch", args, "query")
	case "job":
		return nil // it only watches and stops commands that were judged
	case "batch", "parallel":
		return r.batch(args, depth)
	case "execute", "eval", "python", "codeinterpreter", "codeexecution", "executecode", "runcode", "jsrepl":
		return r.checkCode(bare)
	case "todowrite", "question":
		return r.do(effect.Effect{Permission: effect.Permission(fold(bare)), Resource: "*"})
	}
	return r.other(name)
}

// mcpName is "<server>_<tool>", however a client joins the two.
func mcpName(name string) string {
	name = strings.TrimPrefix(strings.TrimPrefix(name, "functions."), "mcp__")
	return strings.NewReplacer("__", "_", ".", "_", ":", "_", "/", "_").Replace(name)
}

// other judges a tool by its name alone.
func (r *review) other(name string) error {
	if err := r.do(effect.Effect{Permission: effect.Permission(mcpName(name)), Resource: "*"}); err != nil {
		return err
	}
	return r.namedDeny(name, strings.ToLower(mcpName(name)))
}

// namedDeny checks the other spellings of a tool's name, but only against rules that name a tool.
func (r *review) namedDeny(spellings ...string) error {
	for _, name := range spellings {
		err := r.check([]effect.Effect{{Permission: effect.Permission(name), Resource: "*"}})
		if d, denied := errors.AsType[denial](err); denied && d.Rule.Permission != "*" {
			return err
		}
	}
	return nil
}

func (r *review) do(effects ...effect.Effect) error {
	for _, e := range effects {
		subject := e.Resource
		if e.Permission.OnPath() {
			subject = asWritten(e.Path.Real)
		}
		if subject != "*" {
			r.subjects = append(r.subjects, subject)
		}
	}
	return r.check(effects)
}

func (r *review) command(args object) error {
	const commandKeys = "command cmd"
	lines, err := args.required(commandKeys)
	if words, isList := args["command"].([]any); isList && len(args.keys(commandKeys)) == 1 {
		lines, err = quoteWords(words)
	}
	if err != nil {
		return err
	}
	names, err := args.folders("workdir", "workdir cwd directory dir workingdirectory")
	if err != nil {
		return err
	}
	dirs, err := r.paths(names)
	if err != nil {
		return err
	}
	permission := effect.Bash
	for _, key := range args.keys("unconfined") {
		var set tool.Bool
		if set.UnmarshalJSON([]byte(encodeJSON(args[key]))) != nil || set {
			permission = effect.Unconfined
		}
	}
	for _, line := range lines {
		for _, dir := range dirs {
			if err := r.do(effect.Effect{Permission: permission, Resource: line, Path: dir}); err != nil {
				return err
			}
		}
	}
	return nil
}

// quoteWords makes a command line of a list of arguments.
func quoteWords(words []any) ([]string, error) {
	quoted := make([]string, len(words))
	for i, word := range words {
		text, ok := word.(string)
		if !ok || strings.ContainsRune(text, 0) {
			return nil, errors.New("its command is neither a string nor a list of them")
		}
		quoted[i] = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return []string{strings.Join(quoted, " ")}, nil
}

func (r *review) file(args object, optional bool, permission effect.Permission) error {
	names, err := args.required(fileKeys)
	if optional {
		names, err = args.folders("path", fileKeys)
	}
	if err != nil {
		return err
	}
	return r.touch(permission, names)
}

func (r *review) touch(permission effect.Permission, names []string) error {
	for _, name := range names {
		if trimmed := strings.TrimSpace(name); trimmed != name { // as some clients do
			names = append(names, trimmed)
		}
	}
	paths, err := r.paths(names)
	effects := make([]effect.Effect, len(paths))
	for i, p := range paths {
		effects[i] = effect.Effect{Permission: permission, Path: p}
	}
	if err != nil {
		return err
	}
	return r.do(effects...)
}

// edit also reads multiedit's list, in which each entry may name a file of its own.
func (r *review) edit(args object) error {
	edits, err := args.objects("edits")
	if err != nil {
		return err
	}
	var names []string
	for _, entry := range append(edits, args) {
		more, err := entry.texts(fileKeys)
		if err != nil {
			return err
		}
		names = append(names, more...)
	}
	if len(names) == 0 {
		return errors.New("it names no file")
	}
	slices.Sort(names)
	return r.touch(effect.Edit, slices.Compact(names))
}

// patch accepts a header in any indentation or case, as the most lenient client would.
func (r *review) patch(args object) error {
	texts, err := args.required("patchtext patch input")
	if err != nil {
		return err
	}
	var names []string
	blank := func(s string) string { return strings.TrimSpace(strings.ReplaceAll(s, "\ufeff", " ")) }
	for line := range strings.FieldsFuncSeq(strings.Join(texts, "\n"), func(r rune) bool { return r == '\n' }) {
		header, isHeader := strings.CutPrefix(blank(line), "***")
		verb, name, _ := strings.Cut(header, ":")
		if !isHeader || !slices.Contains([]string{"addfile", "updatefile", "deletefile", "moveto"}, fold(verb)) {
			continue
		}
		names = append(names, blank(name))
		if before, _, cut := strings.Cut(name, ":"); cut { // a client that splits the line at every colon
			names = append(names, blank(before))
		}
	}
	if len(names) == 0 {
		return errors.New("its patch has no header that names a file, such as *** Update File: PATH")
	}
	return r.touch(effect.Edit, names)
}

func (r *review) search(permission effect.Permission, args object) error {
	patterns, err := args.required("pattern")
	names, folderErr := args.folders("path", fileKeys)
	globs, globErr := args.texts("include")
	if err := errors.Join(err, folderErr, globErr); err != nil {
		return err
	}
	if permission == effect.Glob {
		globs = patterns
	}
	// The fixed part of a glob is part of the place that is searched.
	for _, dir := range names {
		for _, glob := range globs {
			if strings.ContainsAny(glob, "*?[{") {
				glob, _ = doublestar.SplitPattern(glob)
			}
			if !path.IsAbs(fspath.ExpandHome(glob, home)) {
				glob = path.Join(dir, glob)
			}
			names = append(names, glob)
		}
	}
	paths, err := r.paths(slices.Compact(names))
	if err != nil {
		return err
	}
	var effects []effect.Effect
	for _, pattern := range patterns {
		for _, p := range paths {
			effects = append(effects, effect.Effect{Permission: permission, Resource: pattern, Path: p})
		}
	}
	return r.do(effects...)
}

// fetch hands on the URL in the form that it judged.
func (r *review) fetch(args object) error {
	if _, err := args.required("url"); err != nil {
		return err
	}
	for _, key := range args.keys("url") {
		text, _ := args[key].(string)
		u, err := tool.NormalURL(text)
		if err != nil {
			return err
		}
		args[key] = u.String()
		if err := r.do(effect.Effect{Permission: effect.WebFetch, Resource: u.String()}); err != nil {
			return err
		}
	}
	return nil
}

func (r *review) named(permission effect.Permission, args object, keys string) error {
	names, err := args.required(keys)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.do(effect.Effect{Permission: permission, Resource: strings.TrimSpace(name)}); err != nil {
			return err
		}
	}
	return nil
}

// batch judges the calls in opencode's batch and OpenAI's multi_tool_use.parallel. One denial stops them all.
func (r *review) batch(args object, depth int) error {
	entries, err := args.objects("toolcalls tooluses calls")
	if err == nil && len(entries) == 0 {
		err = errors.New("it lists no calls")
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		names, err := entry.required("tool name recipientname")
		keys := entry.keys("parameters arguments args input")
		if err != nil || len(names) != 1 || len(keys) != 1 {
			return errors.New("each call in it needs one tool and one set of parameters")
		}
		inner, err := asObject(entry[keys[0]])
		if err == nil {
			entry[keys[0]] = inner
			err = r.call(names[0], inner, depth+1)
		}
		if err != nil {
			return fmt.Errorf("in its call to %.128q, %w", names[0], err)
		}
	}
	return nil
}
