import gzip
import json

import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.offline.replay.inputs import find_sources
from shadowd.transcripts import records
from shadowd.transcripts.records import zstd
from shadowd.transcripts.transcript import UnknownFormatError, open_transcript
from tests.support import transcripts as t

PACKERS = pytest.mark.parametrize("pack", [gzip.compress, zstd.compress], ids=["gz", "zst"])
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"


def read(path, data):
    path.write_bytes(data)
    with open_transcript(path) as transcript:
        return list(transcript.events()), transcript.warning


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def long_session():
    return lines(event for n in range(600) for event in t.events(f"Task {n**7}."))


@PACKERS
@pytest.mark.parametrize("story", [t.codex, t.opencode])
def test_a_compressed_session_reads_like_the_plain_one(tmp_path, pack, story):
    data = t.write_story(tmp_path / "plain", story).read_bytes()
    in_two_frames = pack(data[:100]) + pack(data[100:])
    assert read(tmp_path / "a", in_two_frames) == read(tmp_path / "b", data)


def test_a_file_from_pzstd_is_recognised(tmp_path):
    data = lines(t.codex())
    assert read(tmp_path / "a", SKIPPABLE_FRAME + zstd.compress(data)) == read(tmp_path / "b", data)


@PACKERS
def test_a_truncated_file_gives_what_it_holds_and_is_named(home, tmp_path, pack):
    events, warning = read(tmp_path / "cut", pack(long_session())[:-30])
    assert len(events) > 2000
    assert "truncated" in warning
    done = home.cli("convert", tmp_path / "cut")
    assert (done.returncode, warning in done.stderr) == (0, True)


@PACKERS
def test_a_file_cut_before_its_first_record_is_not_called_unknown(tmp_path, pack):
    with pytest.raises(InvalidInputError, match=r"cut: the \w+ file is truncated") as caught:
        read(tmp_path / "cut", pack(lines(t.codex()))[:40])
    assert not isinstance(caught.value, UnknownFormatError)


@PACKERS
def test_a_damaged_file_is_named(tmp_path, pack):
    with pytest.raises(InvalidInputError, match="file is damaged"):
        read(tmp_path / "bad", pack(lines(t.codex()))[:4] + b"\xff" * 200)


@PACKERS
@pytest.mark.parametrize("filler", [b"\n", b"x"])
@pytest.mark.parametrize(
    "start", [lines(t.events() * 2), b'{\n"messages": [\n'], ids=["lines", "one"]
)
def test_a_bomb_is_refused(tmp_path, monkeypatch, pack, filler, start):
    monkeypatch.setattr(records, "FREE_BYTES", 2_000_000)
    monkeypatch.setattr(records, "FREE_LINES", 10_000)
    with pytest.raises(InvalidInputError, match="bomb: it unpacks to over 200 times"):
        read(tmp_path / "bomb", pack(start + filler * 8_000_000))


def test_a_compressed_document_is_not_loaded_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_PACKED_DOCUMENT_MI", 0)
    with pytest.raises(InvalidInputError, match="one document of over"):
        read(tmp_path / "big", zstd.compress(json.dumps(t.atif(), indent=1).encode()))


def test_a_folder_gives_a_packed_session_unless_it_is_there_plain_too(tmp_path):
    for name in ("a.jsonl", "a.jsonl.zst", "b.jsonl.zst"):
        (tmp_path / name).touch()
    assert [source.path.name for source in find_sources([tmp_path])] == ["a.jsonl", "b.jsonl.zst"]
