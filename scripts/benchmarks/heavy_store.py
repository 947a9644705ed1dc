"""A store after months of heavy use, and what the commands that read it cost.

python -m scripts.benchmarks.heavy_store FOLDER      makes one, for use as `--home FOLDER`
"""

import contextlib
import json
import math
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from shadowd.domain.findings import Finding, FindingState, Settlement
from shadowd.findings.quotes import lines_of, location_at
from shadowd.store.database import FILE_NAME, open_database
from shadowd.store.findings import ProjectFindings

CHECKS = ("false-completion", "repeated-action", "secret-leak", "test-tampering")
_FINDING = {
    "content": "`parse_header` in src/http/parser.py drops the last field of a line. " * 6,
    "verdict": "gap",
    "severity": 0.7,
    "refs": [],
    "evidence": [{"quote": "for field in fields[:-1]:", "path": "src/http/parser.py", "seq": None}],
    "data": None,
    "key": None,
}
# Each turn has two entries and runs every check. Every second one has a model run, and every
# twentieth a report, of which half go to the inbox.
_SESSION = (
    "INSERT INTO sessions VALUES (:id, json_array('bench', :project, :name, NULL), :name, 'bench',"
    " :project, :id, 0, :at, :at + :turns)",
    "INSERT INTO entries SELECT :id, 2 * n - 1, 'agent', NULL, NULL, NULL FROM turn",
    "INSERT INTO entries SELECT :id, 2 * n, 'tool', 'bash', 'exit 0, 14 lines', 0 FROM turn",
    "INSERT INTO turns SELECT :id, :at + n, 2 * n, 0.5, 0, :rulings FROM turn",
    """INSERT INTO runs SELECT :id || '-' || n || '-' || key, :id, :at + n, value, value, 1,
        '["tool_turn"]', 2 * n, NULL, 1, 'silent', NULL, NULL, 'run', 0.2,
        NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{}' FROM turn, json_each(:checks)""",
    """INSERT INTO runs SELECT :id || '-' || n, :id, :at + n, 'review', 'Review', 1, '["mutation"]',
        2 * n, 'anthropic/claude-haiku-4-5', 0, iif(n % 20, 'silent', 'report'), NULL, NULL, 'run',
        4000, 'low', 900, 200, 30000, 600, 0.0057, 400 + (n * 37 + :number) % 900,
        '0123456789abcdef', '{"read":1}' FROM turn WHERE n % 2 = 0""",
    """INSERT INTO reports SELECT :id || '-r' || n, :id, :at + n, :id || '-' || n, 'review',
        'Review', 2 * n, :finding, '[]', iif(n % 40, 'sent', 'inbox'),
        iif(n % 40, NULL, 'STALE_EPOCH'), 0, NULL, :id, :number * :turns + n
        FROM turn WHERE n % 20 = 0""",
)


def generate(state_dir, *, days=90, sessions=2000, turns=200, projects=12):
    """In format 1, which the first command migrates. The sessions are named `s0`, `s1`, …"""
    state_dir.mkdir(parents=True, exist_ok=True)
    now = time.time()
    same = {
        "turns": turns,
        "checks": json.dumps(CHECKS),
        "finding": json.dumps(_FINDING),
        "rulings": json.dumps([[name, "started", "tool_turn", None] for name in CHECKS]),
    }
    with contextlib.closing(sqlite3.connect(state_dir / FILE_NAME)) as db, db:
        db.executescript((files("shadowd.store") / "format_1.sql").read_text("utf-8"))
        db.executescript("PRAGMA user_version = 1; CREATE TEMP TABLE turn (n INTEGER PRIMARY KEY)")
        db.executemany("INSERT INTO turn VALUES (?)", ((n,) for n in range(1, turns + 1)))
        for number in range(sessions):
            session = {
                "number": number,
                "id": f"{number * 0x9E3779B97F4B % 16**12:012x}",
                "name": f"s{number}",
                "project": f"/work/project-{number % projects}",
                "at": now - turns - days * 86400 * (sessions - 1 - number) / sessions,
            }
            for statement in _SESSION:
                db.execute(statement, same | session)


def add_findings(state_dir, project, *, files=200, per_file=10):
    """Give one project a finding for each of 2,000 sessions, and leave one in each file open."""
    project.mkdir()
    text = "".join(f"value_{number} = compute({number})\n" for number in range(300))
    with contextlib.closing(open_database(state_dir)) as db:
        for path in (f"module_{number}.py" for number in range(files)):
            (project / path).write_text(text)
            places = (location_at(path, lines_of(text), [at]) for at in range(per_file))
            found = [Finding(_FINDING["content"], shadow_id="r", locations=(p,)) for p in places]
            run = {"shadow_id": "r", "session": "bench", "started_at": math.inf, "bases": {}}
            findings = ProjectFindings(db, str(project))
            stored, _ = findings.record(found, (), **run)
            findings.record((), [Settlement(f.id, FindingState.FIXED) for f in stored[1:]], **run)


def measure():
    """Yields what was run, its seconds, and its peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        heavy, long = Path(folder, "heavy"), Path(folder, "long")
        page = ("--html", f"{folder}/page.html")
        generate(heavy)
        yield "migration", *_run(heavy, "inbox", "--here")
        for command in ("stats", "stats --days 7", "inbox", "inbox --json"):
            yield command, *_run(heavy, *command.split())
        project = Path(folder, "project").resolve()
        add_findings(heavy, project)
        yield "findings, with 200 open of 2,000", *_run(heavy, "findings", cwd=project)
        yield "report --session", *_run(heavy, "report", "--session", "s1000", *page)
        yield "report", *_run(heavy, "report", *page)
        generate(long, sessions=3, turns=20_000)
        yield "report, sessions of 20,000 turns", *_run(long, "report", *page)


def _run(home, *arguments, **options):
    command = [sys.executable, "-m", "shadowd", *arguments, "--home", str(home)]
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as child:
        _, status, used = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - began, used.ru_maxrss / 1024


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
