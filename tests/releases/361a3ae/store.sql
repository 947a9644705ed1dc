BEGIN TRANSACTION;
CREATE TABLE entries (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    tool TEXT,
    summary TEXT,
    failed INTEGER,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;
INSERT INTO "entries" VALUES('10fba1fe309b',1,'prompt',NULL,NULL,NULL);
INSERT INTO "entries" VALUES('10fba1fe309b',2,'tool','bash','ok, exit 0, no output',0);
INSERT INTO "entries" VALUES('10fba1fe309b',3,'tool','write','ok',0);
INSERT INTO "entries" VALUES('10fba1fe309b',4,'tool','bash','failed, exit 1, 1 failed, 2 passed',1);
INSERT INTO "entries" VALUES('10fba1fe309b',5,'agent',NULL,NULL,NULL);
INSERT INTO "entries" VALUES('10fba1fe309b',6,'report',NULL,NULL,NULL);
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
INSERT INTO "reports" VALUES('r-10fba1fe309bd','10fba1fe309b',1.79872489516415524479e+09,'run-10fba1fe309b9','claims','claims',5,'{"content":"Your answer (#5) says that the tests pass, but the last run, `pytest` (#4), ended with 1 failed, 2 passed. Fix the failure and run it again, or say what still fails.","verdict":"challenge","severity":0.9,"refs":[4,5],"evidence":[],"data":null,"key":"false-completion:4"}','[[4,"tool","bash","{\"command\":\"pytest\"}","failed, exit 1, 1 failed, 2 passed",true],[5,"agent",null,"Done. All tests pass.",null,null]]','sent',NULL,0,NULL,'10fba1fe309b',1798724895228);
INSERT INTO "reports" VALUES('r-10fba1fe309bf','10fba1fe309b',1.79872490684767413144e+09,'run-10fba1fe309bc','critic','critic',5,'{"content":"total() leaves out the first price.","verdict":null,"severity":null,"refs":[],"evidence":[{"quote":"return sum(prices[1:])","path":"cart.py","seq":null}],"data":null,"key":null}','[]','inbox','NOTIFY',0,NULL,'10fba1fe309b',1798724906856);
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
INSERT INTO "runs" VALUES('run-10fba1fe309b1','10fba1fe309b',1.79872489454902505876e+09,'secret-leak','Secret leak',1,'["mutation"]',2,NULL,1,'silent',NULL,NULL,'run',1.52848910074681043624e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b2','10fba1fe309b',1.79872489454918456082e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',2,NULL,1,'silent',NULL,NULL,'run',1.55283370113465934991e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b3','10fba1fe309b',1.79872489454924678808e+09,'test-tampering','Test tampering',1,'["tool_turn"]',2,NULL,1,'silent',NULL,NULL,'run',1.55948619940318167209e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b4','10fba1fe309b',1.79872489462301564213e+09,'secret-leak','Secret leak',1,'["mutation"]',3,NULL,1,'silent',NULL,NULL,'run',9.11228009499609470367e-01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b5','10fba1fe309b',1.7987248946230928898e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',3,NULL,1,'silent',NULL,NULL,'run',1.00402199313975870609e+00,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b6','10fba1fe309b',1.79872489462318587306e+09,'test-tampering','Test tampering',1,'["tool_turn"]',3,NULL,1,'silent',NULL,NULL,'run',1.09826898551546037197e+00,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b7','10fba1fe309b',1.79872489475684976573e+09,'stuck-loop','Stuck loop',1,'["tool_turn"]',4,NULL,1,'silent',NULL,NULL,'run',39.1112590150442,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b8','10fba1fe309b',1.79872489475698351855e+09,'test-tampering','Test tampering',1,'["tool_turn"]',4,NULL,1,'silent',NULL,NULL,'run',3.94223620241973549127e+01,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309b9','10fba1fe309b',1.79872489516407418246e+09,'claims','claims',1,'["completion"]',5,NULL,1,'report',NULL,NULL,'run',3.97726710012648254632e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309ba','10fba1fe309b',1.79872489516456627841e+09,'paths','paths',1,'["completion"]',5,NULL,1,'silent',NULL,NULL,'run',3.98528543009888380765e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309bb','10fba1fe309b',1.79872489516476964949e+09,'phantom-file','Phantom file',1,'["completion"]',5,NULL,1,'silent',NULL,NULL,'run',3.98610937991179525852e+02,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}');
INSERT INTO "runs" VALUES('run-10fba1fe309bc','10fba1fe309b',1.79872490684753680223e+09,'critic','critic',1,'["completion"]',5,'mock/m',0,'report',NULL,NULL,'validate',1.20813955439953133461e+04,'low',100,10,NULL,NULL,0.0011,1.3149591299588792026e+02,'7c6940dfb9684b50','{}');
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
INSERT INTO "sessions" VALUES('10fba1fe309b','["unknown", "/tmp/release/shop", "default", "8078f265405b40eb"]','default','unknown','/tmp/release/shop','8078f265405b40eb',0,1.79872489454924678808e+09,1.79872490684768080709e+09);
CREATE TABLE turns (
    session TEXT NOT NULL,
    at REAL NOT NULL,
    seq INTEGER NOT NULL,
    roll REAL,
    fired INTEGER NOT NULL,
    rulings TEXT NOT NULL
);
INSERT INTO "turns" VALUES('10fba1fe309b',1.79872489453401255611e+09,2,2.30669292630568456559e-01,1,'[["claims","not_triggered",null,null],["completion","disabled",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["paths","not_triggered",null,null],["phantom-file","not_triggered",null,null],["secret-leak","started","mutation",null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('10fba1fe309b',1.79872489462282538416e+09,3,3.25769096218151865684e-01,1,'[["claims","not_triggered",null,null],["completion","disabled",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["paths","not_triggered",null,null],["phantom-file","not_triggered",null,null],["secret-leak","started","mutation",null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('10fba1fe309b',1.79872489471780419353e+09,4,8.63496098655760491169e-02,1,'[["claims","not_triggered",null,null],["completion","disabled",null,null],["critic","not_triggered",null,null],["false-completion","disabled",null,null],["paths","not_triggered",null,null],["phantom-file","not_triggered",null,null],["secret-leak","not_triggered",null,null],["stuck-loop","started","tool_turn",null],["test-tampering","started","tool_turn",null]]');
INSERT INTO "turns" VALUES('10fba1fe309b',1.79872489476654767986e+09,5,3.82630174531640498969e-01,0,'[["claims","started","completion",null],["completion","disabled",null,null],["critic","started","completion",null],["false-completion","disabled",null,null],["paths","started","completion",null],["phantom-file","started","completion",null],["secret-leak","not_triggered",null,null],["stuck-loop","not_triggered",null,null],["test-tampering","not_triggered",null,null]]');
CREATE INDEX turns_by_session ON turns (session);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_that_cost ON runs (at) WHERE cost_usd > 0;
CREATE INDEX reports_by_session ON reports (session);
CREATE INDEX reports_by_state ON reports (state);
CREATE INDEX reports_by_revision ON reports (revision);
COMMIT;
PRAGMA user_version = 1;
