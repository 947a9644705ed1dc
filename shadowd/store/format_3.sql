-- Migrates format 2 to format 3.
--
-- An older daemon that is still running inserts into `runs` by position. That fails once the table
-- has more columns, so the daemon rolls its transaction back and stops using the file.

DROP TRIGGER IF EXISTS cost_of_run;

-- Format 1 made no estimates. So that its runs do not look free, they get the estimate that a run
-- gets today: 2,000 output tokens if no usage was reported, and the price for an unknown model.
-- A local Ollama model is not billed, so it gets no price.
UPDATE costs SET estimated_tokens = 2000
WHERE coalesce(input, output, cache_read, cache_write, cost_usd) IS NULL AND NOT estimated_tokens
AND (session, run_id) IN (
    SELECT session, id FROM runs WHERE NOT is_check AND outcome NOT IN ('failed', 'aborted')
);
UPDATE costs SET estimated_usd = (
    10 * ifnull(input, 0) + 50 * (ifnull(output, 0) + estimated_tokens)
    + ifnull(cache_read, 0) + 12.5 * ifnull(cache_write, 0)
) / 1e6
WHERE cost_usd IS NULL AND NOT estimated_usd AND (session, run_id) NOT IN (
    SELECT session, id FROM runs WHERE model GLOB 'ollama/*' AND model NOT GLOB '*cloud'
);

ALTER TABLE runs ADD COLUMN estimated_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN estimated_usd REAL NOT NULL DEFAULT 0;
UPDATE runs SET (estimated_tokens, estimated_usd) = (
    SELECT estimated_tokens, estimated_usd FROM costs WHERE session = runs.session AND run_id = id
) WHERE (session, id) IN (SELECT session, run_id FROM costs WHERE estimated_tokens OR estimated_usd);

-- This index has every column, so the spending of a period is summed without reading the table.
DROP INDEX costs_by_time;
CREATE INDEX costs_by_time ON costs (
    at, shadow_id, cost_usd, estimated_usd, estimated_tokens, input, output, cache_read, cache_write
);

-- A project's findings. Open and dismissed ones are never pruned.
-- repository: the project's place in the main work tree. session: the one that first found it.
-- finding: JSON. paths: a JSON list of its files. key: what a check or a command identifies it by.
-- tree, branch, version, bases: where its code is. findings.py explains them.
-- report_id: the report that has given it to an agent, or is about to. NULL while it is unsent.
CREATE TABLE findings (
    id TEXT PRIMARY KEY,
    repository TEXT NOT NULL,
    session TEXT NOT NULL,
    shadow_id TEXT NOT NULL,
    at REAL NOT NULL,
    changed_at REAL NOT NULL,
    state TEXT NOT NULL,
    why TEXT NOT NULL DEFAULT '',
    report_id TEXT,
    key TEXT,
    paths TEXT NOT NULL,
    tree TEXT NOT NULL,
    branch TEXT NOT NULL,
    version TEXT NOT NULL,
    bases TEXT NOT NULL,
    finding TEXT NOT NULL
);
CREATE INDEX findings_by_state ON findings (repository, state);
CREATE INDEX findings_by_session ON findings (session, state);
CREATE INDEX findings_by_report ON findings (report_id);

-- The corrections that the person was offered to keep as rules. They accept one by its number.
-- prompt: a digest of the prompt that held the correction.
CREATE TABLE offers (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL,
    repository TEXT NOT NULL,
    prompt TEXT NOT NULL,
    text TEXT NOT NULL
);

-- findings: a JSON list of the report's findings, as they were when the report last moved.
-- In `feedback`, report_id may now be the id of one finding.
ALTER TABLE reports ADD COLUMN findings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE feedback ADD COLUMN findings TEXT NOT NULL DEFAULT '[]';

-- What a session is working on, and its status line. The row stays after the session has ended.
-- files: a JSON list of the latest files that it changed. queued: a JSON list of [shadow_id, run_id].
CREATE TABLE session_states (
    session TEXT PRIMARY KEY,
    tree TEXT NOT NULL,
    branch TEXT NOT NULL,
    files TEXT NOT NULL,
    file_count INTEGER NOT NULL,
    review_state TEXT NOT NULL,
    status_line TEXT NOT NULL,
    queued TEXT NOT NULL
) WITHOUT ROWID;

-- The calls that were stopped before they ran. Every text is masked.
-- decision: `deny` or `ask`. A row with `allow` is no stop: it tells of a repeated call that ran.
-- subject: the command, or the files. reason: what the host got. text: what the person was told.
-- seq: the newest entry then. question: a hash of the call, if the agent was told to ask about it.
CREATE TABLE stops (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    shadow_id TEXT,
    decision TEXT NOT NULL,
    tool TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason TEXT NOT NULL,
    text TEXT NOT NULL,
    seq INTEGER NOT NULL,
    question TEXT NOT NULL
);
CREATE INDEX stops_by_session ON stops (session);
