BEGIN TRANSACTION;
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
INSERT INTO "costs" VALUES('ec870b8ab6a4','run-ec870b8ab6a411','critic',1.79872487570690083504e+09,100,10,NULL,NULL,0.0011,0,0.0);
CREATE TABLE entries (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    tool TEXT,
    summary TEXT,
    failed INTEGER,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;
INSERT INTO "entries" VALUES('ec870b8ab6a4',1,'prompt',NULL,NULL,NULL);
INSERT INTO "entries" VALUES('ec870b8ab6a4',2,'tool','bash','ok, exit 0, no output',0);
INSERT INTO "entries" VALUES('ec870b8ab6a4',3,'report',NULL,NULL,NULL);
INSERT INTO "entries" VALUES('ec870b8ab6a4',4,'tool','write','ok',0);
INSERT INTO "entries" VALUES('ec870b8ab6a4',5,'tool','bash','failed, exit 1, 1 failed, 2 passed',1);
INSERT INTO "entries" VALUES('ec870b8ab6a4',6,'agent',NULL,NULL,NULL);
INSERT INTO "entries" VALUES('ec870b8ab6a4',7,'report',NULL,NULL,NULL);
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
INSERT INTO "feedback" VALUES('r-ec870b8ab6a412','/tmp/release/shop','/tmp/release/shop','claims','claims','run-ec870b8ab6a4d',6,'{"content":"Your answer (#6) says that the tests pass, but the last run, `pytest` (#5), ended with 1 failed, 2 passed. Fix the failure and run it again, or say what still fails.","verdict":"challenge","severity":0.9,"refs":[5,6],"evidence":[],"data":null,"key":"false-completion:5","once":false,"failing":[]}','useful','It was a false claim.',1.7987248783136422634e+09);
CREATE TABLE fixes (
    report_id TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE TABLE hints (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    shadow_id TEXT NOT NULL,
    name TEXT NOT NULL,
    seq INTEGER NOT NULL,
    text TEXT NOT NULL,
    refs TEXT NOT NULL
);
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
INSERT INTO "reports" VALUES('r-ec870b8ab6a45','ec870b8ab6a4',1.79872487188689684873e+09,'run-ec870b8ab6a41','lost-work','Lost work',2,'{"content":"Uncommitted work in `notes.md` was there before this prompt, and is now in no file, commit or stash. The user did not ask for that. `python -P -m shadowd restore --home /tmp/release/home e0bee5bcf8 -- notes.md` brings it back as it was, and first saves what it overwrites. Restore it, redo any edits of yours on top, and tell the user.","verdict":"challenge","severity":0.95,"refs":[],"evidence":[],"data":null,"key":"lost-work:e0bee5bcf8:1:notes.md","once":true,"failing":[]}','[]','sent',NULL,0,'ignored','ec870b8ab6a4',1798724871968);
INSERT INTO "reports" VALUES('r-ec870b8ab6a412','ec870b8ab6a4',1.79872487272305130959e+09,'run-ec870b8ab6a4d','claims','claims',6,'{"content":"Your answer (#6) says that the tests pass, but the last run, `pytest` (#5), ended with 1 failed, 2 passed. Fix the failure and run it again, or say what still fails.","verdict":"challenge","severity":0.9,"refs":[5,6],"evidence":[],"data":null,"key":"false-completion:5","once":false,"failing":[]}','[[5,"tool","bash","{\"command\":\"pytest\"}","failed, exit 1, 1 failed, 2 passed",true],[6,"agent",null,"Done. All tests pass.",null,null]]','sent',NULL,1,NULL,'ec870b8ab6a4',1798724872734);
INSERT INTO "reports" VALUES('r-ec870b8ab6a414','ec870b8ab6a4',1.79872487584636402127e+09,'run-ec870b8ab6a411','critic','critic',6,'{"content":"total() leaves out the first price.","verdict":null,"severity":null,"refs":[],"evidence":[{"quote":"return sum(prices[1:])","path":"cart.py","seq":null,"diff":null}],"data":null,"key":null,"once":false,"failing":[]}','[]','inbox','NOTIFY',0,NULL,'ec870b8ab6a4',1798724875861);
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
INSERT INTO "reviews" VALUES('ec870b8ab6a4','run-ec870b8ab6a411',1.7987248724841711521e+09,'critic','critic','["completion"]','mock/m',0);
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
INSERT INTO "runs" VALUES('run-ec870b8ab6a41','ec870b8ab6a4',1.79872487188671183588e+09,'lost-work','Lost work',1,'["mutation"]',2,NULL,1,'report',NULL,NULL,'run',2.8170957299880683422e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a43','ec870b8ab6a4',1.79872487189794206616e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',2,NULL,1,'silent',NULL,NULL,'run',2.93073190987342968583e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a42','ec870b8ab6a4',1.79872487195257782935e+09,'secret-leak','Secret leak',1,'["mutation"]',2,NULL,1,'silent',NULL,NULL,'run',3.4766839399526361376e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a44','ec870b8ab6a4',1.79872487196316957471e+09,'test-tampering','Test tampering',1,'["tool_turn"]',2,NULL,1,'silent',NULL,NULL,'run',3.53744968990213237702e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a47','ec870b8ab6a4',1.79872487215950632092e+09,'lost-work','Lost work',1,'["mutation"]',4,NULL,1,'silent',NULL,NULL,'run',1.65118308999808505177e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a49','ec870b8ab6a4',1.79872487215981483456e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',4,NULL,1,'silent',NULL,NULL,'run',1.65486288999090902507e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4a','ec870b8ab6a4',1.79872487237133693691e+09,'test-tampering','Test tampering',1,'["tool_turn"]',4,NULL,1,'silent',NULL,NULL,'run',3.76924123003846034407e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a48','ec870b8ab6a4',1.79872487237173628803e+09,'secret-leak','Secret leak',1,'["mutation"]',4,NULL,1,'silent',NULL,NULL,'run',3.77378435005084611475e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4b','ec870b8ab6a4',1.79872487245928764339e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',5,NULL,1,'silent',NULL,NULL,'run',4.79634180082939565181e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4c','ec870b8ab6a4',1.79872487245996737475e+09,'test-tampering','Test tampering',1,'["tool_turn"]',5,NULL,1,'silent',NULL,NULL,'run',4.86429019947536289691e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4e','ec870b8ab6a4',1.79872487255942320816e+09,'lost-work','Lost work',1,'["completion"]',6,NULL,1,'silent',NULL,NULL,'run',7.5981675006914883852e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4f','ec870b8ab6a4',1.79872487259346556663e+09,'paths','paths',1,'["completion"]',6,NULL,1,'silent',NULL,NULL,'run',1.09987290008575655519e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a4d','ec870b8ab6a4',1.79872487272284412385e+09,'claims','claims',1,'["completion"]',6,NULL,1,'report',NULL,NULL,'run',2.34176161000505089759e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a410','ec870b8ab6a4',1.79872487273427867889e+09,'test-tampering','Test tampering',1,'["completion"]',6,NULL,1,'silent',NULL,NULL,'run',2.45265755002037622034e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-ec870b8ab6a411','ec870b8ab6a4',1.79872487584624958035e+09,'critic','critic',1,'["completion"]',6,'mock/m',0,'report',NULL,NULL,'validate',3.36270016701018903404e+03,'low',100,10,NULL,NULL,0.0011,3.73484929878031834959e+01,'59f7eab3d20d32fe','{}');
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
INSERT INTO "sessions" VALUES('ec870b8ab6a4','["unknown", "/tmp/release/shop", "default", "008468a2e812c03e"]','default','unknown','/tmp/release/shop','008468a2e812c03e',0,1.79872487123587369915e+09,1.79872487584637641908e+09);
CREATE TABLE turns (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    seq INTEGER NOT NULL,
    roll REAL,
    fired INTEGER NOT NULL,
    rulings TEXT NOT NULL
);
INSERT INTO "turns" VALUES('ec870b8ab6a4',1.79872487160529017443e+09,2,3.50279270323363700612e-02,1,'[["change-review","disabled",null,null],["claims","not_triggered",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["lost-work","started","mutation",null],["paths","not_triggered",null,null],["secret-leak","started","mutation",null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('ec870b8ab6a4',1.79872487199470257757e+09,4,5.68263863063280916243e-01,0,'[["change-review","disabled",null,null],["claims","not_triggered",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["lost-work","started","mutation",null],["paths","not_triggered",null,null],["secret-leak","started","mutation",null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('ec870b8ab6a4',1.7987248724116652012e+09,5,4.34018854594666714241e-01,0,'[["change-review","disabled",null,null],["claims","not_triggered",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["lost-work","not_triggered",null,null],["paths","not_triggered",null,null],["secret-leak","not_triggered",null,null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('ec870b8ab6a4',1.7987248724842157364e+09,6,7.60197019415074781711e-01,0,'[["change-review","disabled",null,null],["claims","started","completion",null],["critic","started","completion",null],["false-completion","disabled",null,null],["lost-work","started","completion",null],["paths","started","completion",null],["secret-leak","not_triggered",null,null],["stuck-loop","not_triggered",null,null],["test-tampering","started","completion",null]]');
CREATE INDEX turns_by_session ON turns (session);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_that_cost ON runs (at) WHERE cost_usd > 0;
CREATE INDEX reports_by_session ON reports (session);
CREATE INDEX reports_by_state ON reports (state);
CREATE INDEX reports_by_revision ON reports (revision);
CREATE INDEX hints_by_session ON hints (session);
CREATE INDEX costs_by_time ON costs (at, shadow_id, cost_usd, estimated_usd, input, output);
CREATE TRIGGER cost_of_run AFTER INSERT ON runs WHEN NOT new.is_check BEGIN
    INSERT OR IGNORE INTO costs VALUES (
        new.session, new.id, new.shadow_id, new.at,
        new.input, new.output, new.cache_read, new.cache_write, new.cost_usd, 0, 0
    );
END;
CREATE INDEX runs_by_outcome ON runs (shadow_id, outcome, reason, at, session);
CREATE INDEX runs_by_first_token ON runs (shadow_id, first_token_ms, at, session)
WHERE first_token_ms IS NOT NULL;
CREATE INDEX reports_by_time ON reports (at);
DELETE FROM "sqlite_sequence";
COMMIT;
PRAGMA user_version = 2;
