package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

// ErrBinary is Parse's error for what is not text, or is damaged UTF-16.
var ErrBinary = errors.New("it is a binary file")

// A File is a whole text file.
type File struct {
	// Text is the content as valid UTF-8, with no mark and "\n" for each line end.
	Text string

	mark   string
	wide   encoding.Encoding // UTF-16, or encoding.Nop
	body   []byte            // after mark and wide
	legacy bool              // new text is to be Windows-1252
}

// An Edit replaces a range of a File's Text.
type Edit = udiff.Edit

// Empty returns a File with nothing in it.
func Empty() *File { return &File{wide: encoding.Nop} }

// Parse decodes a file's bytes.
func Parse(data []byte) (*File, error) {
	f := Empty()
	switch f.mark = Mark(data); f.mark {
	case markUTF16LE:
		f.wide = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case markUTF16BE:
		f.wide = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	var err error
	if f.body, err = f.wide.NewDecoder().Bytes(data[len(f.mark):]); err != nil || Binary(f.body) {
		return nil, ErrBinary
	}
	if again, err := f.encode(f.body); err != nil || !bytes.Equal(again, data) {
		return nil, ErrBinary
	}
	f.legacy = f.mark == "" && mostlyLegacy(f.body)
	f.Text = Normalize(String(f.body))
	return f, nil
}

// Normalize gives s the line ends of a File's Text.
func Normalize(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// mostlyLegacy reports whether b is more likely Latin-1 than UTF-8 with a few stray bytes.
func mostlyLegacy(b []byte) bool {
	if utf8.Valid(b) {
		return false
	}
	lead := 0
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if b = b[size:]; size > 1 {
			lead--
		} else if r == utf8.RuneError {
			lead++
		}
	}
	return lead > 0
}

func (f *File) encode(body []byte) ([]byte, error) {
	data, err := f.wide.NewEncoder().Bytes(body)
	return append([]byte(f.mark), data...), err
}

// Form names what sets the file apart from plain UTF-8, or is "".
func (f *File) Form() string {
	var traits []string
	switch {
	case f.mark == markUTF8:
		traits = append(traits, "byte-order mark")
	case f.mark != "":
		traits = append(traits, "UTF-16 encoding")
	case f.legacy:
		traits = append(traits, "8-bit encoding")
	}
	if bytes.Contains(f.body, []byte("\r\n")) {
		traits = append(traits, "CRLF line ends")
	}
	return strings.Join(traits, " and ")
}

// Apply returns the file's bytes after edits, which are in order and do not
// overlap, and the unified diff of its Text. New text takes the file's encoding
// and the line ends of the lines that it replaces.
func (f *File) Apply(name string, edits []Edit) (data []byte, diff string, err error) {
	var fine []Edit
	for _, e := range edits {
		if !strings.Contains(e.New, "\n") && e.New != f.Text[e.Start:e.End] {
			fine = append(fine, e)
			continue
		}
		for _, part := range udiff.Lines(f.Text[e.Start:e.End], e.New) {
			fine = append(fine, Edit{Start: e.Start + part.Start, End: e.Start + part.End, New: part.New})
		}
	}
	s := splicer{File: f, out: make([]byte, 0, len(f.body))}
	for _, e := range fine {
		if err := s.splice(narrow(f.Text, e)); err != nil {
			return nil, "", err
		}
	}
	if data, err = f.encode(append(s.out, f.body[s.at:]...)); err != nil {
		return nil, "", err
	}
	diff, err = unified(name, f.Text, fine)
	return data, diff, err
}

func unified(name, text string, edits []Edit) (string, error) {
	if int64(len(edits))*int64(len(text)) > 1<<30 { // ToUnified takes time in proportion to this
		after, err := udiff.Apply(text, edits)
		if err != nil {
			return "", err
		}
		edits = udiff.Lines(text, after)
	}
	return udiff.ToUnified(name, name, text, edits, udiff.DefaultContextLines)
}

// narrow trims from both ends of e the text that it does not change.
func narrow(text string, e Edit) Edit {
	for e.New != "" {
		_, first := utf8.DecodeRuneInString(e.New)
		_, last := utf8.DecodeLastRuneInString(e.New)
		switch old := text[e.Start:e.End]; {
		case strings.HasPrefix(old, e.New[:first]):
			e.Start, e.New = e.Start+first, e.New[first:]
		case strings.HasSuffix(old, e.New[len(e.New)-last:]):
			e.End, e.New = e.End-last, e.New[:len(e.New)-last]
		default:
			return e
		}
	}
	return e
}

// A splicer moves through a File's body and Text together.
type splicer struct {
	*File
	out        []byte
	at, textAt int
	newline    int  // the index in body of the next "\n", once it has been looked for
	crlf       bool // how the line that it ends does so
}

// advance moves to an offset in Text and returns the bytes passed.
func (s *splicer) advance(to int) []byte {
	from := s.at
	for s.textAt < to {
		r, size := DecodeRune(s.body[s.at:])
		if r == '\r' && s.Text[s.textAt] == '\n' {
			size++
		}
		s.at, s.textAt = s.at+size, s.textAt+utf8.RuneLen(r)
	}
	return s.body[from:s.at]
}

// endsInCRLF tells how the line at an index of body ends; the last line follows the one before.
func (s *splicer) endsInCRLF(at int) bool {
	if at >= s.newline {
		i := bytes.IndexByte(s.body[at:], '\n')
		if s.newline = at + i; i < 0 {
			s.newline = len(s.body) + 1
			i = bytes.LastIndexByte(s.body, '\n') - at
		}
		s.crlf = at+i > 0 && s.body[at+i-1] == '\r'
	}
	return s.crlf
}

func (s *splicer) splice(e Edit) error {
	s.out = append(s.out, s.advance(e.Start)...)
	line := s.at // the replaced line that the next new one is paired with
	s.advance(e.End)
	for _, r := range e.New {
		switch {
		case r == '\n':
			if s.endsInCRLF(line) {
				s.out = append(s.out, '\r')
			}
			s.out = append(s.out, '\n')
			if s.newline+1 < s.at {
				line = s.newline + 1
			}
		case s.legacy:
			b, ok := charmap.Windows1252.EncodeRune(r)
			if !ok {
				return fmt.Errorf("the file is not UTF-8, and its 8-bit encoding has no %q; "+
					"use other characters, or convert it first with iconv", r)
			}
			s.out = append(s.out, b)
		default:
			s.out = utf8.AppendRune(s.out, r)
		}
	}
	return nil
}
