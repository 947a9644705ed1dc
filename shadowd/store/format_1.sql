-- Format version 1. Times are seconds since 1970.

-- One row for each opening of a session. Rows with the same key are the same session.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL,
    client TEXT NOT NULL,
    project TEXT NOT NULL,
    daemon TEXT NOT NULL,
    confirms_reports INTEGER NOT NULL,
    opened_at REAL NOT NULL,
    active_at REAL NOT NULL
);

-- The outline of each session. It holds no text of prompts, answers or tool arguments.
CREATE TABLE entries (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    tool TEXT,
    summary TEXT,
    failed INTEGER,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;

-- rulings: a JSON list of [shadow_id, decision, trigger, roll].
CREATE TABLE turns (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    seq INTEGER NOT NULL,
    roll REAL,
    fired INTEGER NOT NULL,
    rulings TEXT NOT NULL
);
CREATE INDEX turns_by_session ON turns (session);

-- A row is written when a run ends. NULL means that the tokens or the cost were not reported.
CREATE TABLE runs (
    id TEXT NOT NULL,
    session TEXT NOT NULL,
    at REAL NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    triggers TEXT NOT NULL,
    seq INTEGER NOT NULL,
    model TEXT,
    is_check INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    error TEXT,
    stage TEXT NOT NULL,
    duration_ms REAL NOT NULL,
    thinking_level TEXT,
    input INTEGER,
    output INTEGER,
    cache_read INTEGER,
    cache_write INTEGER,
    cost_usd REAL,
    first_token_ms REAL,
    prefix_hash TEXT,
    tools TEXT NOT NULL
);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_that_cost ON runs (at) WHERE cost_usd > 0;

-- finding: JSON. cited: a JSON list of [seq, kind, tool, text, summary, failed].
-- revision rises with every change of state, so that `shadowd watch` can find what is new.
-- holder: the session that delivers the report. Another session may send it from the inbox.
CREATE TABLE reports (
    id TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    at REAL NOT NULL,
    run_id TEXT NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    seq INTEGER NOT NULL,
    finding TEXT NOT NULL,
    cited TEXT NOT NULL DEFAULT '[]',
    state TEXT NOT NULL,
    reason TEXT,
    read INTEGER NOT NULL DEFAULT 0,
    reaction TEXT,
    holder TEXT,
    revision INTEGER NOT NULL
);
CREATE INDEX reports_by_session ON reports (session);
CREATE INDEX reports_by_state ON reports (state);
CREATE INDEX reports_by_revision ON reports (revision);
