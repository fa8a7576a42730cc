package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// A walker gathers a Line from syntax trees.
type walker struct {
	line  Line
	err   error // the limit that stopped the walk
	spent int
	facts facts

	start      string  // the folder that the line starts in
	calledFrom folders // where deferred code may run; known on the second walk
	moves      folders // where the current shell has gone within the current loop
	moveCount  int     // changes of folder, in any shell
	pushed     folders // what popd may return to
}

// facts hold for the whole of a line, wherever in it they were learnt.
type facts struct {
	setsHome, setsCDPath bool
	defers               bool // it has a function, trap or alias
	deferredMoves        bool // and one of those changes folder
	dirUnpredictable     bool // the folder may change between any two commands
	functions            map[string]bool
	visited              folders
}

// A scope is what a piece of code inherits from the code around it.
type scope struct {
	source   string // the text that positions refer to
	typed    string // the current simple command
	dirs     folders
	home     string
	stdin    *string // the here-document or here-string that feeds the command
	depth    int
	elevated bool
	elevator []string // as in Command
	rerooted bool     // "/" may be another folder
	posix    bool     // the shell may lack bash's syntax
}

func (sc scope) in(dirs folders) scope {
	sc.dirs = dirs
	return sc
}

func (sc scope) text(from, to syntax.Pos) string {
	end := min(int(to.Offset()), len(sc.source))
	return unmask(sc.source[min(int(from.Offset()), end):end])
}

// spend counts n bytes of work, and reports whether the walk may go on.
func (w *walker) spend(n int) bool {
	if w.spent += n; w.spent > MaxExpansion && w.err == nil {
		w.err = &LimitError{"bytes once expanded", MaxExpansion}
	}
	return w.err == nil
}

// descend goes one level deeper, and reports whether the walk may go on.
func (w *walker) descend(sc *scope) bool {
	if sc.depth++; sc.depth > MaxNesting && w.err == nil {
		w.err = tooDeep()
	}
	return w.spend(8)
}

func (w *walker) list(stmts []*syntax.Stmt, sc scope) outcome {
	out := stay(sc.dirs)
	for _, stmt := range stmts {
		out = w.stmt(stmt, sc.in(out.either()))
	}
	return out
}

func (w *walker) stmt(s *syntax.Stmt, sc scope) outcome {
	if len(sc.dirs) == 0 { // Code after an exit is still listed.
		w.stmt(s, sc.in(folders{w.start}))
		return outcome{}
	}
	if s == nil || !w.descend(&sc) {
		return stay(sc.dirs)
	}
	w.facts.visited = w.facts.visited.with(sc.dirs...)
	if _, chain := s.Cmd.(*syntax.BinaryCmd); !chain {
		sc.typed = typed(s, sc)
	}
	if sc.posix && needsBash(s) {
		w.unknown(sc)
	}
	out := stay(sc.dirs)
	if s.Background {
		w.subshell(func() { w.command(s, sc) })
	} else {
		out = w.command(s, sc)
	}
	for _, r := range s.Redirs {
		w.redirect(r, sc)
		out.failed = out.failed.with(sc.dirs...)
	}
	if s.Negated {
		out.ok, out.failed = out.failed, out.ok
	}
	return out
}

// typed is a statement's text, without its terminator or here-documents.
func typed(s *syntax.Stmt, sc scope) string {
	end := s.Pos()
	if s.Cmd != nil {
		end = s.Cmd.End()
	}
	if n := len(s.Redirs); n > 0 && s.Redirs[n-1].Word.End().Offset() > end.Offset() {
		end = s.Redirs[n-1].Word.End()
	}
	return sc.text(s.Pos(), end)
}

func (w *walker) command(s *syntax.Stmt, sc scope) outcome {
	switch cmd := s.Cmd.(type) {
	case nil:
		w.emit(nil, nil, sc)
	case *syntax.CallExpr:
		return w.call(cmd, s.Redirs, sc)
	case *syntax.DeclClause:
		w.declare(cmd, sc)
	case *syntax.LetClause:
		// To bash, let is an ordinary command, and ">" in it a redirection. Quoting it makes the parser agree.
		first := len(w.line.Commands)
		out := w.script(`\`+sc.text(cmd.Pos(), cmd.End()), sc)
		if len(w.line.Commands) > first {
			w.line.Commands[first].Source = sc.typed
		}
		return out
	case *syntax.BinaryCmd:
		return w.chain(cmd, sc)
	case *syntax.Block:
		return w.list(cmd.Stmts, sc)
	case *syntax.Subshell:
		w.subshell(func() { w.list(cmd.Stmts, sc) })
	case *syntax.IfClause:
		return w.ifClause(cmd, sc)
	case *syntax.CaseClause:
		return w.caseClause(cmd, sc)
	case *syntax.WhileClause:
		return w.loop(sc, func(sc scope) { w.list(cmd.Do, sc.in(w.list(cmd.Cond, sc).either())) })
	case *syntax.ForClause:
		w.noteLooped(cmd.Loop, sc)
		return w.loop(sc, func(sc scope) {
			w.substitutions(cmd.Loop, sc)
			w.list(cmd.Do, sc)
		})
	case *syntax.FuncDecl:
		w.function(cmd, sc)
	case *syntax.TimeClause:
		return w.stmt(cmd.Stmt, sc)
	case *syntax.CoprocClause:
		w.subshell(func() { w.coproc(cmd, sc) })
	case *syntax.TestClause, *syntax.ArithmCmd:
		w.substitutions(cmd, sc)
	default:
		w.unknown(sc)
	}
	return stay(sc.dirs)
}

func (w *walker) noteLooped(loop syntax.Loop, sc scope) {
	words, ok := loop.(*syntax.WordIter)
	if !ok {
		return
	}
	args := []arg{literal("for")}
	for _, word := range words.Items {
		args = append(args, w.expand(word, sc)...)
	}
	w.line.Looped = append(w.line.Looped, Command{Words: texts(args), args: args}.Paths(sc.home)...)
}

// chain walks commands joined by &&, || or pipes. A long chain is a deep tree
// but no nesting, so it is followed in a loop.
func (w *walker) chain(last *syntax.BinaryCmd, sc scope) outcome {
	piped := func(c *syntax.BinaryCmd) bool { return c.Op == syntax.Pipe || c.Op == syntax.PipeAll }
	links := []*syntax.BinaryCmd{last}
	first := last.X
	for {
		link, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || piped(link) != piped(last) || first.Negated || len(first.Redirs) > 0 {
			break
		}
		links, first = append(links, link), link.X
	}
	if piped(last) {
		w.subshell(func() { w.stmt(first, sc) })
		for _, link := range slices.Backward(links) {
			w.subshell(func() { w.stmt(link.Y, sc) })
		}
		return stay(sc.dirs)
	}
	out := w.stmt(first, sc)
	for _, link := range slices.Backward(links) {
		if link.Op == syntax.AndStmt {
			next := w.stmt(link.Y, sc.in(out.ok))
			out = outcome{next.ok, out.failed.with(next.failed...)}
		} else {
			next := w.stmt(link.Y, sc.in(out.failed))
			out = outcome{out.ok.with(next.ok...), next.failed}
		}
	}
	return out
}

func (w *walker) ifClause(clause *syntax.IfClause, sc scope) outcome {
	var after folders
	for ; clause != nil; clause = clause.Else {
		cond := outcome{ok: sc.dirs} // an else
		if len(clause.Cond) > 0 {
			cond = w.list(clause.Cond, sc)
		}
		after = after.with(w.list(clause.Then, sc.in(cond.ok)).either()...)
		sc.dirs = cond.failed
	}
	return stay(after.with(sc.dirs...))
}

func (w *walker) caseClause(clause *syntax.CaseClause, sc scope) outcome {
	w.substitutions(clause.Word, sc)
	after := sc.dirs
	for _, item := range clause.Items {
		for _, pattern := range item.Patterns {
			w.substitutions(pattern, sc)
		}
		out := w.list(item.Stmts, sc).either()
		after = after.with(out...)
		if item.Op != syntax.Break {
			sc.dirs = sc.dirs.with(out...)
		}
	}
	return stay(after)
}

func (w *walker) function(decl *syntax.FuncDecl, sc scope) {
	if w.facts.functions == nil {
		w.facts.functions = map[string]bool{}
	}
	if decl.Name != nil {
		w.facts.functions[decl.Name.Value] = true
	}
	w.deferred(sc, func(sc scope) { w.stmt(decl.Body, sc) })
}
