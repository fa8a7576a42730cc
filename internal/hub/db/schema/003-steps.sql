-- A step is a call with all that came of it, or a start, an event, or a run of withheld records. It is derived from
-- records, and goes when its first one is pruned. A search reads the whole table, so its rows are kept narrow.
CREATE TABLE steps (
  id      BIGINT PRIMARY KEY REFERENCES records ON DELETE CASCADE, -- its first record
  at      BIGINT NOT NULL,
  host    TEXT NOT NULL,
  outcome TEXT NOT NULL, -- '' for a start
  folk    TEXT NOT NULL, -- who ran, typed or answered it, in lower case
  words   TEXT NOT NULL  -- all that is searched, in lower case
);
CREATE INDEX steps_by_time ON steps (at, id);

CREATE TABLE step_views (
  id      BIGINT PRIMARY KEY REFERENCES steps ON DELETE CASCADE,
  host    TEXT NOT NULL,
  log     TEXT NOT NULL,
  root    TEXT NOT NULL, -- the session, or the one above a subagent's
  session TEXT NOT NULL,
  handle  TEXT NOT NULL, -- by which later records find it: 'start', or 'call ' and the call's id
  content BYTEA NOT NULL -- JSON
);
CREATE INDEX step_views_by_root ON step_views (host, root, id);
CREATE INDEX step_views_by_handle ON step_views (host, log, session, handle, id);

-- It has one row for as long as older records lack their steps.
CREATE TABLE unfolded (done BIGINT NOT NULL); -- the last record that is folded
INSERT INTO unfolded SELECT 0 WHERE EXISTS (SELECT 1 FROM records);

-- An older replica that still runs would store records with no steps. This makes it fail, and its hosts try again.
ALTER TABLE records RENAME COLUMN words TO searched;

ALTER TABLE flags ADD COLUMN seq BIGINT NOT NULL DEFAULT 0; -- of the first record that it is about
UPDATE flags SET seq = coalesce(
  (SELECT max(r.seq) FROM records r WHERE r.host = flags.host AND r.log = flags.log AND r.hash = flags.mark), 0)
WHERE fault <> 'silent';
