package tool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"ambit/internal/host/tool/digest"
	"ambit/internal/redact"
)

const (
	maxSavedFile  = 16 << 20
	maxSavedTotal = 256 << 20
	maxSavedFiles = 1000
	savedPrefix   = "output-"
)

// An Output collects text of any length in bounded memory and disk. It is safe for concurrent use.
type Output struct {
	dir                string
	maxLines, maxBytes int
	cutBytes           int // the size of a result that is cut
	headBytes          int // and of its head
	secrets            *redact.Redactor
	before             string // the end of what the same command wrote earlier

	mu         sync.Mutex
	head, tail []byte // the start and the end, each with more than is shown
	size       int64
	lines      int64
	digest     *digest.Digest // of all of it, once it is too long
	file       *os.File
	saved      int64
	saveErr    error
	finished   bool
	text, name string
}

// NewOutput returns an empty Output. The caller must call its Finish.
func (w *Workspace) NewOutput() *Output {
	return &Output{
		dir: w.OutputDir, maxLines: w.maxLines(), maxBytes: w.maxBytes(), secrets: w.secrets(),
		cutBytes: w.cutBytes(), headBytes: w.cutBytes() / 6,
	}
}

// newDocument returns an Output for prose, which is read from its start and has no noise to leave out.
func (w *Workspace) newDocument() *Output {
	o := w.NewOutput()
	o.cutBytes, o.headBytes = o.maxBytes, o.maxBytes/2
	return o
}

// Write never fails, so a full disk does not end the command that is writing.
// What comes after Finish is dropped.
func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished {
		return len(p), nil
	}
	o.size += int64(len(p))
	o.lines += int64(bytes.Count(p, []byte("\n")))
	keep := max(o.maxBytes, o.maxBytes/2+lookAround)
	n := min(len(p), keep-len(o.head))
	o.head = append(o.head, p[:n]...)
	if n < len(p) {
		o.save(p[n:])
	}
	if len(o.tail) > 2*keep {
		o.tail = append(o.tail[:0], o.tail[len(o.tail)-keep:]...)
	}
	if len(p) >= keep {
		o.tail = o.tail[:0]
	}
	o.tail = append(o.tail, p[max(0, len(p)-keep):]...)
	return len(p), nil
}

// save adds p to the digest and the file, which it first makes and fills with the head.
func (o *Output) save(p []byte) {
	if o.digest == nil {
		o.digest = digest.New()
		o.file, o.saveErr = createSaved(o.dir, ".txt")
		o.save(o.head)
	}
	_, _ = o.digest.Write(p)
	if o.saveErr == nil && o.saved < maxSavedFile {
		var n int
		n, o.saveErr = o.file.Write(p[:min(int64(len(p)), maxSavedFile-o.saved)])
		o.saved += int64(n)
	}
}

// Finish returns the text as valid UTF-8. If it is too long, only its head, a digest and
// its tail are returned, and file, unless it could not be written, holds the rest.
func (o *Output) Finish() (text, file string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.finished {
		o.finished = true
		o.finish()
	}
	return o.text, o.name
}

func (o *Output) finish() {
	if len(o.tail) > 0 && o.tail[len(o.tail)-1] != '\n' {
		o.lines++
	}
	o.text = validText(o.head)
	if o.before != "" {
		o.secrets.Learn(o.before + o.text)
	}
	if o.size <= int64(o.maxBytes) && len(o.text) <= o.maxBytes && o.lines <= int64(o.maxLines) {
		if o.before != "" {
			o.text = o.secrets.Mark(o.text)
		}
		return
	}
	o.save(nil)
	if o.file != nil {
		o.saveErr = errors.Join(o.saveErr, o.file.Close())
		if o.name = o.file.Name(); o.saveErr != nil {
			_ = os.Remove(o.name) // on a full disk, the room is worth more than half a file
			o.name = ""
		}
	}
	var where string
	switch {
	case o.saveErr != nil:
		where = fmt.Sprintf("It could not be saved (%v); ask for less", o.saveErr)
	case o.saved < o.size:
		where = fmt.Sprintf("Use grep or read on its first %s, saved in %s", byteSize(o.saved), o.name)
	default:
		where = "Use grep or read on all of it in " + o.name
	}
	o.text = o.cut(where)
	o.digest = nil
}

// createSaved makes a file in dir, after removing the oldest to leave room for it.
func createSaved(dir, suffix string) (*os.File, error) {
	if dir == "" {
		return nil, errors.New("there is no folder for it")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), savedPrefix) })
	slices.Reverse(entries) // names sort by time
	total := int64(maxSavedFile)
	for i, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
		if total > maxSavedTotal || i+1 >= maxSavedFiles {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // another session may have been first
		}
	}
	return os.CreateTemp(dir, fmt.Sprintf("%s%013x-*%s", savedPrefix, time.Now().UnixMicro(), suffix))
}

// Keep saves a file beside long output, within the same limits, and returns its path.
func (w *Workspace) Keep(name string, data []byte) (string, error) {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name[max(len(name)-120, 0):])
	f, err := createSaved(w.OutputDir, "-"+name)
	if err != nil {
		return "", err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return f.Name(), nil
}
