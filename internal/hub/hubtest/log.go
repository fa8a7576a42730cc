// Package hubtest makes real audit logs for the hub's tests.
package hubtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ambit/internal/record/audit"
)

// Write adds entries to the log in dataDir, and returns all its lines with their line feeds.
func Write(t testing.TB, dataDir string, o audit.Options, entries ...audit.Entry) [][]byte {
	t.Helper()
	log, err := audit.Open(dataDir, o)
	if err == nil {
		err = log.Note(entries...)
	}
	if err == nil {
		err = log.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return Read(t, dataDir)
}

// Read returns the lines of the log in dataDir.
func Read(t testing.TB, dataDir string) (lines [][]byte) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(dataDir, "audit", "*.jsonl"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lines = slices.AppendSeq(lines, bytes.Lines(data))
	}
	return lines
}

// Log returns the lines of a new log of entries.
func Log(t testing.TB, entries ...audit.Entry) [][]byte {
	t.Helper()
	return Write(t, t.TempDir(), audit.Options{}, entries...)
}

// Command is the proposal of a command line.
func Command(line string) audit.Entry {
	input, _ := json.Marshal(map[string]string{"command": line})
	return audit.Entry{Session: "ses_1", Proposal: &audit.Proposal{Tool: "bash", Title: line, Input: string(input)}}
}

// Commands is n different proposals.
func Commands(n int) (entries []audit.Entry) {
	for i := range n {
		entries = append(entries, Command(fmt.Sprintf("journalctl -u app-%d --since today", i)))
	}
	return entries
}

// Denial is a rule's refusal of a command line.
func Denial(line, rule string) audit.Entry {
	verdict := audit.Verdict{Permission: "bash", Resource: line, Action: "deny", Rule: rule, Source: "policy.json:7"}
	return audit.Entry{
		Session: "ses_1", Decision: &audit.Decision{By: audit.ByRule, Verdicts: []audit.Verdict{verdict}},
	}
}

// Approval is the consent of some people to a command line.
func Approval(line string, people ...string) audit.Entry {
	verdict := audit.Verdict{
		Permission: "bash", Resource: line, Action: "ask", Rule: `bash "systemctl *": ask`, Source: "policy.json:9",
	}
	return audit.Entry{Session: "ses_1", Decision: &audit.Decision{
		Allowed: true, By: audit.ByPerson, Person: people[0], Approvers: people, Verdicts: []audit.Verdict{verdict},
	}}
}
