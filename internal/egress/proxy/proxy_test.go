package proxy

import (
	"testing"

	"ambit/internal/egress"
)

func BenchmarkAdmit(b *testing.B) {
	p := New(egress.New(egress.Options{}))
	defer p.Close()
	for b.Loop() {
		_, _, revoke, err := p.For("").Admit(nil)
		if err != nil {
			b.Fatal(err)
		}
		revoke()
	}
}
