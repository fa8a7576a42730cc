package fleet

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"ambit/internal/config"
	"ambit/internal/config/edit"
	"ambit/internal/egress"
	"ambit/internal/fleet/hubapi"
	"ambit/internal/host/files/private"
	"ambit/internal/record/audit"
)

const (
	progressFile = "shipped.json"
	uploadTime   = 5 * time.Minute // for one batch
)

// Progress is what the hub had when it was last reached. It only saves requests: the hub always decides what must be
// sent.
type Progress struct {
	Host   string      `json:"host,omitempty"` // the ID under which it was sent
	Head   hubapi.Head `json:"head"`
	Extent string      `json:"extent"` // of the log, when all of it had been sent
	Time   time.Time   `json:"time"`
}

// Shipped returns the Progress of a data folder, and whether that folder is enrolled with a hub.
func Shipped(places config.Places) (p Progress, enrolled bool) {
	if !places.Enrolled() {
		return p, false
	}
	_ = config.ReadHubFile(places.Data, progressFile, &p) // without it, nothing counts as shipped
	if e, _ := config.ReadEnrolment(places.HubData()); e != nil && p.Host != "" && p.Host != e.ID {
		return Progress{}, true // it was shipped under an earlier enrolment
	}
	return p, true
}

// logPath adds the name of this log to path. The log of the enrolled folder has no name. Any other log is named after
// its folder.
func (c *Client) logPath(path string, query url.Values) string {
	if c.places.Bound != "" {
		name := (&url.URL{Path: c.places.Data}).EscapedPath()
		if len(name) > hubapi.MaxName {
			sum := fmt.Sprintf("#%x", sha256.Sum256([]byte(name)))
			name = name[:hubapi.MaxName-len(sum)] + sum
		}
		query.Set(hubapi.ParamLog, name)
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// A Shipment says what one Ship did.
type Shipment struct {
	Stored   int // records that were new to the hub
	Withheld int // records that went without their text, as it holds a secret
	Head     hubapi.Head
	Flagged  []string // what the hub found wrong with the chain
}

// Behind reports, with no request, whether the log may hold records that the hub lacks.
func (c *Client) Behind() bool {
	p, _ := Shipped(c.places)
	return p.Extent != audit.Extent(c.places.Data)
}

// Ship sends the records that the hub lacks, and leaves out bodies that hold a secret. Only one process of a data
// folder ships at a time.
//
// Such a body was written before the enrolment, or by a process that started before it. Redacting it now would break
// its hash, so only its header goes, and the hub lists it as purged.
func (c *Client) Ship(ctx context.Context, secrets audit.Redactor) (done Shipment, err error) {
	lock, err := c.lockShipping(ctx)
	if err != nil {
		return done, err
	}
	defer lock.Unlock()
	for paused := time.Duration(0); ; {
		uploadRecorded, stored := c.uploadRecorded.Load(), done.Stored
		err := c.shipOnce(ctx, secrets, &done)
		if done.Stored > stored {
			paused = 0
		}
		refusal, refused := errors.AsType[*Refusal](err)
		switch {
		case uploadRecorded != c.uploadRecorded.Load() && (err == nil || errors.As(err, new(*egress.UnrecordedError))):
			// The first upload writes an audit record, which must be shipped too. If a full disk prevented that record,
			// try again without it: shipping matters most then.
		case refused && refusal.RetryAfter > 0 && paused < requestTimeout && sleep(ctx, refusal.RetryAfter):
			paused += refusal.RetryAfter
		default:
			return done, err
		}
	}
}

func (c *Client) lockShipping(ctx context.Context) (private.Lock, error) {
	if err := private.Mkdir(config.HubFile(c.places.Data, "")); err != nil {
		return private.Lock{}, err
	}
	for {
		lock, err := private.Exclusive(config.HubFile(c.places.Data, "ship.lock"), 0)
		if !errors.Is(err, private.ErrLocked) || !sleep(ctx, 20*time.Millisecond) {
			return lock, err
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// shipOnce sends the log as it is now.
func (c *Client) shipOnce(ctx context.Context, secrets audit.Redactor, done *Shipment) (err error) {
	head, err := get[hubapi.Head](ctx, c, c.logPath(hubapi.PathAuditHead, url.Values{}))
	if err != nil {
		return err
	}
	done.Head = head
	progress := Progress{Host: c.ID, Extent: audit.Extent(c.places.Data)}
	lines, err := audit.Follow(c.places.Data, audit.Head{Seq: head.Seq, Hash: head.Hash})
	if err != nil {
		return err
	}
	defer lines.Close()
	defer func() {
		if progress.Head, progress.Time = done.Head, time.Now(); err != nil {
			progress.Extent = "unfinished"
		}
		// If this fails, the next shipment only has to ask the hub again.
		_ = edit.WriteHubFile(c.places.Data, progressFile, progress)
	}()
	b := batch{path: c.logPath(hubapi.PathAudit, url.Values{})}
	if lines.HeadMissing {
		b.path = c.logPath(hubapi.PathAudit, url.Values{hubapi.ParamMissing: {head.String()}})
	}
	err = lines.Each(func(line []byte) error {
		line, withheld := audit.WithoutSecrets(line, secrets)
		if b.lines == hubapi.MaxBatchLines || b.lines > 0 && len(b.body)+len(line) > hubapi.UsualBatch {
			if err := c.post(ctx, b, done); err != nil {
				return err
			}
			b = batch{path: c.logPath(hubapi.PathAudit, url.Values{})}
		}
		b.body, b.lines = append(b.body, line...), b.lines+1
		if withheld {
			b.withheld++
		}
		return nil
	})
	if err != nil || b.lines == 0 && !lines.HeadMissing {
		return err
	}
	return c.post(ctx, b, done)
}

type batch struct {
	path            string
	body            []byte
	lines, withheld int
}

// post records only a Client's first batch in the audit log. Otherwise each batch would make a record that needs
// another batch.
func (c *Client) post(ctx context.Context, b batch, done *Shipment) error {
	if c.uploadRecorded.Swap(true) {
		ctx = egress.Routine(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, uploadTime)
	defer cancel()
	req, err := c.NewRequest(ctx, http.MethodPost, b.path, b.body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-ndjson")
	receipt, err := call[hubapi.Receipt](c.Do, req)
	if err == nil {
		done.Withheld += b.withheld
		done.Head = receipt.Head
		done.Stored += receipt.Stored
		done.Flagged = append(done.Flagged, receipt.Flagged...)
	}
	return err
}

// Backlog counts, with no request, the lines after the last record that the hub is known to have.
func (c *Client) Backlog() (shipped int64, waiting int, err error) {
	p, _ := Shipped(c.places)
	lines, err := audit.Follow(c.places.Data, audit.Head{Seq: p.Head.Seq, Hash: p.Head.Hash})
	if err != nil {
		return 0, 0, err
	}
	defer lines.Close()
	err = lines.Each(func([]byte) error {
		waiting++
		return nil
	})
	return p.Head.Seq, waiting, err
}
