package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file handles the cases in which the parser and a real shell disagree. Each is corrected, or gives an Unknown
// command.

// commentBackslashes returns the offsets of the backslashes that end comments.
func commentBackslashes(source string, stmts []*syntax.Stmt) (offsets []int) {
	if !strings.Contains(source, "\\\n") || !strings.Contains(source, "#") {
		return nil
	}
	inWord := make([]bool, len(source)+1)
	for node := range syntax.Preorder(&syntax.File{Stmts: stmts}) {
		switch node.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
			for i := int(node.Pos().Offset()); i < min(int(node.End().Offset()), len(source)); i++ {
				inWord[i] = true
			}
		}
	}
	comment := false
	for i := range len(source) {
		switch source[i] {
		case '#':
			comment = comment || !inWord[i] && (i == 0 || strings.IndexByte(" \t\n;&|()", source[i-1]) >= 0)
		case '\n':
			if comment && source[i-1] == '\\' {
				offsets = append(offsets, i-1)
			}
			comment = false
		}
	}
	return offsets
}

// misread reports whether bash may end or expand node otherwise than the parser did.
func misread(node syntax.Node, sc scope) bool {
	switch node := node.(type) {
	case *syntax.CmdSubst: // To bash, the first bare backtick ends it, quoted or not.
		return node.Backquotes && sc.source[min(int(node.Left.Offset()), len(sc.source)-1)] == '`' &&
			indexUnquoted(strings.Trim(sc.text(node.Left, node.Right), "`"), '`') >= 0
	case *syntax.ArrayExpr:
		return strings.HasPrefix(sc.source[min(int(node.Rparen.Offset()), len(sc.source)):], ")#")
	case *syntax.Lit: // A line continuation after "$" or an escaped backslash.
		text := sc.source[min(int(node.Pos().Offset()), len(sc.source)):min(int(node.End().Offset())+2, len(sc.source))]
		return strings.Count(text, "$\\\n") > strings.Count(text, "\\$\\\n") ||
			strings.Contains(text, "\\\\$\\\n") || strings.Contains(text, "\\\\\\\n")
	case *syntax.SglQuoted: // A shell without $'...' ends the quote at \'.
		return sc.posix && node.Dollar && strings.Contains(node.Value, "'")
	}
	return false
}

// misreadHereDocument reports whether bash may end a here-document at another line than the parser did.
func misreadHereDocument(r *syntax.Redirect, sc scope) bool {
	if r.Hdoc == nil {
		return false
	}
	if _, ok := r.Hdoc.Parts[len(r.Hdoc.Parts)-1].(*syntax.Lit); !ok {
		return true
	}
	delimiter, body := flatten(r.Word), sc.text(r.Hdoc.Pos(), r.Hdoc.End())
	if !quotesBody(r) {
		body = strings.ReplaceAll(body, "\\\n", "")
	}
	last := ""
	for line := range strings.Lines(body) {
		if last = line; r.Op == syntax.DashHdoc {
			last = strings.TrimLeft(line, "\t")
		}
		if last == delimiter+"\n" ||
			strings.HasPrefix(last, delimiter) && strings.HasPrefix(strings.TrimSpace(last[len(delimiter):]), ")") {
			return true
		}
	}
	return last != delimiter
}

// coproc walks a coprocess. The parser takes the first word of some simple commands for its name.
func (w *walker) coproc(clause *syntax.CoprocClause, sc scope) {
	first := clause.Stmt
	for {
		chain, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok {
			break
		}
		first = chain.X
	}
	switch first.Cmd.(type) {
	case nil, *syntax.CallExpr, *syntax.DeclClause, *syntax.LetClause, *syntax.TimeClause:
		w.script(strings.TrimPrefix(sc.text(clause.Pos(), clause.End()), "coproc"), sc)
	default:
		if clause.Name != nil {
			w.sideAssign(flatten(clause.Name), sc)
			w.substitutions(clause.Name, sc)
		}
		w.stmt(clause.Stmt, sc)
	}
}

// needsBash reports whether a plain POSIX shell would find other commands in s.
func needsBash(s *syntax.Stmt) bool {
	switch cmd := s.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.CallExpr:
		return slices.ContainsFunc(s.Redirs, func(r *syntax.Redirect) bool {
			return (r.Op == syntax.RdrAll || r.Op == syntax.AppAll) && r.OpPos.Offset() < cmd.End().Offset()
		})
	}
	return false
}
