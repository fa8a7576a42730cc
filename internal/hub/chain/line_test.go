package chain_test

import (
	"bytes"
	"strings"
	"testing"

	"ambit/internal/hub/chain"
	"ambit/internal/hub/hubtest"
	"ambit/internal/record/audit"
)

func TestNoByteCanChangeUnnoticed(t *testing.T) {
	line := bytes.TrimSpace(hubtest.Log(t, hubtest.Command("rm -rf /srv"))[0])
	if l := chain.Parse(line); l.Damage != "" || l.Seq != 1 || l.Summary != "rm -rf /srv" {
		t.Fatalf("%+v", l)
	}
	for i := range line {
		flipped := bytes.Clone(line)
		flipped[i] ^= 0x20
		for _, changed := range [][]byte{flipped, line[:i], append(bytes.Clone(line[:i]), line[i+1:]...)} {
			if l := chain.Parse(changed); l.Damage == "" || l.Seq != 0 {
				t.Errorf("taken for a record: %s", changed)
			}
		}
	}
}

func TestOnlyABodyOfCountlessPartsIsLeftUnread(t *testing.T) {
	lines := hubtest.Log(t,
		hubtest.Command(strings.Repeat(`"a",\`, 300_000)),
		audit.Entry{Activity: &audit.Activity{Programs: make([]string, 300_000)}})
	if l := chain.Parse(bytes.TrimSpace(lines[0])); l.Kind != chain.Command {
		t.Errorf("commas in a string: %s", l.Damage)
	}
	if l := chain.Parse(bytes.TrimSpace(lines[1])); l.Seq != 2 || !strings.Contains(l.Damage, "too many parts") {
		t.Errorf("record %d: %q", l.Seq, l.Damage)
	}
}
