import gzip
from pathlib import Path

import pytest

from shadowd.core.session import Session
from shadowd.domain.errors import InvalidInputError
from shadowd.offline.replay.exact import verify

VERSION_1 = Path(__file__).with_name("recording_1.jsonl")


def test_a_recording_of_format_1_replays_exactly_and_afresh(home):
    comparison = verify(VERSION_1)
    assert (comparison.difference, comparison.skipped_lines, comparison.events) == (None, 0, 19)
    assert "1 failed, 2 passed" in home.cli("replay", VERSION_1, "--json").stdout


def test_a_recording_that_was_cut_off_replays_up_to_the_cut(tmp_path):
    (tmp_path / "cut").write_bytes(VERSION_1.read_bytes()[:-20])
    comparison = verify(tmp_path / "cut")
    assert (comparison.difference, comparison.skipped_lines, comparison.events) == (None, 1, 18)


@pytest.mark.parametrize(
    ("text", "advice"), [('{"shadowd_recording": 3}', "Upgrade"), ('{"a": 1}', "serve --record")]
)
def test_another_format_is_refused_with_advice(text, advice, tmp_path):
    (tmp_path / "other").write_text(text)
    with pytest.raises(InvalidInputError, match=advice):
        verify(tmp_path / "other")


def test_a_core_that_fails_is_no_exact_replay(monkeypatch):
    def fail(*_):
        raise KeyError("gone")

    monkeypatch.setattr(Session, "handle", fail)
    comparison = verify(VERSION_1)
    assert "makes shadowd fail (KeyError)" in comparison.difference
    assert comparison.skipped_lines == 0


def test_a_new_daemon_appends_to_a_recording_of_format_1(spawn, tmp_path):
    (tmp_path / "both").write_bytes(VERSION_1.read_bytes())
    host = spawn("--record", tmp_path / "both")
    host.prompt()
    host.finish()
    comparison = verify(tmp_path / "both")
    assert (comparison.difference, comparison.skipped_lines) == (None, 0)
    assert comparison.events > 19


def test_busy_sessions_of_format_1_replay_exactly(tmp_path):
    """Model runs that are cancelled or fail, prompts in mid-turn, a pull host and the inbox."""
    packed = VERSION_1.with_name("recording_1_busy.jsonl.gz")
    (tmp_path / "busy").write_bytes(gzip.decompress(packed.read_bytes()))
    comparison = verify(tmp_path / "busy")
    assert (comparison.difference, comparison.skipped_lines) == (None, 0)
    assert comparison.events > 100
