"""Gemini CLI, Qwen Code, Copilot CLI, Droid and `codex exec --json`."""

import json
from hashlib import sha256

import pytest

from shadowd.domain.changes import FileStatus
from shadowd.domain.config import Config
from shadowd.intake.intake import Intake
from shadowd.transcripts.transcript import open_transcript
from tests.support import other_transcripts as o
from tests.support import transcripts as t
from tests.transcripts.test_readers import contents, outline

STORY = "user assistant tool turn assistant final"


@pytest.fixture
def read(tmp_path):
    def read(records, *, with_setting=False):
        with open_transcript(t.write_lines(tmp_path / "session", records)) as transcript:
            events = list(transcript.events())
            assert transcript.skipped_lines == 0
        return [e for e in events if with_setting or not e.method.startswith("session_")]

    return read


@pytest.mark.parametrize("story", [*o.LINE_FORMATS.values(), o.codex_exec])
def test_a_false_claim_is_reported(home, tmp_path, story):
    done = home.cli("replay", t.write_lines(tmp_path / "a.jsonl", story()), "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["summary"]["reports"] == 1
    assert "1 failed" in done.stdout


@pytest.mark.parametrize("story", o.LINE_FORMATS.values())
def test_the_working_folder_comes_before_the_first_call(read, story):
    assert read(story(), with_setting=True)[0].params["cwd"] == "/proj"


def test_gemini_folder_is_found_by_its_hash(read):
    header = {"sessionId": "s", "projectHash": sha256(b"/my/proj").hexdigest()}
    call = o.gemini_call("x", "read_file", {"file_path": "/my/proj/src/a.py"})
    rows = [header, o.gemini_user("u", "Go."), o.gemini_reply("g", "", call)]
    events = read(rows, with_setting=True)
    assert [e.params["cwd"] for e in events if "cwd" in e.params] == ["/my/proj"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Output: ok\nProcess Group PGID: 5", ("ok", 0)),
        ("Output: Exit Code: 3\nok", ("Exit Code: 3\nok", 0)),
        ("Output: (empty)\nExit Code: 2\nBackground PIDs: 7", ("", 2)),
        ("Output: half\nSignal: 9", ("half\nSignal: 9", -1)),
        ("Command: a\nStdout: ok\nStderr: (empty)\nError: (none)\nExit Code: 0", ("ok", 0)),
        ("Command moved to background (PID: 5).", ("Command moved to background (PID: 5).", None)),
    ],
)
def test_gemini_shell_output_gives_its_body_and_exit_code(read, output, expected):
    result = read([*o.gemini()[:3], o.gemini_reply("g", "", o.gemini_call(output))])[2].params
    assert (result["content"], result.get("exit_code")) == expected


def test_gemini_prompt_leaves_out_the_files_that_it_mentions(read):
    words = "Fix @a.py\n--- Content from referenced files ---\nprivate"
    assert read([o.gemini()[0], o.gemini_user("u", words)])[0].params["content"] == "Fix @a.py"


@pytest.mark.parametrize("how", ["$rewindTo", "$set"])
def test_gemini_rewind_drops_a_message_and_those_after_it(read, how):
    kept = [row for row in o.gemini() if "id" in row]
    rewind = {how: "u2" if how == "$rewindTo" else {"messages": kept}}
    second = [o.gemini_user("u2", "Second."), o.gemini_reply("g3", "Done.")]
    events = read([*o.gemini(), *second, rewind, o.gemini_user("u3", "Instead.")])
    assert outline(events) == f"{STORY} user assistant final branch user"
    assert contents(events[-2])[-1] == t.ANSWER


def test_gemini_history_that_is_set_at_once_is_the_session(read):
    header, messages = o.gemini()[0], o.gemini_document()["messages"]
    assert read([header, {"$set": {"messages": messages}}]) == read(o.gemini())


@pytest.mark.parametrize("summary", [[], ["<state_snapshot>So far.</state_snapshot>"]])
def test_gemini_copies_of_kept_messages_are_not_played_again(read, summary):
    copies = [o.gemini_user("s", words) for words in summary]
    for n in range(20):
        reply = {"id": f"kg{n}", "type": "gemini", "content": [{"text": t.ANSWER}]}
        copies += [o.gemini_user(f"ku{n}", t.PROMPT), reply]
    rows = [*o.gemini(), *copies, {"$set": {"messages": copies}}, o.gemini_user("u2", "Next.")]
    events = read(rows)
    assert outline(events) == f"{STORY}{' compaction' * len(summary)} user"
    if summary:
        assert contents(events[-2])[:3] == [*summary, t.PROMPT, t.ANSWER]


def test_qwen_rewind_and_compression(read):
    second = o.qwen_row("user", {"text": "Second."}, uuid="p2", parentUuid="e4")
    rewind = {"type": "system", "subtype": "rewind", "uuid": "r", "parentUuid": "e4"}
    payload = {"compressedHistory": [{"role": "user", "parts": [{"text": "So far."}]}]}
    packed = {"type": "system", "subtype": "chat_compression", "systemPayload": payload}
    events = read([*o.qwen(), second, rewind, packed])
    assert outline(events) == f"{STORY} user branch compaction"
    assert (contents(events[-2])[-1], contents(events[-1])) == (t.ANSWER, ["So far."])


@pytest.mark.parametrize(
    ("story", "row", "ending"),
    [
        (o.gemini, {"id": "i", "type": "info", "content": "Request cancelled."}, "abort"),
        (o.gemini, o.gemini_user("u2", "/stats"), "final host"),
        (o.qwen, o.qwen_row("user", {"text": "Done."}, subtype="notification"), "final host"),
        (o.copilot, o.copilot_event("abort"), "abort"),
        (o.copilot, o.copilot_event("user.message", content="a", source="skill-pdf"), "final host"),
        (o.copilot, {**o.copilot_event("user.message", content="a"), "agentId": "x"}, "final"),
        (o.copilot, o.copilot_event("session.compaction_complete", success=False), "final"),
        (o.copilot, o.copilot_event("session.compaction_complete"), "final compaction"),
        (o.copilot, o.copilot_event("session.snapshot_rewind", upToEventId="e1"), "final branch"),
        (o.droid, o.droid_message("user", "Request cancelled by user"), "abort"),
        (o.droid, o.droid_message("user", "Go on.", visibility="llm_only"), "final host"),
        (o.droid, {"type": "compaction_state", "summaryText": "So far."}, "final compaction"),
    ],
)
def test_what_is_no_prompt_is_not_taken_for_one(read, story, row, ending):
    assert outline(read([*story(), row])) == f"user assistant tool turn assistant {ending}"


def test_copilot_call_that_no_reply_names_is_read_with_its_exit_code(read):
    ended = {"toolCallId": "c", "success": True, "shellExecution": {"exitCode": 2}}
    rows = [
        o.copilot_event("tool.execution_start", toolCallId="c", toolName="bash", arguments=t.TEST),
        o.copilot_event("tool.execution_complete", **ended),
    ]
    _, said, result, _ = read([*o.copilot()[:2], *rows])
    assert (said.params["tool_calls"][0]["name"], result.params["exit_code"]) == ("bash", 2)


def test_codex_exec_needs_no_prompt(read):
    assert outline(read(o.codex_exec())) == STORY.removeprefix("user ")


def test_codex_exec_command_that_never_ends_does_not_hide_the_answer(read):
    rows = o.codex_exec()
    del rows[5]
    assert outline(read(rows)) == "assistant turn assistant final"


def test_codex_exec_file_change_is_an_edit(read):
    changes = [{"path": "a.py", "kind": "update"}, {"path": "b.py", "kind": "delete"}]
    said, *_ = read([o.item("i", "file_change", changes=changes, status="completed")])
    [message] = Intake().sanitize(said.params, Config())
    found = [(diff.path, diff.status) for diff in message.calls[0].diffs]
    assert found == [("a.py", FileStatus.MODIFIED), ("b.py", FileStatus.DELETED)]


def test_gemini_change_to_a_message_long_past_is_counted_as_skipped(tmp_path):
    later = [o.gemini_reply(f"n{n}", "More.") for n in range(20)]
    path = t.write_lines(tmp_path / "a", [*o.gemini(), *later, o.gemini_reply("g1", "Changed.")])
    with open_transcript(path) as transcript:
        assert "Changed." not in str(list(transcript.events()))
        assert transcript.skipped_lines == 1
