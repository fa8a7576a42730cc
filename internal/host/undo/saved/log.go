package saved

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

const logHeader = "ambit undo 1\n"

// The kinds of record that are not changes.
const (
	opFolder   Op = iota + 32 // a folder's state before its entries change
	opDone                    // change Seq was made, and left the inode Old.ID
	opCancel                  // change Seq was not made
	opStamp                   // how a file was left
	opSame                    // a stamp of a file that did not change, and whose copy is dropped
	opRestored                // an undo of the parts that begin with To has brought Path back
	opEnd                     // the writer has closed the part
	opDied                    // the writer was last alive at Time
	opUnsaved                 // a change to Path has no record, because of Lost
)

// A record is one entry of a part's log.
type record struct {
	Op       Op
	Seq      uint64
	Time     int64
	Path, To string
	Old      Stat
	Made     bool // the part made this inode, so it saved nothing
	HasAttrs bool
	Attrs    []Attr
	Target   string // a symbolic link's text, a stamp's digest or, of a Link, what To is to an opRestored
	Lost     Reason
	Held     string // a hard link to the inode: a name in the part, or a path in a side folder
	Tail     uint32 // the fingerprint of a file that is only appended to
	Copy     *Content

	part *part
	left ID // from opDone
}

// A codec writes or reads fields, so that one list of them describes both directions.
type codec struct {
	data            []byte
	reading, broken bool
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int64 | ~int](c *codec, fields ...*T) {
	for _, field := range fields {
		if !c.reading {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
			continue
		}
		value, n := binary.Uvarint(c.data)
		c.broken = c.broken || n <= 0
		*field, c.data = T(value), c.data[max(n, 0):]
	}
}

func (c *codec) length(n int) int {
	number(c, &n)
	if c.reading && (n < 0 || n > len(c.data)) {
		c.broken = true
		return 0
	}
	return n
}

func (c *codec) text(fields ...*string) {
	for _, field := range fields {
		n := c.length(len(*field))
		if c.reading {
			*field, c.data = string(c.data[:n]), c.data[n:]
		} else {
			c.data = append(c.data, *field...)
		}
	}
}

func (c *codec) flag(field *bool) {
	var n uint8
	if *field {
		n = 1
	}
	number(c, &n)
	*field = n == 1
}

func list[T any](c *codec, items *[]T) []T {
	if n := c.length(len(*items)); c.reading && n > 0 {
		*items = make([]T, n)
	}
	return *items
}

func (r *record) code(c *codec) {
	number(c, &r.Op)
	number(c, &r.Seq, &r.Old.Dev, &r.Old.Ino, &r.Old.Links, &r.Old.Device)
	number(c, &r.Time, &r.Old.Size, &r.Old.Mtime, &r.Old.Ctime)
	number(c, &r.Old.Mode, &r.Old.UID, &r.Old.GID, &r.Tail)
	c.text(&r.Path, &r.To, &r.Target, &r.Held, (*string)(&r.Lost))
	c.flag(&r.Made)
	c.flag(&r.HasAttrs)
	for i := range list(c, &r.Attrs) {
		c.text(&r.Attrs[i].Name, &r.Attrs[i].Value)
	}
	copied := r.Copy != nil
	if c.flag(&copied); !copied {
		return
	}
	if c.reading {
		r.Copy = &Content{part: r.part}
	}
	c.text(&r.Copy.blob)
	number(c, &r.Copy.size)
	for i := range list(c, &r.Copy.extents) {
		e := &r.Copy.extents[i]
		number(c, &e.at, &e.length, &e.from)
		number(c, &e.sum)
		c.flag(&e.inBlob)
	}
}

// A key encrypts a part. Its zero value leaves everything in clear.
type key struct {
	block cipher.Block
	aead  cipher.AEAD
}

func newKey(secret []byte) (k key, err error) {
	if len(secret) == 0 {
		return k, nil
	}
	if k.block, err = aes.NewCipher(secret); err == nil {
		k.aead, err = cipher.NewGCMWithRandomNonce(k.block)
	}
	return k, err
}

// frame appends a record to log, after its length and checksum.
func (k key) frame(log []byte, r *record) []byte {
	start := len(log) + 8
	c := codec{data: append(log, 0, 0, 0, 0, 0, 0, 0, 0)}
	r.code(&c)
	log = c.data
	if k.aead != nil {
		log = append(log[:start], k.aead.Seal(nil, nil, log[start:], nil)...)
	}
	binary.LittleEndian.PutUint32(log[start-8:], uint32(len(log)-start))
	binary.LittleEndian.PutUint32(log[start-4:], crc32.ChecksumIEEE(log[start:]))
	return log
}

// parse returns the whole records of a log, and where they end.
func (p *part) parse(log []byte) (records []*record, end int, err error) {
	if bytes.HasPrefix([]byte(logHeader), log) {
		return nil, len(log), nil
	}
	if !bytes.HasPrefix(log, []byte(logHeader)) {
		return nil, 0, errors.New("its log is damaged, or was written by a newer ambit")
	}
	for end = len(logHeader); len(log)-end > 8; {
		size, body := int(binary.LittleEndian.Uint32(log[end:])), log[end+8:]
		if size == 0 || size > len(body) {
			break
		}
		if crc32.ChecksumIEEE(body[:size]) != binary.LittleEndian.Uint32(log[end+4:]) {
			if len(bytes.Trim(body[size:], "\x00")) > 0 { // Only the last record can be torn.
				return nil, 0, errors.New("its log is damaged")
			}
			break
		}
		c, r := codec{data: body[:size], reading: true}, &record{part: p}
		if p.key.aead != nil {
			c.data, err = p.key.aead.Open(nil, nil, c.data, nil)
		}
		if r.code(&c); err != nil || c.broken || len(c.data) > 0 {
			return nil, 0, errors.New("its log cannot be read with this key")
		}
		records, end = append(records, r), end+8+size
	}
	return records, end, nil
}
