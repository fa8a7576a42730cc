package seal

import (
	"bytes"
	"testing"

	"filippo.io/age"
)

func pair(t testing.TB) (writer, reader *Keyring) {
	id, err := age.GenerateX25519Identity()
	if err == nil {
		writer, err = New([]string{id.Recipient().String()}, nil)
	}
	if err == nil {
		reader, err = New(nil, Identities{id})
	}
	if err != nil {
		t.Fatal(err)
	}
	return writer, reader
}

func TestOnlyAWholeRecordOpens(t *testing.T) {
	writer, reader := pair(t)
	record := writer.Seal([]byte("text"))
	for _, k := range []*Keyring{writer, reader} {
		if plain, err := k.Open(record); err != nil || string(plain) != "text" {
			t.Fatalf("%q, %v", plain, err)
		}
	}
	for i := len(magic); i < len(record); i++ {
		changed := bytes.Clone(record)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, record[:i]} {
			if _, err := reader.Open(bad); err == nil {
				t.Fatalf("a record that was changed or cut at byte %d opened", i)
			}
		}
	}
}

// BenchmarkSeal sets a record's cost beside that of the public-key operation that it avoids.
func BenchmarkSeal(b *testing.B) {
	id, _ := age.GenerateX25519Identity()
	writer, _ := pair(b)
	plain := make([]byte, 1024)
	b.Run("record", func(b *testing.B) {
		for b.Loop() {
			writer.Seal(plain)
		}
	})
	b.Run("age", func(b *testing.B) {
		for b.Loop() {
			if _, err := wrap(plain, []age.Recipient{id.Recipient()}); err != nil {
				b.Fatal(err)
			}
		}
	})
}
