package gate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"ambit/internal/host/tool"
	"ambit/internal/host/undo/saved"
	"ambit/internal/policy"
	"ambit/internal/policy/shell"
	"ambit/internal/record/audit"
)

// A Refusal says that the gate did not let a call run. Its text is for the model and the operator alike.
type Refusal struct {
	By       audit.Decider
	Reason   string // the person's own
	Verdicts policy.Verdicts
	Running  bool // the call had started, and may have had other effects
	// Advice is only for the model. It says what would work, or that the model should not try again.
	Advice string
}

func (r *Refusal) Error() string {
	const shown = 5
	var b strings.Builder
	personOnly := slices.ContainsFunc(r.Verdicts, func(v policy.Verdict) bool { return v.PersonOnly })
	outcome := "Not run"
	if r.Running {
		outcome = "Stopped here"
	}
	switch {
	case r.By == audit.ByRule:
		b.WriteString("Denied by policy:")
	case r.By == audit.ByPerson && r.Reason != "":
		b.WriteString("The user refused, saying: " + r.Reason)
	case r.By == audit.ByPerson:
		b.WriteString("The user refused:")
	case personOnly:
		b.WriteString(outcome + ": only a person can approve this, and nobody answered:")
	default:
		b.WriteString(outcome + ": this needs approval, and nobody answered:")
	}
	for _, v := range r.Verdicts[:min(shown, len(r.Verdicts))] {
		b.WriteString("\n" + v.Request.String() + " by rule " + v.Because())
	}
	return b.String()
}

func verdictRecords(verdicts policy.Verdicts) []audit.Verdict {
	records := make([]audit.Verdict, len(verdicts))
	for i, v := range verdicts {
		records[i] = audit.Verdict{
			Permission: v.Request.Label(), Resource: shell.Display(v.Request.Resource), Host: v.Request.Host,
			Action: v.Action.String(), Rule: v.Rule.String(), Source: v.Rule.Source.String(), Guard: string(v.Guard),
			Listens: v.Request.Listens,
		}
	}
	return records
}

func (p *activeCall) resultRecord(
	ctx context.Context, result tool.Result, err error, took time.Duration,
) *audit.Result {
	sum := sha256.Sum256([]byte(result.Output))
	record := &audit.Result{
		Exit: result.Display.Exit, Summary: result.Display.Summary,
		OutputBytes: len(result.Output), OutputHash: hex.EncodeToString(sum[:]), Milliseconds: took.Milliseconds(),
	}
	if err != nil {
		record.Error = err.Error()
	}
	failed := err != nil || record.Exit != nil && *record.Exit != 0
	stopped := ctx.Err() != nil || p.valid != nil && p.valid.Err() != nil
	record.CutShort = failed && stopped || errors.Is(err, tool.ErrTimeout)
	if check, ok := errors.AsType[*tool.CheckError](err); ok && check.TakenBack {
		record.TakenBack, record.Changes = true, &audit.Changes{}
		return record
	}
	// A supervisor that was killed may have summed up nothing. The call's activity then tells more.
	if all, known := p.lastChanges(); known && (!record.CutShort || !all.Empty()) || !result.Edited.Empty() {
		all.Merge(result.Edited)
		record.Changes = changesRecord(all)
	}
	return record
}

func changesRecord(s saved.Summary) *audit.Changes {
	listed := map[saved.Path]bool{}
	files := func(g saved.Group) audit.Files {
		f := audit.Files{Count: g.Count}
		for _, name := range g.Names {
			f.Names, listed[name] = append(f.Names, string(name)), true
		}
		return f
	}
	c := &audit.Changes{
		Created: files(s.Created), Edited: files(s.Changed), Deleted: files(s.Deleted), Moved: files(s.Moved),
	}
	if len(listed) < c.Created.Count+c.Edited.Count+c.Deleted.Count+c.Moved.Count {
		return c // An unsaved file may be one of those that are only counted.
	}
	for _, unsaved := range s.Unsaved {
		if !listed[unsaved.Path] {
			c.Other.Count, c.Other.Names = c.Other.Count+1, append(c.Other.Names, string(unsaved.Path))
		}
	}
	return c
}
