package fleet

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/record/audit"
)

const (
	checkFile = "checked.json"
	// restAfterCheck is how many times as long as a check took must pass before the next is due.
	restAfterCheck = 1000
)

type lastCheck struct {
	Time time.Time     `json:"time"`
	Took time.Duration `json:"took"`
}

// untilCheck is the time until the log should be checked again. A long log is checked less often, but at least hourly.
func (c *Client) untilCheck() time.Duration {
	var last lastCheck
	_ = config.ReadHubFile(c.places.Data, checkFile, &last) // without it, a check is due
	if time.Since(last.Time) < 0 {
		return 0
	}
	return min(last.Took*restAfterCheck, time.Hour) - time.Since(last.Time)
}

// Check verifies the whole log, and tells the hub of any damage. It returns the flags that are new. The hub cannot see
// by itself that a line was changed or removed after it was shipped.
func (c *Client) Check(ctx context.Context, secrets audit.Redactor) (flagged []string, err error) {
	return c.check(ctx, ctx, secrets)
}

// check reads the log while reading lasts, and may go on to send what it found while sending does.
func (c *Client) check(reading, sending context.Context, secrets audit.Redactor) (flagged []string, err error) {
	began := time.Now()
	faults, err := audit.Faults(reading, c.places.Data, hubapi.MaxFaults)
	done := lastCheck{began, time.Since(began)}
	if len(faults) > 0 {
		var failure error
		flagged, failure = c.reportDamage(sending, faults, secrets)
		err = errors.Join(failure, err)
	}
	if err == nil {
		_ = edit.WriteHubFile(c.places.Data, checkFile, done) // If this fails, the next check only comes sooner.
	}
	return flagged, err
}

func (c *Client) reportDamage(ctx context.Context, faults []audit.Fault, secrets audit.Redactor) ([]string, error) {
	var report hubapi.DamageReport
	for _, f := range faults {
		damage := hubapi.Damage{Seq: f.Seq, Problem: f.Problem}
		if len(f.Text) > 0 && len(f.Text) <= hubapi.MaxDamagedLine {
			line, _ := audit.WithoutSecrets(f.Text, secrets)
			damage.Line = bytes.TrimSuffix(line, []byte("\n"))
		}
		report.Faults = append(report.Faults, damage)
	}
	// Like a later batch, it makes no record: the log may be too damaged to take one.
	receipt, err := ask[hubapi.Receipt](ctx, c, c.logPath(hubapi.PathAuditDamage, url.Values{}), report)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Status == http.StatusNotFound {
		err = errors.New("the audit log does not verify, and the hub is too old to be told")
	}
	return receipt.Flagged, err
}
