-- Migrates format 1 to format 2. A new store is made by running all the format files in order.

-- refs: a JSON list of entry numbers.
CREATE TABLE hints (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    seq INTEGER NOT NULL,
    text TEXT NOT NULL,
    refs TEXT NOT NULL
);
CREATE INDEX hints_by_session ON hints (session);

-- What each model run has used so far, written before each request and again after it. Budgets and
-- totals read this table, because a killed daemon writes nothing to `runs`. NULL means not
-- reported. The estimates are added to the reported figures.
CREATE TABLE costs (
    session TEXT NOT NULL,
    run_id TEXT NOT NULL,
    shadow_id TEXT NOT NULL,
    at REAL NOT NULL,
    input INTEGER,
    output INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    cost_usd REAL,
    estimated_tokens INTEGER NOT NULL DEFAULT 0,
    estimated_usd REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (session, run_id)
) WITHOUT ROWID;

INSERT OR IGNORE INTO costs
SELECT session, id, shadow_id, at, input, output, cache_read, cache_write, cost_usd, 0, 0
FROM runs WHERE NOT is_check;

CREATE INDEX costs_by_time ON costs (at, shadow_id, cost_usd, estimated_usd, input, output);

-- With these two indexes, `stats` needs neither to sort nor to read the table.
CREATE INDEX runs_by_outcome ON runs (shadow_id, outcome, reason, at, session);
CREATE INDEX runs_by_first_token ON runs (shadow_id, first_token_ms, at, session)
WHERE first_token_ms IS NOT NULL;

-- The sessions that daemons have open. A session that has done nothing is not yet in `sessions`.
CREATE TABLE open_sessions (
    id TEXT PRIMARY KEY,
    daemon TEXT NOT NULL,
    session_id TEXT NOT NULL,
    client TEXT NOT NULL,
    project TEXT NOT NULL,
    cwd TEXT,
    paused INTEGER NOT NULL,
    opened_at REAL NOT NULL
);

-- Each model run and command run, written when it starts. A run that is not yet in `runs` is still
-- going on if its session is open. Otherwise its daemon was killed.
CREATE TABLE reviews (
    session TEXT NOT NULL,
    run_id TEXT NOT NULL,
    at REAL NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    triggers TEXT NOT NULL,
    model TEXT,
    is_command INTEGER NOT NULL,
    PRIMARY KEY (session, run_id)
) WITHOUT ROWID;

-- Requests from a dashboard to a daemon.
-- refusal: NULL until the daemon answers, and empty if it carried the request out.
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    daemon TEXT NOT NULL,
    session TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    at REAL NOT NULL,
    taken INTEGER NOT NULL DEFAULT 0,
    refusal TEXT
);

-- A person's feedback on a report, with a copy of that report. It is never pruned.
-- repository: the project's place in the main work tree, which all its worktrees share.
CREATE TABLE feedback (
    report_id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    repository TEXT NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    run_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    finding TEXT NOT NULL,
    mark TEXT NOT NULL,
    why TEXT,
    at REAL NOT NULL
);

-- When a report was seen to be fixed. `session` is the session that made the report.
CREATE TABLE fixes (
    report_id TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX reports_by_time ON reports (at);
