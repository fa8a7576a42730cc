package state

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"time"
)

// asJSON stores a value as JSON text.
type asJSON[T any] struct{ v *T }

func content[T any](v *T) asJSON[T] { return asJSON[T]{v} }

func (j asJSON[T]) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j asJSON[T]) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("a record holds %T in place of text", src)
	}
	return json.Unmarshal([]byte(text), j.v)
}

func first[T any](all []T, err error) (v T, found bool, _ error) {
	if len(all) == 0 {
		return v, false, err
	}
	return all[0], true, err
}

// A Thread ties a Discord thread to a session.
type Thread struct {
	ID       string
	Channel  string
	Session  string     `json:",omitempty"`
	Worktree string     `json:",omitempty"` // its name
	Folder   string     `json:",omitempty"` // as `send --cwd` gave it
	Limits   [][]string `json:",omitempty"` // here too, so that they bind a session that has yet to start
	// Opening is the channel and id of a notification that the next prompt is to quote.
	Opening [2]string `json:",omitzero"`
	// Ended marks a thread whose session was removed.
	Ended bool `json:",omitempty"`
}

// AddThread adds t, of whose messages only those after since are of interest.
func (d *DB) AddThread(t Thread, since string) error {
	return d.transact(func(tx *sql.Tx) error {
		if _, err := tx.Exec(advance, t.ID, since); err != nil {
			return err
		}
		_, err := tx.Exec("INSERT OR IGNORE INTO threads VALUES (?, ?, ?)", t.ID, t.Session, content(&t))
		return err
	})
}

// SaveThread adds or replaces t.
func (d *DB) SaveThread(t Thread) error {
	return d.exec("INSERT OR REPLACE INTO threads VALUES (?, ?, ?)", t.ID, t.Session, content(&t))
}

func (d *DB) threadWhere(where, value string) (Thread, bool, error) {
	return first(collect(d, func(r *sql.Rows, t *Thread) error { return r.Scan(content(t)) },
		"SELECT content FROM threads WHERE "+where, value))
}

// Thread finds a thread by its id.
func (d *DB) Thread(id string) (Thread, bool, error) { return d.threadWhere("id = ?", id) }

// ThreadOf finds the thread of a session.
func (d *DB) ThreadOf(session string) (Thread, bool, error) {
	return d.threadWhere("session = ? AND session != ''", session)
}

// Settings are what people have chosen for a channel or a thread. Empty ones are inherited.
type Settings struct {
	Verbosity string `json:",omitempty"`
	Mention   string `json:",omitempty"` // "on" or "off"
	Agent     string `json:",omitempty"`
	Model     string `json:",omitempty"`
}

// Settings returns those of a channel or a thread.
func (d *DB) Settings(channel string) (Settings, error) {
	s, _, err := first(collect(d, func(r *sql.Rows, s *Settings) error { return r.Scan(content(s)) },
		"SELECT content FROM settings WHERE channel = ?", channel))
	return s, err
}

// SaveSettings replaces those of a channel or a thread.
func (d *DB) SaveSettings(channel string, s Settings) error {
	return d.exec("INSERT OR REPLACE INTO settings VALUES (?, ?)", channel, content(&s))
}

// An Ask is a message whose buttons or menu still wait for an answer.
type Ask struct{ Message, Thread string }

// AddAsk notes an open ask.
func (d *DB) AddAsk(a Ask) error {
	return d.exec("INSERT OR REPLACE INTO asks VALUES (?, ?)", a.Message, a.Thread)
}

// RemoveAsk notes that an ask's message shows its outcome.
func (d *DB) RemoveAsk(message string) error {
	return d.exec("DELETE FROM asks WHERE message = ?", message)
}

// Asks lists the open ones.
func (d *DB) Asks() ([]Ask, error) {
	return collect(d, func(r *sql.Rows, a *Ask) error { return r.Scan(&a.Message, &a.Thread) },
		"SELECT message, thread FROM asks")
}

// A Task sends an envelope's prompt later, once or again and again. The prompt itself stays in Discord.
type Task struct {
	ID               int64     `json:"-"`
	Due              time.Time `json:"-"`
	Channel, Message string    // where the envelope is
	Thread           string    `json:",omitempty"` // where it runs; if empty, each run opens one
	Cron             string    `json:",omitempty"`
	Summary          string    `json:",omitempty"`
	Concurrent       bool      `json:",omitempty"` // a run may start while another lasts
}

// About is the task's first line or, where that is not kept, a pointer to it.
func (t Task) About() string { return cmp.Or(t.Summary, "see message "+t.Message) }

// Tasks lists them, the next due first.
func (d *DB) Tasks() ([]Task, error) { return d.tasks(math.MaxInt64) }

// TasksDue lists those whose time has come.
func (d *DB) TasksDue(now time.Time) ([]Task, error) { return d.tasks(now.Unix()) }

func (d *DB) tasks(until int64) ([]Task, error) {
	return collect(d, func(r *sql.Rows, t *Task) error {
		var due int64
		err := r.Scan(&t.ID, &due, content(t))
		t.Due = time.Unix(due, 0).UTC()
		return err
	}, "SELECT id, due, content FROM tasks WHERE due <= ? ORDER BY due, id", until)
}

// AddTask stores t in place of the job that asked for it, and returns its id.
func (d *DB) AddTask(t Task, job int64) (id int64, err error) {
	err = d.transact(func(tx *sql.Tx) error {
		if _, err := tx.Exec("DELETE FROM jobs WHERE seq = ?", job); err != nil {
			return err
		}
		return tx.QueryRow("INSERT INTO tasks (due, content) VALUES (?, ?) RETURNING id", t.Due.Unix(),
			content(&t)).Scan(&id)
	})
	return id, err
}

// DeleteTask reports whether there was such a task.
func (d *DB) DeleteTask(id int64) (bool, error) {
	_, found, err := first(collect(d, func(r *sql.Rows, id *int64) error { return r.Scan(id) },
		"DELETE FROM tasks WHERE id = ? RETURNING id", id))
	return found, err
}

// Fire moves t on to next, or ends it if next is zero, and queues job, unless that is nil, in the same write.
// It reports false if the task has been deleted or fired meanwhile.
func (d *DB) Fire(t Task, next time.Time, job *Job) (fired bool, err error) {
	query := "UPDATE tasks SET due = ?3 WHERE id = ?1 AND due = ?2"
	if next.IsZero() {
		query = "DELETE FROM tasks WHERE id = ?1 AND due = ?2 AND ?3 = ?3"
	}
	err = d.transact(func(tx *sql.Tx) error {
		if fired, err = changes(tx.Exec(query, t.ID, t.Due.Unix(), next.Unix())); !fired || job == nil {
			return err
		}
		return addJob(tx, job)
	})
	return fired && err == nil, err
}

func changes(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// Identifies are the times of the gateway's recent logins.
func (d *DB) Identifies() ([]time.Time, error) {
	times, _, err := first(collect(d, func(r *sql.Rows, t *[]time.Time) error { return r.Scan(content(t)) },
		"SELECT content FROM identifies"))
	return times, err
}

// SaveIdentifies replaces them.
func (d *DB) SaveIdentifies(times []time.Time) error {
	return d.exec("INSERT OR REPLACE INTO identifies VALUES (1, ?)", content(&times))
}
