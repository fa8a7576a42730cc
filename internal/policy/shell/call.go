package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) emit(assigns, words []string, sc scope) {
	for _, word := range words {
		w.spend(len(word) + 8)
	}
	w.line.Commands = append(w.line.Commands, Command{
		Assigns: assigns, Words: words, Dirs: sc.dirs, Source: Display(sc.typed),
		Elevated: sc.elevated, elevator: sc.elevator,
	})
}

// unknown lists a command that cannot be told.
func (w *walker) unknown(sc scope) { w.emit(nil, []string{Unknown}, sc) }

func (w *walker) call(call *syntax.CallExpr, redirs []*syntax.Redirect, sc scope) outcome {
	var assigns []string
	for _, assign := range call.Assigns {
		assigns = append(assigns, assignment(assign))
	}
	var args []arg
	for _, word := range call.Args {
		args = append(args, w.expand(word, sc)...)
	}
	fed := sc
	fed.stdin = hereText(redirs)
	out := w.run(assigns, args, fed)
	w.substitutions(call, sc)
	return out
}

func (w *walker) declare(decl *syntax.DeclClause, sc scope) {
	args := []arg{literal(decl.Variant.Value)}
	for _, assign := range decl.Args {
		if assign.Name == nil {
			args = append(args, w.expand(assign.Value, sc)...)
		} else {
			args = append(args, literal(assignment(assign)))
		}
	}
	w.run(nil, args, sc)
	w.substitutions(decl, sc)
}

func assignment(a *syntax.Assign) string {
	name := Unknown
	if a.Name != nil {
		name = a.Name.Value
	}
	if index, ok := a.Index.(*syntax.Word); ok && index.Lit() != "" {
		name += "[" + index.Lit() + "]"
	} else if a.Index != nil {
		name += "[" + Unknown + "]"
	}
	if a.Naked {
		return name
	}
	if a.Append {
		name += "+"
	}
	if a.Array == nil {
		return name + "=" + flatten(a.Value)
	}
	var values []string
	for _, elem := range a.Array.Elems {
		values = append(values, flatten(elem.Value))
	}
	return name + "=(" + strings.Join(values, " ") + ")"
}

// run lists a simple command and whatever it wraps.
func (w *walker) run(assigns []string, args []arg, sc scope) outcome {
	if w.err != nil {
		return stay(sc.dirs)
	}
	words := texts(args)
	if len(args) > 0 && args[0].glob {
		words[0] = Unknown
		if name := baseName(args[0].text); !strings.ContainsAny(name, "*?[]()") {
			words[0] += "/" + name
		}
	}
	w.emit(assigns, words, sc)
	w.line.Commands[len(w.line.Commands)-1].args = args
	for _, assign := range assigns {
		w.variable(assign, sc)
	}
	if len(args) == 0 {
		return stay(sc.dirs)
	}
	if sc.elevator == nil && Elevates(baseName(words[0])) {
		sc.elevator = words
	}
	out := w.dispatch(words[0], args[1:], sc)
	if w.facts.functions[words[0]] {
		out = stay(out.either().with(sc.dirs...))
		if w.facts.deferredMoves {
			out = stay(out.ok.with(w.moveTo(Unknown)...))
		}
	}
	return out
}

// dispatch follows the builtins that bear on the current shell, and leaves the rest to wrap.
func (w *walker) dispatch(program string, args []arg, sc scope) outcome {
	switch program {
	case "cd", "pushd", "popd":
		return w.changeDir(program, args, sc)
	case "exit":
		if len(args) == 0 || len(args) == 1 && isNumber(args[0].text) {
			return outcome{}
		}
	case "eval":
		return w.script(joinScript(afterDashes(args)), sc)
	case "source", ".":
		if args = afterDashes(args); len(args) > 0 {
			w.scriptFile(args[0], sc)
		}
		return stay(sc.dirs.with(w.moveTo(Unknown)...))
	case "trap":
		if args = afterDashes(args); len(args) > 0 && !listed("- -l -p", args[0].text) &&
			(len(args) > 1 || args[0].many) {
			w.handler(joinScript(args[:1]), sc)
		}
	case "alias":
		for _, a := range args {
			if _, body, ok := strings.Cut(joinScript([]arg{a}), "="); ok {
				w.handler(body+` "$@"`, sc)
			} else if !known(a.text) {
				w.handler(Unknown, sc)
			}
		}
	case "hash", "jobs", "compgen":
		w.callbacks(program, args, sc)
	case "mapfile", "readarray":
		w.callbacks(program, args, sc)
		w.variableArgs(program, args, sc)
	case "enable":
		w.facts.dirUnpredictable = true
	case "shopt":
		w.facts.dirUnpredictable = w.facts.dirUnpredictable || slices.ContainsFunc(args, func(a arg) bool {
			return listed("lastpipe cdable_vars autocd expand_aliases", a.text) || !known(a.text)
		})
	case "export", "declare", "typeset", "local", "readonly", "let", "unset", "read", "getopts", "wait",
		"printf", "test", "[":
		w.variableArgs(program, args, sc)
	}
	out := w.wrap(baseName(program), args, sc)
	if !known(program) && !strings.Contains(program, "/") { // It may be cd.
		return stay(out.either().with(w.moveTo(Unknown)...))
	}
	return out
}

// callbacks walks the commands that a builtin's options name.
func (w *walker) callbacks(builtin string, args []arg, sc scope) {
	if !w.descend(&sc) {
		return
	}
	inv := grammar{flags: "x", valued: "A c C d F G n o O p P s S u W X"}.read(args)
	if code, ok := inv.last("C"); ok {
		w.handler(code.text+` "$@"`, sc)
	}
	if words, ok := inv.last("W"); ok {
		w.expandable(words.text, sc)
	}
	if program, ok := inv.last("p"); ok && builtin == "hash" {
		w.run(nil, []arg{program, anyArgs()}, sc)
	}
	if builtin == "jobs" && inv.has("x") && len(inv.operands) > 0 {
		w.facts.dirUnpredictable = true
		w.run(nil, inv.operands, sc)
	}
}

// handler walks the body of a trap or an alias.
func (w *walker) handler(body string, sc scope) {
	if w.deferred(sc, func(sc scope) { w.script(body, sc) }) {
		w.facts.dirUnpredictable = true
	}
}

func afterDashes(args []arg) []arg {
	if len(args) > 0 && args[0].text == "--" {
		return args[1:]
	}
	return args
}

// joinScript joins arguments that a shell will read. The names that a glob matches would be read as code too.
func joinScript(args []arg) string {
	words := texts(args)
	if slices.ContainsFunc(args, func(a arg) bool { return a.glob }) {
		words = append(words, Unknown)
	}
	return strings.Join(words, " ")
}
