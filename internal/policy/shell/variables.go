package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// substitutions walks the commands and assignments inside words and expressions.
func (w *walker) substitutions(root syntax.Node, sc scope) {
	sc.stdin = nil
	// In arithmetic and in "${x:-...}", single quotes do not stop expansion.
	weakQuotes := []bool{false}
	syntax.Walk(root, func(node syntax.Node) bool {
		if node == nil {
			weakQuotes = weakQuotes[:len(weakQuotes)-1]
			return true
		}
		if misread(node, sc) {
			w.unknown(sc)
		}
		weak := weakQuotes[len(weakQuotes)-1]
		switch node := node.(type) {
		case *syntax.CmdSubst:
			w.facts.dirUnpredictable = w.facts.dirUnpredictable || node.TempFile || node.ReplyVar
			w.subshell(func() { w.list(node.Stmts, sc) })
			return false
		case *syntax.ProcSubst:
			w.subshell(func() { w.list(node.Stmts, sc) })
			return false
		case *syntax.SglQuoted:
			if weak {
				w.expandable(singleQuoted(node), sc)
			}
		case *syntax.ParamExp, *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop:
			weak = true
		}
		w.sideEffects(node, sc)
		if w.err != nil {
			return false
		}
		weakQuotes = append(weakQuotes, weak)
		return true
	})
}

// sideEffects lists what a node assigns or evaluates besides giving a value.
func (w *walker) sideEffects(node syntax.Node, sc scope) {
	switch node := node.(type) {
	case *syntax.ExtGlob:
		w.unparsed(node.Pattern.Value, sc)
	case *syntax.ParamExp:
		w.parameter(node, sc)
	case *syntax.Assign:
		w.quotedIndex(node.Index, sc)
	case *syntax.ArrayElem:
		w.quotedIndex(node.Index, sc)
	case *syntax.WordIter:
		w.sideAssign(node.Name.Value, sc)
		for _, item := range node.Items {
			w.subscript(flatten(item), sc)
		}
	case *syntax.BinaryArithm:
		if op := node.Op.String(); strings.HasSuffix(op, "=") && !listed("== != <= >=", op) {
			w.sideAssign(arithmeticName(node.X), sc)
		}
	case *syntax.UnaryArithm:
		if node.Op == syntax.Inc || node.Op == syntax.Dec {
			w.sideAssign(arithmeticName(node.X), sc)
		}
	case *syntax.ArithmCmd:
		w.quotedArithmetic(node.X, sc)
	case *syntax.ArithmExp:
		w.quotedArithmetic(node.X, sc)
	case *syntax.BinaryTest:
		if pattern, ok := node.Y.(*syntax.Word); ok && node.Op == syntax.TsReMatch {
			w.unparsedWord(pattern, sc)
		}
		if listed("-eq -ne -lt -le -gt -ge", node.Op.String()) {
			w.quotedArithmetic(node.X, sc)
			w.quotedArithmetic(node.Y, sc)
		}
	case *syntax.UnaryTest:
		if node.Op == syntax.TsVarSet {
			w.quotedArithmetic(node.X, sc)
		}
	}
}

func (w *walker) parameter(exp *syntax.ParamExp, sc scope) {
	if exp.Repl != nil {
		w.unparsedWord(exp.Repl.Orig, sc)
		w.unparsedWord(exp.Repl.With, sc)
	}
	if exp.Exp == nil {
		return
	}
	w.unparsedWord(exp.Exp.Word, sc)
	switch exp.Exp.Op {
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if exp.Excl || exp.Param == nil {
			w.sideAssign(Unknown, sc)
		} else {
			w.sideAssign(exp.Param.Value, sc)
		}
	case syntax.OtherParamOps:
		if flatten(exp.Exp.Word) == "P" { // It expands the value as a prompt, substitutions included.
			w.unknown(sc)
		}
	}
}

// unparsed walks a pattern that the parser keeps as text, though bash expands it.
func (w *walker) unparsed(text string, sc scope) {
	w.expandable(strings.NewReplacer("<(", "$(", ">(", "$(").Replace(unmask(text)), sc)
}

func (w *walker) unparsedWord(word *syntax.Word, sc scope) {
	if word == nil {
		return
	}
	for _, part := range word.Parts {
		lit, ok := part.(*syntax.Lit)
		if ok && (strings.Contains(lit.Value, "<(") || strings.Contains(lit.Value, ">(")) {
			w.unparsed(lit.Value, sc)
		}
	}
}

func (w *walker) quotedIndex(index syntax.ArithmExpr, sc scope) {
	if word, ok := index.(*syntax.Word); ok {
		w.expandable(flatten(word), sc)
	}
}

// quotedArithmetic looks into a word that bash evaluates as an expression.
func (w *walker) quotedArithmetic(node syntax.Node, sc scope) {
	if word, ok := node.(*syntax.Word); ok {
		text := flatten(word)
		w.subscript(text, sc)
		if name, rest, ok := strings.Cut(text, "="); ok && !strings.HasPrefix(rest, "=") {
			w.sideAssign(strings.TrimSpace(name), sc)
		}
	}
}

func arithmeticName(x syntax.ArithmExpr) string {
	word, ok := x.(*syntax.Word)
	if !ok {
		return Unknown
	}
	if exp, ok := word.Parts[0].(*syntax.ParamExp); ok && !exp.Dollar.IsValid() && exp.Param != nil {
		return exp.Param.Value // a[i]
	}
	return flatten(word)
}

// subscript walks the substitutions in text like 'a[$(cmd)]', which bash runs when it takes the text for a variable.
func (w *walker) subscript(text string, sc scope) {
	if open, end := strings.IndexByte(text, '['), strings.LastIndexByte(text, ']'); open > 0 && end > open {
		w.expandable(text[open:end], sc)
	}
}

// sideAssign lists an assignment that is no command of its own, unless the
// variable is the script's private one: by convention those are in lower case.
func (w *walker) sideAssign(name string, sc scope) {
	if name != strings.ToLower(name) || !known(name) || strings.HasSuffix(name, "_proxy") ||
		strings.HasPrefix(name, "npm_config_") {
		w.run([]string{name + "=" + Unknown}, nil, sc)
	}
}

// variable notes that "NAME" or "NAME=value" is set or unset.
func (w *walker) variable(text string, sc scope) {
	name, value := text, ""
	if i := strings.IndexAny(text, "=+["); i >= 0 {
		name, value = text[:i], text[i:]
	}
	// A value that names the variable may make a reference to it.
	is := func(special string) bool { return name == special || value == "="+special || !known(name) }
	w.facts.setsHome = w.facts.setsHome || is("HOME")
	w.facts.setsCDPath = w.facts.setsCDPath || is("CDPATH")
	w.facts.dirUnpredictable = w.facts.dirUnpredictable || listed("DIRSTACK BASHOPTS BASH_ALIASES", name)
	switch {
	case name == "PS4", name == "BASH_ENV":
		w.expandable(value, sc)
	case strings.HasPrefix(name, "BASH_FUNC_") && strings.HasPrefix(value, "=()"):
		w.handler(value[len("=()"):], sc)
	default:
		w.subscript(text, sc)
	}
}

// variableArgs looks at the arguments of a builtin that takes names of variables.
func (w *walker) variableArgs(builtin string, args []arg, sc scope) {
	for i, a := range args {
		afterV := i > 0 && args[i-1].text == "-v"
		switch builtin {
		case "test", "[":
			if afterV {
				w.subscript(a.text, sc)
			}
		case "printf":
			if name, attached := strings.CutPrefix(a.text, "-v"); i == 0 && attached || i == 1 && afterV {
				w.variable(name, sc)
			}
		case "wait":
			if i > 0 && strings.HasSuffix(args[i-1].text, "p") {
				w.variable(a.text, sc)
			}
		default:
			w.variable(a.text, sc)
			if _, list, ok := strings.Cut(a.text, "=("); ok {
				w.expandable(list, sc) // declare -a 'x=($(cmd))'
			}
		}
	}
}
