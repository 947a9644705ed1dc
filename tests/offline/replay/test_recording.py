import json
from pathlib import Path

import pytest

from shadowd.core.session import Session
from shadowd.domain.errors import InvalidInputError
from shadowd.offline.replay.exact import verify
from shadowd.transcripts.transcript import open_transcript

VERSION_1 = Path(__file__).with_name("recording_1.jsonl")
BUSY = VERSION_1.with_name("recording_1_busy.jsonl.gz")
VERSION_2 = Path(__file__).parents[2] / "releases" / "357a54f" / "recording.jsonl"


@pytest.fixture
def record(spawn, tmp_path):
    def record(start=b""):
        path = tmp_path / "recording"
        path.write_bytes(start)
        host = spawn("--record", path)
        host.prompt()
        host.finish()
        return path

    return record


def conversation(path):
    with open_transcript(path) as transcript:
        events = list(transcript.events())
    assert transcript.skipped_lines == 0
    return events


def test_an_old_recording_replays_but_not_exactly(home):
    assert "1 failed, 2 passed" in home.cli("replay", VERSION_1, "--json").stdout
    exact = home.cli("replay", VERSION_1, "--exact")
    assert exact.returncode == 1
    assert "Another version of shadowd decided 20" in exact.stdout + exact.stderr


@pytest.mark.parametrize("path", [VERSION_1, BUSY, VERSION_2])
def test_every_old_format_is_read_whole_and_left_uncompared(path):
    assert any(event.params.get("role") == "assistant" for event in conversation(path))
    comparison = verify(path)
    assert comparison.events == 0
    assert comparison.difference.startswith("Another version")


def test_only_the_conversation_of_an_old_recording_has_to_fit_the_types(tmp_path):
    rows = [json.loads(line) for line in VERSION_2.read_text().splitlines()]
    for row in rows[1:]:
        if row["event"] in ("opened", "configured", "run_finished", "snapshot_taken"):
            row["data"] = None
    (tmp_path / "other").write_text("\n".join(map(json.dumps, rows)))
    assert conversation(tmp_path / "other") == conversation(VERSION_2)


def test_a_recording_that_was_cut_off_replays_up_to_the_cut(record):
    path = record()
    whole = verify(path).events
    path.write_bytes(path.read_bytes()[:-20])
    cut = verify(path)
    assert (cut.difference, cut.skipped_lines, cut.events) == (None, 1, whole - 1)


@pytest.mark.parametrize(
    ("text", "advice"), [('{"shadowd_recording": 4}', "Upgrade"), ('{"a": 1}', "serve --record")]
)
def test_another_format_is_refused_with_advice(text, advice, tmp_path):
    (tmp_path / "other").write_text(text)
    with pytest.raises(InvalidInputError, match=advice):
        verify(tmp_path / "other")


def test_a_core_that_fails_is_no_exact_replay(monkeypatch, record):
    def fail(*_):
        raise KeyError("gone")

    monkeypatch.setattr(Session, "handle", fail)
    comparison = verify(record())
    assert "makes shadowd fail (KeyError)" in comparison.difference
    assert comparison.skipped_lines == 0


def test_a_new_daemon_appends_to_an_old_recording(record):
    path = record(VERSION_1.read_bytes())
    comparison = verify(path)
    assert comparison.events > 0
    assert "decided 20 of" in comparison.difference
    assert len(conversation(path)) > len(conversation(VERSION_1))
