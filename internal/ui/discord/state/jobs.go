package state

import (
	"database/sql"
	"time"
)

// A Person is a Discord account, with its rights when it spoke.
type Person struct {
	ID, Name string
	Prompter bool      `json:"-"`
	Approver bool      `json:",omitempty"`
	Roles    []string  `json:",omitempty"` // those by which it may have rights
	Seen     time.Time `json:"-"`          // when Discord last named Roles
}

// String names p as the audit log does.
func (p Person) String() string { return p.Name + " (discord:" + p.ID + ")" }

// A Job is a prompt that has been taken on and not yet answered.
type Job struct {
	Seq     int64 `json:"-"`
	Started bool  `json:"-"` // it has reached the session, so it is never run again
	// Thread is where it runs. If it is empty, the job opens one on its message.
	Thread string `json:",omitempty"`
	// Channel and Message say where Discord keeps the prompt.
	Channel string
	Message string `json:",omitempty"`
	// Text is for a slash command's prompt, which is in no message.
	Text     string `json:",omitempty"`
	Author   Person
	Envelope bool  `json:",omitempty"`
	Task     int64 `json:",omitempty"`
}

func addJob(tx *sql.Tx, job *Job) error {
	return tx.QueryRow("INSERT INTO jobs (content) VALUES (?) RETURNING seq", content(job)).Scan(&job.Seq)
}

// AddJob queues job and sets its Seq.
func (d *DB) AddJob(job *Job) error {
	return d.transact(func(tx *sql.Tx) error { return addJob(tx, job) })
}

// Take notes that a message has been handled and queues its job, in one write. It reports false for a repeat.
func (d *DB) Take(job *Job) (fresh bool, err error) {
	err = d.transact(func(tx *sql.Tx) error {
		fresh, err = changes(tx.Exec("INSERT OR IGNORE INTO seen VALUES (CAST(? AS INTEGER), unixepoch())",
			job.Message))
		if !fresh {
			return err
		}
		if _, err := tx.Exec(advance, job.Channel, job.Message); err != nil {
			return err
		}
		return addJob(tx, job)
	})
	return fresh && err == nil, err
}

// StartJob records that the job has reached its session, and forgets its text.
func (d *DB) StartJob(job Job) error {
	job.Text = ""
	return d.exec("UPDATE jobs SET started = 1, content = ? WHERE seq = ?", content(&job), job.Seq)
}

// RemoveJob forgets a job.
func (d *DB) RemoveJob(seq int64) error { return d.exec("DELETE FROM jobs WHERE seq = ?", seq) }

// Jobs lists them in order.
func (d *DB) Jobs() ([]Job, error) {
	return collect(d, func(r *sql.Rows, j *Job) error { return r.Scan(&j.Seq, &j.Started, content(j)) },
		"SELECT seq, started, content FROM jobs ORDER BY seq")
}

const advance = "INSERT INTO cursors VALUES (?1, CAST(?2 AS INTEGER)) " +
	"ON CONFLICT DO UPDATE SET message = max(message, excluded.message)"

// Advance notes that no message of the channel up to this one needs fetching.
func (d *DB) Advance(channel, message string) error { return d.exec(advance, channel, message) }

// Pass is Advance for a channel that has a cursor, and does nothing for any other.
func (d *DB) Pass(channel, message string) error {
	return d.exec(
		"UPDATE cursors SET message = CAST(?2 AS INTEGER) WHERE channel = ?1 AND message < CAST(?2 AS INTEGER)",
		channel, message)
}

// KeepChannels forgets the cursors of all other channels, so that one that is mapped again starts afresh.
func (d *DB) KeepChannels(channels []string) error {
	return d.exec("DELETE FROM cursors WHERE channel NOT IN (SELECT id FROM threads) "+
		"AND NOT EXISTS (SELECT 1 FROM json_each(?) WHERE value = channel)", content(&channels))
}

// Cursor returns the last message of the channel that needs no fetching.
func (d *DB) Cursor(channel string) (message string, known bool, err error) {
	return first(collect(d, scanText, "SELECT message FROM cursors WHERE channel = ?", channel))
}

// ThreadsSince lists the threads whose cursor is past message, and no fewer than atLeast, the latest first.
func (d *DB) ThreadsSince(message string, atLeast int) ([]string, error) {
	return collect(d, scanText,
		`SELECT id FROM (SELECT id, message, row_number() OVER (ORDER BY message DESC) AS n `+
			`FROM threads JOIN cursors ON channel = id)
		WHERE message > CAST(? AS INTEGER) OR n <= ? ORDER BY n`, message, atLeast)
}

func scanText(r *sql.Rows, text *string) error { return r.Scan(text) }

// Forget drops the marks of messages that were handled before then. Cursors keep those from being fetched again.
func (d *DB) Forget(then time.Time) error {
	return d.exec("DELETE FROM seen WHERE at < ?", then.Unix())
}
