package state

import (
	"database/sql"
	"time"
)

// RemoveThreads forgets a thread, or those of a channel.
func (d *DB) RemoveThreads(id string) error {
	return d.erase("?1 IN (id, content ->> 'Channel')", "FALSE", id)
}

// EraseSessions removes what is kept of these sessions: their threads, with sent rules and queued
// prompts, and the text of their tasks.
func (d *DB) EraseSessions(ids []string) error {
	const theirs = "session IN (SELECT value FROM json_each(?1))"
	return d.erase(theirs, "content ->> 'Thread' IN (SELECT id FROM threads WHERE "+theirs+")", content(&ids))
}

// EraseBefore removes the text of tasks that were made before then, and the threads that nobody has
// written in since, unless they have a task or one of the stored sessions.
func (d *DB) EraseBefore(then time.Time, stored []string) error {
	const older = " >> 22) + 1420070400000 < ?1" // an id holds its time
	// A nil slice would become JSON null, and NOT IN matches nothing against null.
	stored = append([]string{}, stored...)
	return d.erase(
		`session NOT IN (SELECT value FROM json_each(?2)) AND id NOT IN (SELECT content ->> 'Channel' FROM tasks)
		AND (coalesce((SELECT message FROM cursors WHERE channel = id), id)`+older,
		"(content ->> 'Message'"+older, then.UnixMilli(), content(&stored))
}

// erase removes the threads, and the text of the tasks, that meet these conditions.
func (d *DB) erase(threads, tasks string, args ...any) error {
	var erased bool
	err := d.transact(func(tx *sql.Tx) error {
		ids := " IN (SELECT id FROM threads WHERE " + threads + ")"
		for _, statement := range []string{
			"UPDATE tasks SET content = json_remove(content, '$.Summary') WHERE content ->> 'Summary' != '' AND " +
				tasks,
			"DELETE FROM jobs WHERE content ->> 'Thread'" + ids,
			"DELETE FROM settings WHERE channel" + ids,
			"DELETE FROM threads WHERE " + threads,
		} {
			some, err := changes(tx.Exec(statement, args...))
			if err != nil {
				return err
			}
			erased = erased || some
		}
		return nil
	})
	if err != nil || !erased {
		return err
	}
	// secure_delete misses the copies that a row leaves behind when it moves between pages.
	return d.exec("PRAGMA temp_store = MEMORY; VACUUM")
}
