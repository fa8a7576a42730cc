package saved

import (
	"bytes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"hash/maphash"
	"io"
	"iter"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	maxExtent = 1 << 20
	// Files between these sizes are stored as differences, though only the first few of a part: a command that
	// rewrites many is not making small edits.
	minShared, maxShared, sharedPerPart = 64 << 10, 16 << 20, 8
)

// A Content is a saved copy of a file's bytes. What no extent covers is a hole.
type Content struct {
	size    int64
	blob    string // a file of the part with a whole copy: a reflink, or the base of a difference
	extents []extent
	part    *part
}

// An extent says that length bytes at an offset of the file are found at from, in the pack or the blob.
type extent struct {
	at, length, from int64
	sum              uint32 // zero if it is not known, as for a reflink
	inBlob           bool
}

// crypt encrypts or decrypts in place the bytes at an offset of one of a part's files, whose names are random.
func (k key) crypt(data []byte, name string, at int64) {
	if k.block == nil {
		return
	}
	iv := sha256.Sum256([]byte(name))
	binary.BigEndian.PutUint64(iv[8:], uint64(at/16))
	stream := cipher.NewCTR(k.block, iv[:16])
	stream.XORKeyStream(iv[:at%16], iv[:at%16])
	stream.XORKeyStream(data, data)
}

// each passes on the copy's data in order, checked against its sums.
func (c *Content) each(use func(at int64, data []byte) error) error {
	var buffer []byte
	for _, e := range c.extents {
		name := c.part.packName()
		if e.inBlob {
			name = c.blob
		}
		f, err := c.part.file(name)
		if err != nil {
			return err
		}
		if int64(len(buffer)) < e.length {
			buffer = make([]byte, e.length)
		}
		data := buffer[:e.length]
		_, err = f.ReadAt(data, e.from)
		c.part.key.crypt(data, name, e.from)
		if err != nil || e.sum != 0 && e.sum != crc32.ChecksumIEEE(data) {
			return errors.Join(errors.New("the saved copy is damaged"), err)
		}
		if err := use(e.at, data); err != nil {
			return err
		}
	}
	return nil
}

// dataOf yields the offset and length of each piece of a file that is not a hole.
func dataOf(f *os.File, size int64) iter.Seq2[int64, int64] {
	return func(yield func(int64, int64) bool) {
		for at := int64(0); at < size; {
			end := size
			if size > 4096 {
				start, err := f.Seek(at, unix.SEEK_DATA)
				if errors.Is(err, unix.ENXIO) {
					return
				}
				if hole, holeErr := f.Seek(start, unix.SEEK_HOLE); err == nil && holeErr == nil && hole > start {
					at, end = start, min(hole, size)
				}
			}
			for ; at < end; at = min(at+maxExtent, end) {
				if !yield(at, min(maxExtent, end-at)) {
					return
				}
			}
		}
	}
}

// fingerprint sums the first and last bytes of a file's first size bytes. It is never zero.
func fingerprint(f io.ReaderAt, size int64) (uint32, error) {
	n := min(size, 4096)
	ends := make([]byte, 2*n)
	_, err := f.ReadAt(ends[:n], 0)
	if err == nil {
		_, err = f.ReadAt(ends[n:], size-n)
	}
	return crc32.ChecksumIEEE(ends) | 1, err
}

// pack adds data, which it overwrites, to the pack as a piece of c.
func (w *Writer) pack(c *Content, at int64, data []byte) error {
	e := extent{at: at, length: int64(len(data)), sum: crc32.ChecksumIEEE(data)}
	e.from = w.packed.Add(e.length) - e.length
	w.part.key.crypt(data, w.part.packName(), e.from)
	c.extents = append(c.extents, e)
	_, err := w.packFile.WriteAt(data, e.from)
	return err
}

// copyOf saves a file's bytes, and returns how much room that took.
func (w *Writer) copyOf(f File, rewritten bool) (c *Content, room int64, err error) {
	c = &Content{size: f.Stat.Size, part: w.part}
	if c.size == 0 {
		return c, 0, nil
	}
	source, err := f.Open(unix.O_RDONLY)
	if err != nil {
		return nil, 0, err
	}
	defer source.Close()
	if rewritten && sharable(f.Stat) && w.shared.Add(1) <= sharedPerPart {
		data := make([]byte, c.size)
		if _, err := source.ReadAt(data, 0); err != nil {
			return nil, 0, err
		}
		room, err = w.difference(c, f.Path, data)
		return c, room, err
	}
	cloned := c.size >= minShared && w.clone(c, source)
	buffer := w.buffers.Get().(*[maxExtent]byte)
	defer w.buffers.Put(buffer)
	for at, length := range dataOf(source, c.size) {
		room += length
		if cloned {
			c.extents = append(c.extents, extent{at: at, length: length, from: at, inBlob: true})
			continue
		}
		if _, err = source.ReadAt(buffer[:length], at); err == nil {
			err = w.pack(c, at, buffer[:length])
		}
		if err != nil {
			w.discard(c)
			return nil, 0, err
		}
	}
	return c, room, nil
}

func sharable(s *unix.Stat_t) bool {
	return s.Size >= minShared && s.Size <= maxShared && s.Blocks*512 >= s.Size
}

func (w *Writer) clone(c *Content, source *os.File) bool {
	if w.part.key.block != nil || w.noReflinks.Load() {
		return false
	}
	name := rand.Text()
	blob, err := os.OpenFile(w.part.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false
	}
	defer blob.Close()
	if reflink(blob, source) != nil {
		w.noReflinks.Store(true)
		_ = os.Remove(blob.Name())
		return false
	}
	c.blob = name
	return true
}

// discard frees a copy's room, and returns how much that was.
func (w *Writer) discard(c *Content) (freed int64) {
	if c.blob != "" {
		_ = os.Remove(w.part.path(c.blob))
	}
	for _, e := range c.extents {
		if !e.inBlob && punch(w.packFile, e.from, e.length) == nil {
			freed += e.length
		}
	}
	return freed
}

// difference saves data against the session's last whole copy of the same path, or else as the next whole copy.
// The part has its own link to that base, so parts can be dropped in any order.
func (w *Writer) difference(c *Content, path string, data []byte) (room int64, err error) {
	mac := hmac.New(sha256.New, w.part.Key)
	mac.Write([]byte(path))
	session := filepath.Dir(w.part.dir)
	pointer := filepath.Join(session, ".base-"+hex.EncodeToString(mac.Sum(nil)[:16]))
	var base []byte
	if last, err := os.Readlink(pointer); err == nil {
		c.blob = filepath.Base(last)
		err = os.Link(filepath.Join(session, last), w.part.path(c.blob))
		if err == nil { // A base that this part has already is not shared again, so each copy can be dropped alone.
			base, _ = os.ReadFile(w.part.path(c.blob))
			w.part.key.crypt(base, c.blob, 0)
		}
	}
	pieces, fresh := match(base, data)
	room = fresh + c.size/32 // a share of the base, which may outlive the part that paid for it
	if fresh > c.size/16 {
		if base != nil {
			_ = os.Remove(w.part.path(c.blob))
		}
		c.blob, room = rand.Text(), c.size
		pieces, _ = match(data, data)
		sealed := bytes.Clone(data)
		w.part.key.crypt(sealed, c.blob, 0)
		if err := writeSynced(w.part.path(c.blob), sealed); err != nil {
			return 0, err
		}
	}
	for _, e := range pieces {
		piece := data[e.at : e.at+e.length]
		if e.inBlob {
			e.sum = crc32.ChecksumIEEE(piece)
			c.extents = append(c.extents, e)
		} else if err := w.pack(c, e.at, piece); err != nil {
			return 0, err
		}
	}
	_ = os.Remove(pointer)
	_ = os.Symlink(filepath.Join(w.part.ID, c.blob), pointer) // Without it the next copy is a whole one.
	return room, nil
}

func writeSynced(name string, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = os.Remove(name)
	}
	return err
}

// match describes data as pieces of base and fresh pieces, and counts the fresh bytes.
func match(base, data []byte) (pieces []extent, fresh int64) {
	seed, index := maphash.MakeSeed(), map[uint64]int64{}
	for at, chunk := range chunks(base) {
		index[maphash.Bytes(seed, chunk)] = at
	}
	var next int64 // where the last match ended
	for at, chunk := range chunks(data) {
		e := extent{at: at, length: int64(len(chunk)), from: next}
		if !bytes.HasPrefix(base[e.from:], chunk) {
			e.from = index[maphash.Bytes(seed, chunk)]
		}
		if e.inBlob = bytes.HasPrefix(base[e.from:], chunk); e.inBlob {
			next = e.from + e.length
		} else {
			fresh += e.length
		}
		if n := len(pieces) - 1; n >= 0 && pieces[n].inBlob == e.inBlob && pieces[n].length+e.length <= maxExtent &&
			(!e.inBlob || pieces[n].from+pieces[n].length == e.from) {
			pieces[n].length += e.length
		} else {
			pieces = append(pieces, e)
		}
	}
	return pieces, fresh
}

// chunks cuts data where a rolling hash says so, which lets the cuts fall in step again after an insertion.
func chunks(data []byte) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		start, hash := 0, uint64(0)
		for i, b := range data {
			hash = hash<<1 + (uint64(b)+1)*0x9e3779b97f4a7c15
			if n := i + 1 - start; n >= 64 && hash>>56 == 0 || n == 4096 || i == len(data)-1 {
				if !yield(int64(start), data[start:i+1]) {
					return
				}
				start = i + 1
			}
		}
	}
}
