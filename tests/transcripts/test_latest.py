import json
import os
import re
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.transcripts.latest import latest_session
from shadowd.transcripts.records import zstd
from shadowd.transcripts.transcript import open_transcript
from tests.support import other_transcripts as o
from tests.support import transcripts as t


@pytest.fixture
def project(tmp_path, monkeypatch):
    for variable in (
        *("PI_CODING_AGENT_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"),
        *("GEMINI_CLI_HOME", "QWEN_RUNTIME_DIR", "COPILOT_HOME", "FACTORY_HOME_OVERRIDE"),
    ):
        monkeypatch.setenv(variable, str(tmp_path / "hosts"))
    return tmp_path / "my_app.v2"


def record(project, place, records, modified):
    path = project.parent / "hosts" / place
    path.parent.mkdir(parents=True, exist_ok=True)
    os.utime(t.write_lines(path, records), (modified, modified))
    return path


def codex_in(folder, **meta):
    return [{"type": "session_meta", "payload": {"cwd": str(folder), **meta}}, *t.codex()[1:]]


def test_the_newest_session_of_this_folder_wins_across_hosts(project, tmp_path):
    pi_folder = f"sessions/--{'-'.join(project.parts[1:])}--"
    claude_folder = f"projects/{re.sub('[^A-Za-z0-9]', '-', str(project))}"
    pi = record(project, f"{pi_folder}/a.jsonl", t.pi(), 100)
    codex = record(project, "sessions/2026/01/02/rollout-a.jsonl", codex_in(project), 200)
    claude = record(project, f"{claude_folder}/a.jsonl", t.claude_code(), 300)
    record(project, f"{claude_folder}/never-answered.jsonl", t.claude_code()[:2], 400)
    record(project, "sessions/2026/01/03/rollout-b.jsonl", codex_in("/elsewhere"), 500)
    child = codex_in(project, source={"subagent": "review"})
    record(project, "sessions/2026/01/03/rollout-c.jsonl", child, 600)
    found = [latest_session(project, host, tmp_path) for host in (None, "pi", "codex")]
    assert found == [claude, pi, codex]


def test_opencode_sessions_come_from_its_database(project, tmp_path):
    path = tmp_path / "hosts" / "opencode" / "opencode.db"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE session (id, directory, parent_id, time_updated)")
        db.execute("CREATE TABLE message (id, session_id, time_created, data)")
        db.execute("CREATE TABLE part (id, message_id, data)")
        db.execute("INSERT INTO session VALUES ('s', ?, NULL, 1000)", [str(project)])
        for n, message in enumerate(t.opencode()["messages"]):
            row = (f"m{n}", n, json.dumps(message["info"]))
            db.execute("INSERT INTO message VALUES (?, 's', ?, ?)", row)
            parts = [(at, f"m{n}", json.dumps(part)) for at, part in enumerate(message["parts"])]
            db.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
    with open_transcript(latest_session(project, None, tmp_path)) as transcript:
        said = [event.params.get("content") for event in transcript.events()]
    assert list(filter(None, said)) == [t.PROMPT, "Testing.", t.FAILURE, t.ANSWER]


def test_a_folder_with_no_session_says_what_to_do(project, tmp_path):
    with pytest.raises(InvalidInputError, match="where you started the agent"):
        latest_session(project, None, tmp_path)


def test_a_compressed_session_is_found_and_a_plain_sibling_wins(project, tmp_path):
    plain = record(project, "sessions/2026/01/02/rollout-a.jsonl", codex_in(project), 200)
    packed = plain.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(plain.read_bytes()))
    assert latest_session(project, "codex", tmp_path) == plain
    plain.unlink()
    assert latest_session(project, "codex", tmp_path) == packed


def test_gemini_sessions_are_found_by_the_projects_name_or_its_hash(project, tmp_path):
    hashed = sha256(str(project).encode()).hexdigest()
    old = record(project, f".gemini/tmp/{hashed}/chats/session-a.json", [o.gemini_document()], 100)
    new = record(project, ".gemini/tmp/my-app/chats/session-b.jsonl", o.gemini(), 200)
    assert latest_session(project, "gemini", tmp_path) == old
    record(project, ".gemini/projects.json", [{"projects": {str(project): "my-app"}}], 1)
    assert latest_session(project, None, tmp_path) == new


@pytest.mark.parametrize("host", ["copilot", "qwen", "droid"])
def test_a_newer_session_of_another_folder_is_passed_over(project, tmp_path, host):
    place = {
        "copilot": "session-state/{}/events.jsonl",
        "qwen": f"projects/{re.sub('[^A-Za-z0-9]', '-', str(project))}/chats/{{}}.jsonl",
        "droid": f".factory/sessions/-{'-'.join(project.parts[1:])}/{{}}.jsonl",
    }[host]
    ours = record(project, place.format("a"), o.LINE_FORMATS[host](str(project)), 100)
    record(project, place.format("b"), o.LINE_FORMATS[host]("/elsewhere"), 200)
    assert latest_session(project, host, tmp_path) == ours
