package tool_test

import (
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ambit/internal/redact"
)

func (d *desk) collect(parts ...string) string {
	out := d.NewOutput()
	for _, part := range parts {
		fmt.Fprint(out, part)
	}
	text, _ := out.Finish()
	return text
}

func noise(lines int) string {
	return strings.Repeat("Mar  2 09:00:01 web-1 shop[700]: GET /item/7 200 in 3 ms\n", lines)
}

func TestTheDigestCoversWhatIsNotSaved(t *testing.T) {
	d := newDesk(t, nil)
	got := d.collect(noise(400_000), "kernel: Out of memory\n", noise(1000))
	d.says(got, "first 16 MiB", "\n400001: kernel: Out of memory\n", "\n1 (x401000): Mar")
}

func TestADigestSaysWhenItLostCount(t *testing.T) {
	var distinct strings.Builder
	for n := range 5000 {
		fmt.Fprintln(&distinct, strings.Map(func(r rune) rune { return r + 'a' - '0' }, fmt.Sprint(n*7919)))
	}
	d := newDesk(t, nil)
	d.says(d.collect(distinct.String()), "counts below may be too low")
	if got := d.collect(noise(5000)); strings.Contains(got, "too low") {
		t.Errorf("exact counts are doubted: %s", got)
	}
}

func TestTheSizeOfACutResult(t *testing.T) {
	var distinct strings.Builder
	for n := range 30_000 {
		fmt.Fprintln(&distinct, "error", strings.Map(func(r rune) rune { return r + 'a' - '0' }, fmt.Sprint(n*7919)))
	}
	for _, c := range []struct{ window, setting, want int }{
		{0, 0, 6000}, {200_000, 0, 6000}, {4096, 0, 2048}, {4096, 30_000, 30_000}, {0, 1500, 1500},
	} {
		d := newDesk(t, nil)
		d.MaxBytes = c.setting
		d.FitWindow(c.window)
		if got := len(d.collect(distinct.String())); got > c.want || got < c.want/4 {
			t.Errorf("%+v: got %d bytes", c, got)
		}
		if got := len(d.collect(strings.Repeat("\xff.", 50_000))); got > c.want {
			t.Errorf("%+v: got %d bytes of binary output", c, got)
		}
	}
}

func TestTheDigestShowsNoPartOfASecret(t *testing.T) {
	const value = "Zq8vLm2Xw9RtKp4Yb7Nc"
	raw := make([]byte, 2401)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: raw}))
	body := key[strings.Index(key, "\n"):strings.Index(key, "-----END")]
	cases := []struct{ text, secret string }{
		{key, body},
		{"error " + strings.ReplaceAll(key, "\n", `\n`) + "\n", body},
		{strings.Repeat("- name: DB_PASSWORD\n  value: 1\n", 9) +
			"- name: DB_PASSWORD\n  value: hunterxy\n", "hunterxy"},
		{"login failed with " + value + "\n" + noise(900) + "password=1\n" + noise(900) +
			"password=" + value + "\n", value},
	}
	for pad := 470; pad < 500; pad += 3 {
		line := "error " + strings.Repeat(". ", pad) + "a://u:" + value + "@h\n"
		cases = append(cases, struct{ text, secret string }{line, value})
	}
	for _, c := range cases {
		whole := noise(900) + c.text + noise(900)
		later, _ := redact.New(redact.Options{})
		sent, _ := later.Text(newDesk(t, nil).collect(whole))
		if !strings.Contains(sent, "\n901") {
			t.Errorf("no row for line 901 in %s", sent)
		}
		for i := range len(c.secret) - 5 {
			if part := c.secret[i : i+6]; strings.Contains(sent, part) {
				t.Fatalf("%q is in %s", part, sent)
			}
		}
	}
}
