import gzip
import json

import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.transcripts import records
from shadowd.transcripts.transcript import open_transcript
from tests.support import other_transcripts as o
from tests.support import transcripts as t


def read(path, data=None):
    if data is not None:
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with open_transcript(path) as transcript:
        return list(transcript.events()), transcript.skipped_lines


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n") + "\n").encode(),
    "no last newline": lambda text: text.strip().encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("story", [t.pi, t.opencode, t.openai_chat])
@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, story, saved_as):
    clean = t.write_story(tmp_path / "clean", story)
    assert read(tmp_path / "other", SAVED_AS[saved_as](clean.read_text("utf-8"))) == read(clean)


@pytest.mark.parametrize("story", [t.pi, t.opencode, t.openai_chat])
def test_a_file_on_one_line_reads_the_same(tmp_path, story):
    assert read(tmp_path / "a", json.dumps(story())) == read(t.write_story(tmp_path / "b", story))


@pytest.mark.parametrize("story", [*(t.LINE_FORMATS | o.LINE_FORMATS).values(), o.codex_exec])
@pytest.mark.parametrize("place", [0, 3, 99])
@pytest.mark.parametrize(
    "line",
    ['{"type": "message", "mess', '{"type": "new"}', "42", "Warning: oops", "[" * 9999, '{"a": 1}'],
    ids=["cut off", "unknown type", "no object", "no json", "too deep", "no type"],
)
def test_a_bad_line_costs_only_itself_and_is_counted(tmp_path, story, place, line):
    lines = [json.dumps(record) for record in story()]
    clean, _ = read(tmp_path / "clean", "\n".join(lines))
    lines.insert(place, line)
    assert read(tmp_path / "damaged", "\n".join(lines)) == (clean, 1)


@pytest.mark.parametrize("place", [0, 2])
def test_two_objects_on_one_line_are_both_read_and_the_line_is_counted(tmp_path, place):
    lines = [json.dumps(record) for record in t.pi()]
    clean, _ = read(tmp_path / "clean", "\n".join(lines))
    lines[place : place + 2] = [lines[place] + lines[place + 1]]
    assert read(tmp_path / "joined", "\n".join(lines)) == (clean, 1)


@pytest.mark.parametrize(("written", "meant"), [("a\tb", "a\tb"), ("\\ud83d!", "\ud83d!")])
def test_a_raw_tab_or_half_an_emoji_does_not_cost_its_line(tmp_path, written, meant):
    lines = "\n".join(json.dumps(event) for event in t.events("PROMPT") * 2)
    events, skipped = read(tmp_path / "a", lines.replace("PROMPT", written))
    assert (events[6].params["content"], skipped) == (meant, 0)


def test_a_line_past_the_limit_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_CHARS", 1000)
    clean, _ = read(t.write_story(tmp_path / "clean", t.pi))
    header, *rest = t.pi()
    path = t.write_lines(tmp_path / "long", [header, t.pi_message("user", "x" * 5000), *rest])
    assert read(path) == (clean, 1)


def test_a_cut_off_gzip_gives_what_it_holds(tmp_path):
    whole = t.write_lines(tmp_path / "whole", t.events() * 200)
    events, skipped = read(tmp_path / "cut", gzip.compress(whole.read_bytes())[:-30])
    assert (len(events) > 600, skipped) == (True, 1)


@pytest.mark.parametrize(
    "data", [b"", b"# Notes\n", b'{"name": "package"}', b"[1, 2]", bytes(range(256))]
)
def test_a_file_in_no_known_format_says_so(tmp_path, data):
    with pytest.raises(InvalidInputError, match="other: not a transcript in any known format"):
        read(tmp_path / "other", data)


def test_a_cut_off_document_names_the_place(tmp_path):
    with pytest.raises(InvalidInputError, match=r"not valid JSON: .* line \d+"):
        read(tmp_path / "cut", json.dumps(t.atif(), indent=2)[:-40])
