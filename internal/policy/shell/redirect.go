package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) redirect(r *syntax.Redirect, sc scope) {
	if r.N != nil && strings.HasPrefix(r.N.Value, "{") {
		w.sideAssign(strings.Trim(r.N.Value, "{}"), sc)
	}
	if file, ok := w.opens(r, sc); ok {
		w.line.Redirects = append(w.line.Redirects, file)
		if sc.rerooted {
			file.Target = Unknown
			w.line.Redirects = append(w.line.Redirects, file)
		}
	}
	w.substitutions(r.Word, sc)
	if misreadHereDocument(r, sc) {
		w.unknown(sc)
	}
	if r.Hdoc != nil && !quotesBody(r) {
		w.substitutions(r.Hdoc, sc)
	}
}

// opens returns the file that r opens, if it opens one.
func (w *walker) opens(r *syntax.Redirect, sc scope) (Redirect, bool) {
	file := Redirect{Target: Unknown, Dirs: sc.dirs, Elevated: sc.elevated}
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.DplIn:
		return file, false
	case syntax.RdrIn:
		file.Read = true
	case syntax.RdrInOut:
		file.Read, file.Write = true, true
	default:
		file.Write = true
	}
	if _, pipe := r.Word.Parts[0].(*syntax.ProcSubst); pipe && len(r.Word.Parts) == 1 {
		return file, false
	}
	if args := w.expand(r.Word, sc); len(args) == 1 {
		file.Target = args[0].path
	}
	if r.Op == syntax.DplOut {
		if isNumber(strings.TrimSuffix(file.Target, "-")) || file.Target == "-" {
			return file, false
		}
		// Bash expands the target of >& a second time.
		if strings.ContainsAny(file.Target, "$`\\'\"*?[{~(") {
			w.expandable(file.Target, sc)
			file.Target = Unknown
		}
	}
	return file, file.Target != ""
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// hereText returns the text that redirections feed to standard input, if that is where it comes from.
func hereText(redirs []*syntax.Redirect) *string {
	for _, r := range slices.Backward(redirs) {
		input := strings.HasPrefix(r.Op.String(), "<")
		if r.N != nil {
			input = strings.Trim(r.N.Value, "0") == ""
		}
		switch {
		case !input:
			continue
		case r.Op == syntax.WordHdoc:
			return new(flatten(r.Word))
		case r.Op == syntax.Hdoc, r.Op == syntax.DashHdoc:
			return new(hereDocument(r))
		}
		break
	}
	return nil
}

// quotesBody reports whether a here-document's delimiter keeps its body from being expanded.
func quotesBody(r *syntax.Redirect) bool {
	delimiter := r.Word.Lit()
	return delimiter == "" || strings.Contains(delimiter, `\`)
}

func hereDocument(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	quoted := quotesBody(r)
	var body strings.Builder
	for _, part := range r.Hdoc.Parts {
		switch lit, ok := part.(*syntax.Lit); {
		case !ok:
			body.WriteString(Unknown)
		case quoted:
			body.WriteString(unmask(lit.Value))
		default:
			body.WriteString(unescape(unmask(lit.Value), "$`\\"))
		}
	}
	if r.Op == syntax.Hdoc {
		return body.String()
	}
	var trimmed strings.Builder
	for line := range strings.Lines(body.String()) {
		trimmed.WriteString(strings.TrimLeft(line, "\t"))
	}
	return trimmed.String()
}
