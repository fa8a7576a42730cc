package audit

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// A Head names a record, and so stands for the chain up to it.
type Head struct {
	Seq  int64 // 0 if only the hash is known
	Hash string
}

func (h Head) String() string {
	if h.Seq == 0 {
		return h.Hash
	}
	return fmt.Sprintf("%d:%s", h.Seq, h.Hash)
}

// ParseHead reads SEQ:HASH or a hash alone, also where it follows "head=" in a forwarded line.
func ParseHead(text string) (Head, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if _, rest, ok := strings.Cut(word, "head="); ok {
		word, _, _ = strings.Cut(rest, " ")
	}
	h, ok := Head{Hash: word}, true
	if seq, hash, numbered := strings.Cut(word, ":"); numbered {
		n, err := strconv.ParseInt(seq, 10, 64)
		h, ok = Head{n, hash}, err == nil && n > 0
	}
	if _, err := hex.DecodeString(h.Hash); !ok || err != nil || len(h.Hash) != len(origin) {
		return Head{}, fmt.Errorf("%.100q is not SEQ:HASH, a record's number and its 64 hexadecimal digits", text)
	}
	return h, nil
}

func (h Head) names(record Header) bool {
	return h.Hash == record.Hash && (h.Seq == 0 || h.Seq == record.Seq)
}

// missing says what it means that a log of so many records lacks h.
func (h Head) missing(records int64) string {
	switch {
	case h.Seq == 0:
		return fmt.Sprintf("no record has the hash %s: the log was shortened or rewritten, or is another one", h.Hash)
	case h.Seq > records:
		return fmt.Sprintf("the log ends at record %d, before the head %s: it was shortened, or is another one",
			records, h)
	}
	return fmt.Sprintf("record %d is not the head %s: the log was rewritten, or is another one", h.Seq, h)
}
