package digest

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	rare        = 3 // A shape with no more lines than this is rare.
	rareWidth   = 1000
	commonWidth = 240
	minWidth    = 120
	commonest   = 5 // So many shapes are shown for their count alone, in up to a third of the room.
)

// A Row is a line that stands for all those of its shape.
type Row struct {
	Line  int64 // its number, from 1
	Count int64 // of the lines of its shape in the whole text
	// Context[From:To] is what to show. The rest is the text around it, by which a secret in it may be known.
	Context  string
	From, To int
}

// Format returns the row as a line, with text for Context[From:To].
func (r Row) Format(text string) string {
	label := strconv.FormatInt(r.Line, 10)
	if r.Count > 1 {
		label += " (x" + strconv.FormatInt(r.Count, 10) + ")"
	}
	if r.From > 0 && r.Context[r.From-1] != '\n' {
		text = "..." + text
	}
	if rest := strings.TrimLeft(r.Context[r.To:], "\r"); rest != "" && rest[0] != '\n' {
		text += "..."
	}
	return label + ": " + text + "\n"
}

// Rows ends the text. It returns the rows for the part between two offsets, the most telling first:
// about as many as fit in room bytes, and a few to spare.
func (d *Digest) Rows(from, to int64, room int) []Row {
	d.advance(len(d.buf))
	d.joinFamilies()
	all := slices.DeleteFunc(d.sorted(byCount), func(s *shape) bool { return s.end <= from || s.offset >= to })
	var rows []Row
	used := 0
	add := func(s *shape) {
		width := rareWidth
		if s.count > rare && s.level < failure {
			width = commonWidth
		}
		row := s.row(min(width, max(room/3, minWidth)), to)
		rows = append(rows, row)
		used += len(row.Format("")) + row.To - row.From
	}
	common := 0
	for common < min(commonest, len(all)) && all[common].count > rare {
		common++
	}
	rest := slices.Clone(all[common:])
	slices.SortFunc(rest, byInterest)
	if len(rest) > 0 { // In a very small room, it is the one to show.
		add(rest[0])
		rest = rest[1:]
	}
	limit := used + room/3
	for i, s := range all[:common] {
		if i == 0 || used+commonWidth <= limit {
			add(s)
		} else {
			rest = append(rest, s)
		}
	}
	slices.SortFunc(rest, byInterest)
	for _, s := range rest {
		if used < 2*room {
			add(s)
		}
	}
	return rows
}

// byInterest puts alarming lines first. A rare line counts as more alarming than a common warning.
func byInterest(a, b *shape) int {
	interest := func(s *shape) int {
		if s.count <= rare {
			return s.rank + maxNovel/2 + 1
		}
		return s.rank
	}
	return cmp.Or(interest(b)-interest(a), byCount(a, b))
}

// joinFamilies merges into each family the shapes that were seen before the family was recognised.
func (d *Digest) joinFamilies() {
	for _, s := range d.sorted(byPlace) {
		for i, term := range s.terms {
			family := d.shapes[familyKey(s.key, term, i)]
			if family == nil || s.level != family.level {
				continue
			}
			family.count += s.count
			family.end = max(family.end, s.end)
			if s.offset < family.offset {
				family.example, family.rank = s.example, max(s.rank, family.rank)
			}
			delete(d.shapes, s.key)
			break
		}
	}
}

// row shows at most width bytes around the example's most alarming word, and nothing past the offset end.
func (s *shape) row(width int, end int64) Row {
	last := s.from + int(min(int64(s.to-s.from), end-s.offset))
	from := s.from
	if s.focus-from > width*2/3 {
		from = max(from, min(s.focus-width/3, last-width))
	}
	to := min(last, from+width)
	for i := 1; i < utf8.UTFMax && from < to && !utf8.RuneStart(s.text[from]); i++ {
		from++
	}
	for i := 1; i < utf8.UTFMax && from < to && to < len(s.text) && !utf8.RuneStart(s.text[to]); i++ {
		to--
	}
	return Row{Line: s.line, Count: s.count, Context: s.text, From: from, To: to}
}

// Contexts yields the text around the first line of each shape that began at or after an offset.
func (d *Digest) Contexts(from int64) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range d.shapes {
			if s.offset >= from && !yield(s.text) {
				return
			}
		}
	}
}
