package search

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ambit/internal/host/files/textfile"
)

func agreeWithRegexp(t rapid.TB, expr, text string, block int) {
	p, err := Compile(expr)
	if err != nil {
		t.Fatal(err)
	}
	var got, want []int64
	re, number := regexp.MustCompile(expr), int64(0)
	for line := range strings.Lines(textfile.String([]byte(text))) {
		if number++; re.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) {
			want = append(want, number)
		}
	}
	s := newScanner(p)
	s.buf = s.buf[:block]
	err = s.scan(context.Background(), strings.NewReader(text), foundFile, func(line int64, _ string) bool {
		got = append(got, line)
		return true
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%q matched lines %v (%v), want %v", expr, got, err, want)
	}
}

func TestScannerAgreesWithRegexp(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	atoms := rapid.SampledFrom([]string{
		"a", "ab", "abk", "B", "k", "é", "世", ".", ".*", "^", "$", `\b`, `\B`, `\w+`, `[^a]`, " ", "|", "(a|bk)",
		"(ab)?", "a{2,3}", "(?i)", "(?s:.)",
	})
	pieces := rapid.SampledFrom([]string{
		"a", "ab", "b", "B", "k", "K", "\u212a", "é", "É", "\xe9", "世", " ", "\n", "\r\n", "\r",
		strings.Repeat("z", 33),
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 20, 200).Draw(t, "text"), "")
		for range 20 {
			expr := strings.Join(rapid.SliceOfN(atoms, 1, 4).Draw(t, "expr"), "")
			agreeWithRegexp(t, expr, text, rapid.SampledFrom([]int{8, 13, 100, blockSize}).Draw(t, "block"))
		}
	})
}

// The expression has 2^14 states, more than the automaton keeps. The text makes every byte of a needle common.
func TestScannerOnDenseText(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, 200_000)
	for i := range text {
		if text[i] = "ab"[random.IntN(2)]; i%50 == 0 {
			text[i] = '\n'
		}
	}
	for _, expr := range []string{"a[ab]{13}$", "abbabaab", "(?i)BBBBBBBA"} {
		agreeWithRegexp(t, expr, string(text), blockSize)
	}
}

func TestPartsKeepOrderAndLineNumbers(t *testing.T) {
	var text []byte
	for i := range 100_000 {
		text = fmt.Appendf(text, "%d\n", i+1)
	}
	p, err := Compile(`\d`)
	r := strings.NewReader(string(text))
	starts := split(r, r.Size(), 5)
	if err != nil || len(starts) != 5 {
		t.Fatal(starts, err)
	}
	for _, limit := range []int{3, 50_000, 200_000} {
		matches, err := scanParts(t.Context(), p, r, starts, limit)
		if err != nil || len(matches) != min(limit, 100_000) {
			t.Fatalf("limit %d: %d matches, %v", limit, len(matches), err)
		}
		for i, m := range matches {
			if m.Line != int64(i+1) || m.Text != fmt.Sprint(i+1) {
				t.Fatalf("match %d is %v", i+1, m)
			}
		}
	}
}
