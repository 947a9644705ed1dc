"""A misread file is an error, and a session that has no prompt by nature is not."""

import pytest

from shadowd.domain.errors import InvalidInputError
from shadowd.transcripts.transcript import open_transcript
from tests.support import other_transcripts as o
from tests.support import transcripts as t


def read(path, records):
    with open_transcript(t.write_lines(path, records)) as transcript:
        return list(transcript.events())


def without(records, word):
    return [record for record in records if word not in str(record)]


@pytest.mark.parametrize("name", [*t.LINE_FORMATS, *o.LINE_FORMATS])
def test_a_session_without_its_prompt_is_an_error(tmp_path, name):
    rows = without((t.LINE_FORMATS | o.LINE_FORMATS)[name](), "parse_date")
    rows = [{key: value for key, value in row.items() if key != "parentUuid"} for row in rows]
    with pytest.raises(InvalidInputError, match=f"format `{name}`, but it holds no prompt"):
        read(tmp_path / "a", rows)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([t.pi()[0], *o.droid()[1:]], "tool calls, written as `tool_use`, could not be read"),
        (
            [*t.openai_chat()[:1], {"role": "assistant", "content": "", "toolCalls": [{}]}],
            "written as `toolCalls`",
        ),
        (without(t.codex(), "'function_call'"), "tool results, and none of their calls"),
    ],
)
def test_a_session_whose_calls_are_dropped_is_an_error(tmp_path, records, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(tmp_path / "a", records)


@pytest.mark.parametrize(
    "records",
    [
        [{"type": "system", "session_id": "s"}, t.claude_call("m", "c"), t.claude_result("c")],
        [{**t.claude_call("m", "c"), "isSidechain": True}],
        [t.claude_user("<command-name>/fix</command-name>"), t.claude_call("m", "c")],
        t.claude_code()[-2:],
        t.events()[1:],
        [{"role": "system", "content": "Fix it."}, *t.openai_chat()[1:]],
    ],
    ids=["stream-json", "sub-agent", "slash command", "midway", "events", "task in the system"],
)
def test_a_session_that_has_no_prompt_by_nature_is_read(tmp_path, records):
    assert any(event.params.get("role") == "assistant" for event in read(tmp_path / "a", records))


def test_a_session_in_which_nothing_happened_fails_alone_and_not_in_a_folder(home, tmp_path):
    folder = tmp_path / "sessions"
    folder.mkdir()
    t.write_lines(folder / "a.jsonl", t.pi())
    empty = t.write_lines(folder / "b.jsonl", t.pi()[:1])
    alone = home.cli("replay", empty)
    assert (alone.returncode, "holds no prompt and no reply" in alone.stderr) == (2, True)
    assert home.cli("replay", folder).returncode == 0
