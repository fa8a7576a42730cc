package tool

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed" // for the description
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agnivade/levenshtein"

	"ambit/internal/agent/transcript"
	"ambit/internal/host/files/fspath"
	"ambit/internal/host/files/safefile"
	"ambit/internal/host/files/textfile"
	"ambit/internal/policy/effect"
	"ambit/internal/redact"
)

//go:embed read.md
var readDescription string

// Read is the tool that shows a file or lists a folder.
func (w *View) Read() Tool {
	const schema = `{"type":"object","properties":{"filePath":{"type":"string"},` +
		`"offset":{"type":"integer","description":"First line, from 1; -50 reads the last 50"},` +
		`"limit":{"type":"integer","description":"Number of lines"}},"required":["filePath"]}`
	return Tool{Tool: function("read", readDescription, schema), Permission: effect.Read, Plan: w.planRead}
}

func (w *View) planRead(arguments json.RawMessage) (*Plan, error) {
	var args struct {
		fileArgument
		Offset Int `json:"offset"`
		Limit  Int `json:"limit"`
	}
	if err := Decode(arguments, &args); err != nil {
		return nil, err
	}
	p, err := w.resolveFile(args.fileArgument)
	if err != nil {
		return nil, err
	}
	root := w.readsAsRoot(p)
	run := func(ctx context.Context, pass Pass) (Result, error) {
		result, err := w.read(ctx, pass, p, root, w.newPage(int64(args.Offset), int(args.Limit)))
		if errors.Is(err, fs.ErrNotExist) {
			if near := w.nearNames(p, pass); near != "" {
				return Result{}, fmt.Errorf("cannot read %s: %w. Did you mean %s?",
					w.printed(p.Typed), syscall.ENOENT, near)
			}
		}
		if err != nil {
			return Result{}, w.fileError("read", p, err)
		}
		return result, nil
	}
	effects := []effect.Effect{{Permission: effect.Read, Path: p, Root: root}}
	plan := &Plan{Title: w.short(p.Typed), Effects: effects, Run: onlyLooking(run)}
	if root {
		plan.Prepare = w.checkSudo("read", p)
	}
	return plan, nil
}

func (w *View) read(ctx context.Context, pass Pass, p fspath.Path, root bool, pg *page) (result Result, err error) {
	open, list := safefile.Open, fspath.List
	if root {
		session := w.Sudo(pass).Reader(ctx, p.Real)
		defer session.Close()
		if p, err = learnKind(ctx, pass, session, p); err != nil {
			return Result{}, err
		}
		open, list = session.Open, session.List
		defer func() { result.Display.Summary += asRoot }()
	}
	if p.Folder {
		return readFolder(ctx, list, p, pg)
	}
	return w.readFile(ctx, open, p, pg)
}

func (w *View) readFile(
	ctx context.Context, open func(string) (*safefile.File, error), p fspath.Path, pg *page,
) (Result, error) {
	f, err := open(p.Real)
	if err != nil {
		return Result{}, err
	}
	defer f.Close()
	if isImage(f) {
		return readImage(f)
	}
	if pg.first < 0 {
		lines, err := openLines(ctx, p.Real, f, f.Size())
		if err == nil {
			_, err = lines.skip(allLines)
		}
		if err != nil {
			return Result{}, err
		}
		pg.fromEnd(lines.passed)
		if err := f.Rewind(); err != nil {
			return Result{}, err
		}
	}
	// A file that could be edited is read to its end, to learn its hash and its length.
	hash, whole := sha256.New(), f.Size() <= maxEditable && !textfile.Zipped(p.Real)
	source := io.Reader(f)
	if whole {
		source = io.TeeReader(f, hash)
	}
	lines, err := openLines(ctx, p.Real, source, f.Size())
	if err != nil {
		return Result{}, err
	}
	ended, err := pg.fill(lines)
	if err == nil && !ended && whole {
		ended, err = lines.skip(allLines)
	}
	if err != nil {
		return Result{}, err
	}
	if err := ctx.Err(); err != nil { // The model will not get this page.
		return Result{}, err
	}
	if !textfile.Zipped(p.Real) {
		w.noteRead(p.Real, version(hash.Sum(nil)), lines.passed, pg)
	}
	if !ended {
		return pg.result("line", -1)
	}
	return pg.result("line", lines.passed)
}

func readFolder(
	ctx context.Context, list func(string, func(fs.DirEntry) bool) error, p fspath.Path, pg *page,
) (Result, error) {
	var names []string
	err := list(p.Real, func(entry fs.DirEntry) bool {
		name := quoteName(notHome(entry.Name()))
		if entry.IsDir() {
			name += "/"
		}
		names = append(names, name)
		return ctx.Err() == nil
	})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return Result{}, err
	}
	slices.Sort(names)
	total := int64(len(names))
	if pg.first < 0 {
		pg.fromEnd(total)
	}
	for _, name := range names[min(pg.first-1, total):] {
		if !pg.add(name) {
			break
		}
	}
	return pg.result("entry", total)
}

// nearNames returns up to three readable neighbours of p that its name may be a slip for.
func (w *Workspace) nearNames(p fspath.Path, pass Pass) string {
	dir, err := fspath.Resolve("/", filepath.Dir(p.Typed))
	if err != nil || !mayRead(pass)(dir) {
		return ""
	}
	want := strings.ToLower(filepath.Base(p.Typed))
	stem := func(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }
	var near []string
	budget := 10_000
	_ = fspath.List(dir.Real, func(entry fs.DirEntry) bool { // without a listing there is just no suggestion
		name := strings.ToLower(entry.Name())
		if stem(want) != "" && stem(name) == stem(want) ||
			levenshtein.ComputeDistance(name, want) <= min(2, len(want)/3) {
			if q, err := fspath.Resolve(dir.Typed, entry.Name()); err == nil && q.Real != p.Real && mayRead(pass)(q) {
				near = append(near, w.printed(q.Typed))
			}
		}
		budget--
		return budget > 0
	})
	slices.Sort(near)
	return strings.Join(near[:min(len(near), 3)], " or ")
}

func mayRead(pass Pass) func(fspath.Path) bool {
	return func(p fspath.Path) bool { return pass.Allows(effect.Effect{Permission: effect.Read, Path: p}) }
}

// A page is the rows of a file or folder that fit in one result.
type page struct {
	first       int64 // the number of rows[0]; until fromEnd, a negative one counts from the end
	limit, room int   // rows and bytes still free
	width       int   // of one row
	tail        bool  // if room runs out, the earliest rows give way
	cut         bool  // a row is only the start of its line
	rows        []string
	secrets     *redact.Redactor
}

func (w *Workspace) newPage(offset int64, limit int) *page {
	if offset == 0 {
		offset = 1
	}
	pg := &page{
		first: offset, limit: w.maxLines(), room: w.maxBytes(), width: min(maxLineWidth, w.maxBytes()/2),
		secrets: w.secrets(),
	}
	if pg.tail = offset < 0 && (limit <= 0 || int64(limit) >= -offset); pg.tail {
		pg.first = max(offset, -int64(pg.limit))
	} else if limit > 0 {
		pg.limit = min(limit, pg.limit)
	}
	return pg
}

func (pg *page) fromEnd(total int64) { pg.first = max(1, total+pg.first+1) }

// add reports whether row found a place.
func (pg *page) add(row string) bool {
	for pg.tail && len(row) >= pg.room && len(pg.rows) > 0 {
		pg.room, pg.first, pg.rows = pg.room+len(pg.rows[0])+1, pg.first+1, pg.rows[1:]
	}
	if pg.limit == 0 || len(row) >= pg.room && len(pg.rows) > 0 {
		return false
	}
	pg.rows, pg.limit, pg.room = append(pg.rows, row), pg.limit-1, pg.room-len(row)-1
	return true
}

// fill adds numbered lines, and reports whether they ran out before the room did.
func (pg *page) fill(lines *lineReader) (ended bool, err error) {
	first := pg.first
	if ended, err := lines.skip(first - 1 - lookBehind); ended || err != nil {
		return ended, err
	}
	var seen []byte // the page and what is above it, which may show a secret in the page for one
	defer func() {
		if pg.first > 1 {
			pg.secrets.Learn(string(seen))
		}
	}()
	for {
		line, size, err := lines.next(pg.width + lookAround)
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
		var note string
		if size > int64(pg.width) {
			_, end := pg.secrets.Whole(string(line), 0, pg.width)
			line, note = textfile.WholeRunes(line[:end]), fmt.Sprintf("... [line cut: it has %s]", byteSize(size))
		}
		seen = append(append(seen, line...), '\n')
		text := textfile.String(bytes.ReplaceAll(line, []byte{0}, []byte("␀")))
		if lines.passed >= first && !pg.add(fmt.Sprintf("%d: %s%s", lines.passed, text, note)) {
			return false, nil
		}
		pg.cut = pg.cut || note != "" && lines.passed >= first
	}
}

// result ends the page with where it stands among total rows, or -1 if that is not known.
func (pg *page) result(noun string, total int64) (Result, error) {
	last := pg.first + int64(len(pg.rows)) - 1
	rows := pg.rows
	switch {
	case total == 0:
		rows = append(rows, "(empty)")
	case len(rows) == 0:
		return Result{}, fmt.Errorf("offset %d is past its end: it has %s", pg.first, count(total, noun))
	case total < 0:
		rows = append(rows, fmt.Sprintf("(Shown: %d-%d. Go on with offset=%d, or see the end with offset=-50.)",
			pg.first, last, last+1))
	case last < total:
		rows = append(rows, fmt.Sprintf("(Shown: %d-%d of %s. Go on with offset=%d.)",
			pg.first, last, count(total, noun), last+1))
	case pg.first > 1:
		rows = append(rows, fmt.Sprintf("(Shown: %d-%d, the end.)", pg.first, last))
	}
	output := strings.Join(rows, "\n")
	if pg.first > 1 {
		output = pg.secrets.Mark(output)
	}
	return Result{Output: output, Display: transcript.Display{Summary: count(len(pg.rows), noun)}}, nil
}
