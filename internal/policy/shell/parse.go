package shell

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The limits past which a line is refused with a [*LimitError].
const (
	MaxSize    = 256 << 10 // bytes in a line
	MaxNesting = 100       // blocks, substitutions and wrappers inside one another
	// MaxExpansion bounds the bytes that braces, wrappers and inner scripts make of a line.
	MaxExpansion = 16 * MaxSize
)

// A LimitError says that a line is too large or too deep to be analysed.
type LimitError struct {
	What string // the unit, such as "bytes"
	Max  int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the command line is over the limit of %d %s", e.Max, e.What)
}

func tooDeep() *LimitError { return &LimitError{"levels of nesting", MaxNesting} }

// Parse lists what line would do if bash ran it in the absolute folder dir.
// With an error it still returns what the complete statements before it would do.
func Parse(line, dir, home string) (Line, error) {
	if len(line) > MaxSize {
		return Line{}, &LimitError{"bytes", MaxSize}
	}
	if !known(line) {
		return Line{}, errors.New("the command line holds a NUL byte")
	}
	source, stmts, syntaxErr := parse(line)
	result, err := analyse(dir, home, func(w *walker, sc scope) {
		sc.source = source
		w.list(stmts, sc)
	})
	if err != nil {
		return result, err
	}
	return result, syntaxErr
}

// Unwrap lists the command argv and then those that it wraps. Their folder is
// Unknown. Past a limit, the list ends with an Unknown program.
func Unwrap(argv []string) []Command {
	if len(argv) == 0 {
		return nil
	}
	args := make([]arg, len(argv))
	for i, word := range argv {
		args[i] = literal(word)
	}
	source := strings.Join(argv, " ")
	line, err := analyse(Unknown, Unknown, func(w *walker, sc scope) {
		sc.typed = source
		w.run(nil, args, sc)
	})
	if err != nil {
		return append(line.Commands, Command{Words: []string{Unknown}, Dirs: []string{Unknown}, Source: source})
	}
	return line.Commands
}

// analyse walks a line. It walks it again if a later part turns out to affect an earlier one.
func analyse(dir, home string, walk func(*walker, scope)) (Line, error) {
	if !strings.HasPrefix(dir, "/") {
		dir = Unknown
	}
	if home == "" {
		home = Unknown
	}
	w := &walker{start: dir}
	walk(w, scope{dirs: folders{dir}, home: home})
	if facts := w.facts; w.err == nil && (facts.setsHome || facts.setsCDPath || facts.defers) {
		if facts.setsHome {
			home = Unknown
		}
		if facts.setsHome || facts.setsCDPath || facts.deferredMoves {
			facts.visited = facts.visited.with(Unknown)
		}
		w = &walker{start: dir, facts: facts, calledFrom: facts.visited}
		walk(w, scope{dirs: folders{dir}, home: home})
	}
	if w.facts.dirUnpredictable {
		for i, c := range w.line.Commands {
			w.line.Commands[i].Dirs = folders(c.Dirs).with(Unknown)
		}
		for i, r := range w.line.Redirects {
			w.line.Redirects[i].Dirs = folders(r.Dirs).with(Unknown)
		}
	}
	return w.line, w.err
}

// The parser drops NUL and takes a carriage return for a blank, where bash takes
// it for a letter. Both pass through the parser as Unicode noncharacters.
const (
	maskedUnknown = "\ufdd0"
	maskedReturn  = "\ufdd1"
)

func mask(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, Unknown, maskedUnknown), "\r", maskedReturn)
}

func unmask(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, maskedUnknown, Unknown), maskedReturn, "\r")
}

// parse returns the complete statements of script, and the text that their positions refer to.
func parse(script string) (source string, stmts []*syntax.Stmt, err error) {
	if strings.ContainsAny(script, maskedUnknown+maskedReturn) {
		return "", nil, errors.New("the command line holds a Unicode noncharacter")
	}
	source = mask(script)
	// The parser joins a comment that ends in a backslash to the next line, and bash does not. So blank those
	// backslashes and parse again, until a parse finds exactly the ones that were blanked.
	var mended []int
	for range 4 {
		text := []byte(source)
		for _, offset := range mended {
			text[offset] = ' '
		}
		stmts, err = statements(string(text))
		found := commentBackslashes(source, stmts)
		if slices.Equal(found, mended) {
			return source, stmts, err
		}
		mended = found
	}
	return source, stmts, errors.New("a comment ends in a backslash, which makes the next line ambiguous")
}

func statements(source string) (stmts []*syntax.Stmt, err error) {
	for stmt, stmtErr := range syntax.NewParser().StmtsSeq(newShallowReader(source)) {
		if stmtErr != nil {
			err = stmtErr
		} else if err == nil {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, err
}

// A shallowReader fails once its caller's stack is too deep. The parser is
// recursive and has no limit of its own, but it reads a little at a time.
type shallowReader struct{ text *strings.Reader }

func newShallowReader(s string) shallowReader { return shallowReader{strings.NewReader(s)} }

func (r shallowReader) Read(p []byte) (int, error) {
	const framesPerLevel = 50 // Brackets in arithmetic cost the most, at about 30.
	var frame [1]uintptr
	midway := r.text.Len() > 0 && int64(r.text.Len()) < r.text.Size()
	if midway && runtime.Callers(MaxNesting*framesPerLevel, frame[:]) > 0 {
		return 0, tooDeep()
	}
	return r.text.Read(p)
}

// script walks text that a command hands to a shell.
func (w *walker) script(text string, sc scope) outcome {
	if !w.spend(len(text)) {
		return stay(sc.dirs)
	}
	source, stmts, err := parse(text)
	if limit, ok := errors.AsType[*LimitError](err); ok {
		w.err = limit
	}
	inner := sc
	inner.source, inner.stdin = source, nil
	if err != nil || !known(text) {
		w.unknown(sc)
		return stay(w.list(stmts, inner).either().with(w.moveTo(Unknown)...))
	}
	return w.list(stmts, inner)
}

// expandable walks the substitutions in quoted text that bash expands after all.
func (w *walker) expandable(text string, sc scope) {
	if !slices.ContainsFunc([]string{"$(", "${", "`"}, func(s string) bool { return strings.Contains(text, s) }) {
		return
	}
	if !w.spend(len(text)) || !w.descend(&sc) {
		return
	}
	sc.source = mask(text)
	word, err := syntax.NewParser().Document(newShallowReader(sc.source))
	if err != nil {
		w.unknown(sc)
	} else if word != nil {
		w.substitutions(word, sc)
	}
}
