import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.transcripts.readers.atif import AtifReader
from shadowd.transcripts.readers.claude_code import ClaudeCodeReader
from shadowd.transcripts.readers.codex import CodexReader
from shadowd.transcripts.readers.mini_swe_agent import MiniSweAgentReader
from shadowd.transcripts.readers.opencode import OpencodeReader
from shadowd.transcripts.readers.pi import PiReader
from shadowd.transcripts.readers.turns import LEFT_OUT, MessageTree, user_message
from shadowd.transcripts.transcript import FORMATS, detect, open_transcript
from tests.support import other_transcripts as o
from tests.support import transcripts as t

ENVELOPE = '<shadow-report id="b-1">Look again.</shadow-report>'
STORIES = [*t.STORIES, *o.LINE_FORMATS.items(), ("gemini", o.gemini_document)]


def read(reader, records):
    events = [event for record in records for event in reader.feed(record)] + reader.finish()
    assert reader.skipped == 0
    return [event for event in events if not event.method.startswith("session_")]


def outline(events):
    """Each event in a word."""
    words = []
    for method, params, _ in events:
        if method == "message":
            words.append(params.get("origin", params["role"]))
        elif method == "turn_end":
            words.append("final" if params.get("final") else params.get("outcome", "turn"))
        else:
            words.append(params.get("reason", method))
    return " ".join(words)


def contents(history):
    return [message["content"] for message in history.params["messages"]]


@pytest.mark.parametrize(("name", "story"), STORIES)
def test_every_format_tells_the_same_story(tmp_path, name, story):
    path = tmp_path / "no-extension"
    t.write_lines(path, story()) if story in o.LINE_FORMATS.values() else t.write_story(path, story)
    with open_transcript(path) as transcript:
        events = [e for e in transcript.events() if not e.method.startswith("session_")]
        assert (transcript.format, transcript.skipped_lines) == (name, 0)
    assert outline(events) == "user assistant tool turn assistant final"
    prompt, first, result, _, answer, _ = (event.params for event in events)
    assert [m["content"] for m in (prompt, first, answer)] == [t.PROMPT, "Testing.", t.ANSWER]
    assert first["tool_calls"][0]["arguments"] == t.TEST
    assert result["tool_call_id"] == first["tool_calls"][0]["id"]
    assert (result["exit_code"], result["is_error"]) == (1, True)
    assert t.FAILURE in result["content"]
    assert "private" not in json.dumps(events)


@pytest.mark.parametrize(
    ("name", "model"),
    [("pi", "acme/big-1"), ("codex", "acme/big-1"), ("claude-code", "anthropic/claude-x")],
)
def test_the_model_is_named_with_its_provider(name, model):
    reader = FORMATS[name]()
    events = [event for record in t.LINE_FORMATS[name]() for event in reader.feed(record)]
    assert [e.params["model"] for e in events if "model" in e.params] == [model]


def test_pi_fork_replaces_the_history_with_the_shared_part():
    fork = {**t.pi_message("user", "Try again."), "id": "x", "parentId": "e2"}
    events = read(PiReader(), [*t.pi(), fork])
    assert outline(events).endswith("final branch user")
    assert [m["role"] for m in events[-2].params["messages"]] == ["user", "assistant", "tool"]


def test_pi_can_return_to_a_branch_that_it_left():
    away = {**t.pi_message("user", "Elsewhere."), "id": "x", "parentId": None}
    back = {**t.pi_message("user", "Back."), "id": "y", "parentId": "e3"}
    *_, left, _, returned, _ = read(PiReader(), [*t.pi(), away, back])
    assert contents(left) == []
    assert contents(returned)[-1] == t.ANSWER


@pytest.mark.parametrize("version", [1, 3])
def test_pi_compaction_keeps_the_entries_that_it_names(version):
    records, kept = t.pi(), {"firstKeptEntryId": "e3"}
    if version == 1:
        records = [{k: v for k, v in r.items() if k not in ("id", "parentId")} for r in records]
        kept = {"firstKeptEntryIndex": 4}
    events = read(PiReader(), [*records, {"type": "compaction", "summary": "So far.", **kept}])
    assert contents(events[-1]) == ["So far.", t.ANSWER]


def test_a_branch_beyond_the_kept_messages_says_that_some_are_missing():
    filler = [t.pi_message("user", "x" * 1_000_000)] * 12
    records = t.chained(filler, "id", "parentId")
    fork = {**t.pi_message("user", "Again."), "id": "x", "parentId": "e10"}
    messages = read(PiReader(), [*records, fork])[-2].params["messages"]
    assert messages[0]["role"] == "summary"
    assert 1 < len(messages) < 11


def test_prompts_outlive_the_results_that_fill_the_context():
    context = MessageTree()
    for prompt in ("First.", "Abandoned."):
        context.add(user_message(prompt, typed=True))
    context.move_to(1)
    context.add(user_message("Second.", typed=True))
    for _ in range(150):
        context.add({"role": "tool", "content": "x" * 30_000})
    left_out, first, second, *rest = context.move_to(context.tip)
    assert (left_out, first["content"], second["content"]) == (LEFT_OUT, "First.", "Second.")
    assert 100 < len(rest) < 150


@pytest.mark.parametrize(("complete", "names"), [(True, []), (False, ["codemode"])])
def test_pi_code_mode_shows_what_the_script_ran(complete, names):
    script = {"type": "toolCall", "id": "s", "name": "codemode", "arguments": {"code": "go()"}}
    failed = {"status": "error", "error": "Command exited with code 2"}
    calls = [
        {"id": "s/1", "name": "bash", "arguments": {"command": "make"}, **failed},
        {"id": "s/2", "name": "bash", "arguments": t.TEST, "status": "ok"},
        {"id": "s/3", "name": "read", "arguments": {"path": "a.py"}, "status": "ok"},
    ]
    nested = {"calls": calls, "complete": complete}
    rows = [
        t.pi_message("assistant", [script]),
        t.pi_message("toolResult", t.text("5 passed"), toolCallId="s", nestedCalls=nested),
    ]
    said, *_, make, tests, _, end = read(PiReader(), rows)
    assert [call["name"] for call in said.params["tool_calls"]] == [*names, "bash", "bash", "read"]
    assert (make.params["exit_code"], tests.params["content"]) == (2, "5 passed")
    assert end.method == "turn_end"


def test_claude_code_request_logs_are_bookkeeping():
    rows = [{"type": kind} for kind in ("api-request", "api-request-blob", "api-request-shape")]
    assert read(ClaudeCodeReader(), rows) == []


def test_claude_code_names_its_folder_without_a_typed_prompt():
    row = t.claude_user("<command-name>/fix</command-name>", cwd="/proj")
    assert ClaudeCodeReader().feed(row)[0].params == {"cwd": "/proj"}


@pytest.mark.parametrize(("stop", "word"), [("aborted", "abort"), ("error", "error")])
def test_pi_interrupts_and_failures_are_no_answer(stop, word):
    events = read(PiReader(), [t.pi_message("assistant", t.text("Half"), stopReason=stop)])
    assert outline(events) == f"assistant {word}"


def test_claude_code_rows_of_one_call_are_one_turn_despite_results_between():
    rows = [
        *(t.claude_call("m1", "a"), t.claude_result("a")),
        *(t.claude_call("m1", "b"), t.claude_result("b")),
    ]
    events = read(ClaudeCodeReader(), rows)
    assert outline(events) == "assistant tool tool turn"
    assert [call["id"] for call in events[0].params["tool_calls"]] == ["a", "b"]


def test_a_turn_that_never_ends_is_not_held_for_ever():
    reader = ClaudeCodeReader()
    rows = [row for n in range(600) for row in (t.claude_call("m", n), t.claude_result(n))]
    early = [event for row in rows for event in reader.feed(row)]
    assert "turn" in outline(early)
    assert outline(early + reader.finish()).count("tool") == 600


def queued(prompt, mode):
    attachment = {"type": "queued_command", "prompt": prompt, "commandMode": mode}
    return {"type": "attachment", "attachment": attachment}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (queued("And the docs.", "prompt"), "user"),
        (queued("<task-notification>done</task-notification>", "task-notification"), "host"),
        (queued(f"<task-notification>{ENVELOPE}</task-notification>", "x"), "shadow"),
        (t.claude_user(f"Stop hook feedback:\n{ENVELOPE}", isMeta=True), "shadow"),
        (t.claude_user(f"What does {ENVELOPE} mean?"), "user"),
        (t.claude_user("Wake up.", origin={"kind": "task-notification"}), "host"),
        (t.claude_user("<local-command-stdout>body</local-command-stdout>"), ""),
        (t.claude_user("Look at this.", isSidechain=True), ""),
    ],
)
def test_claude_code_tells_prompts_from_injected_text(row, expected):
    assert outline(read(ClaudeCodeReader(), [*t.claude_code(), row])[6:]) == expected


def test_claude_code_interrupt_turns_a_half_answer_into_an_abort():
    row = t.claude_user(t.text("[Request interrupted by user]"))
    assert outline(read(ClaudeCodeReader(), [*t.claude_code(), row])).endswith("assistant abort")


def test_claude_code_slash_command_keeps_its_task():
    row = t.claude_user("<command-name>/fix</command-name>\n<command-args>a < b</command-args>")
    [note] = read(ClaudeCodeReader(), [row])
    assert (note.params["content"], note.params["origin"]) == ("/fix a < b", "host")


def test_claude_code_file_that_starts_midway_says_that_it_is_partial():
    assert outline(read(ClaudeCodeReader(), t.claude_code()[-1:])) == "summary assistant final"


def test_claude_code_sub_agent_file_is_a_session_of_its_own():
    rows = [{**row, "isSidechain": True} for row in t.claude_code()]
    assert outline(read(ClaudeCodeReader(), rows)) == "user assistant tool turn assistant final"


def test_claude_code_rewinds_only_when_a_prompt_is_abandoned():
    second = t.claude_user("Second.", uuid="p2", parentUuid="e4")
    instead = t.claude_user("Instead.", uuid="p3", parentUuid="e5")
    events = read(ClaudeCodeReader(), [*t.claude_code(), second, instead])
    assert outline(events).endswith("final user branch user")
    assert contents(events[-2])[-1] == t.ANSWER


def test_claude_code_compaction_is_its_summary_and_the_preserved_rows():
    metadata = {"preservedSegment": {"headUuid": "e5"}}
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": metadata}
    summary = t.claude_user("So far.", isCompactSummary=True)
    events = read(ClaudeCodeReader(), [*t.claude_code(), boundary, summary])
    assert outline(events).endswith("final compaction")
    assert contents(events[-1]) == ["So far.", t.ANSWER]


def completed(kind, **fields):
    return t.codex_event("item_completed", item={"type": kind, **fields})


def test_codex_turn_comes_out_as_soon_as_its_calls_are_answered():
    reader = CodexReader()
    *_, last = [reader.feed(row) for row in t.codex()[:9]]
    assert outline(last) == "assistant tool turn"


def test_codex_result_leaves_out_the_timings_that_differ_each_time():
    assert read(CodexReader(), t.codex())[2].params["content"] == t.FAILURE


def test_codex_injected_user_items_are_not_prompts():
    escaped = ENVELOPE.replace("<", "&lt;")
    rows = [
        t.codex_event("task_started"),
        t.codex_said("user", "Rules from the project."),
        t.codex_said("user", "Go."),
        completed("UserMessage", content=t.text("Go.")),
        t.codex_said("assistant", "Done."),
        t.codex_said("user", f"<hook_prompt>{escaped}</hook_prompt>"),
        t.codex_said("assistant", "Looking."),
        t.codex_said("user", "<turn_aborted>stop</turn_aborted>"),
        t.codex_event("turn_aborted", reason="interrupted"),
    ]
    assert outline(read(CodexReader(), rows)) == "host user assistant final shadow assistant abort"


def test_codex_code_mode_shows_what_the_script_ran():
    change = {"/proj/a.py": {"type": "add", "content": "x = 1\n"}}
    rows = [
        t.codex_item("custom_tool_call", call_id="s", name="exec", input="await tools.go()"),
        completed("FileChange", id="i1", changes=change, status="completed"),
        completed("CommandExecution", id="i2", command=["sh", "-lc", "pytest"], exit_code=1),
        t.codex_item("custom_tool_call_output", call_id="s", output=t.text("Script completed")),
    ]
    events = read(CodexReader(), rows)
    assert outline(events) == "assistant tool tool turn"
    patch, command = events[0].params["tool_calls"]
    assert "*** Add File: /proj/a.py\n+x = 1" in patch["arguments"]["input"]
    assert command["arguments"] == {"command": "pytest"}
    assert events[2].params["exit_code"] == 1


def test_codex_summary_request_is_no_answer():
    kept = [t.codex_said("user", t.PROMPT)["payload"]]
    compacted = {"message": "Summary: so far.", "replacement_history": kept}
    rows = [t.codex_said("assistant", "so far."), {"type": "compacted", "payload": compacted}]
    [history] = read(CodexReader(), rows)
    assert contents(history) == ["Summary: so far.", t.PROMPT]


def test_codex_rollback_is_a_branch():
    rollback = t.codex_event("thread_rolled_back", num_turns=1)
    events = read(CodexReader(), [*t.codex(), t.codex_event("user_message", message="2"), rollback])
    assert outline(events).endswith("final user branch")
    assert contents(events[-1])[-1] == t.ANSWER


def test_codex_oldest_rollouts_have_no_wrapper_and_no_events():
    items = [row["payload"] for row in t.codex() if row["type"] == "response_item"]
    context = t.codex_said("user", "<environment_context></environment_context>")["payload"]
    rows = [{"id": "s", "instructions": None}, {"record_type": "state"}, context, *items]
    assert detect(rows) == "codex"
    assert outline(read(CodexReader(), rows)) == "host user assistant tool turn assistant final"


def test_opencode_reports_aborts_and_compactions():
    aborted = {"role": "assistant", "error": {"name": "MessageAbortedError"}}
    ours = {"type": "text", "text": "Look again.", "metadata": {"shadowd": True}}
    messages = [
        {"info": {"role": "user"}, "parts": [ours]},
        {"info": aborted, "parts": t.text("Half")},
        {"info": {"role": "user"}, "parts": [{"type": "compaction"}]},
        {"info": {"role": "assistant", "summary": True}, "parts": t.text("So far.")},
    ]
    assert outline(read(OpencodeReader(), messages)) == "shadow assistant abort compaction"


@pytest.mark.parametrize("written", [1, 1.0, "1"])
def test_an_exit_code_is_read_however_it_is_spelt(written):
    messages = t.opencode()["messages"]
    messages[1]["parts"][-1]["state"]["metadata"]["exit"] = written
    assert read(OpencodeReader(), messages)[2].params["exit_code"] == 1


def test_an_unknown_block_is_counted_and_the_rest_of_its_message_is_read():
    reader = PiReader()
    [prompt] = reader.feed(t.pi_message("user", [{"type": "hologram"}, *t.text("Go.")]))
    assert (prompt.params["content"], reader.skipped) == ("Go.", 1)


def test_atif_text_step_before_more_work_is_no_answer():
    user, working, answer = t.atif()["steps"]
    events = read(AtifReader(), [user, {"source": "agent", "message": "Hm."}, working, answer])
    assert outline(events) == "user assistant turn assistant tool turn assistant final"


def test_atif_terminal_keystrokes_become_a_command():
    reply = {"analysis": "Ready.", "commands": [{"keystrokes": "pytest\n"}], "task_complete": True}
    observation = {"results": [{"content": "5 passed"}]}
    step = {"source": "agent", "message": json.dumps(reply), "observation": observation}
    events = read(AtifReader(), [step])
    assert outline(events) == "assistant tool final"
    assert events[0].params["tool_calls"][0]["arguments"] == {"command": "pytest"}


def test_mini_swe_agent_runs_nothing_from_a_reply_with_two_commands():
    messages = [
        {"role": "user", "content": t.PROMPT},
        {"role": "assistant", "content": f"```bash\nls\n```\n```bash\n{t.SUBMIT}\n```"},
        {"role": "user", "content": "One command, please."},
    ]
    events = read(MiniSweAgentReader(), messages)
    assert outline(events) == "user assistant turn host"
    assert "tool_calls" not in events[1].params


def test_mini_swe_agent_failed_submit_is_no_answer():
    messages = [*t.mini_swe_agent()[:-1], {"role": "user", "content": "<returncode>1</returncode>"}]
    assert outline(read(MiniSweAgentReader(), messages)).endswith("assistant tool turn")


def test_mini_swe_agent_reads_the_responses_layout():
    prompt, _, said, call, output, _ = t.openai_responses()["input"]
    response = {"object": "response", "output": [said, call]}
    events = read(MiniSweAgentReader(), [prompt, response, {**output, "extra": {"returncode": 2}}])
    assert outline(events) == "user assistant tool turn"
    assert events[2].params["exit_code"] == 2


def places(value):
    """Every container and key in a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(st.sampled_from([*STORIES, ("codex-exec", o.codex_exec)]), st.data())
def test_no_value_in_the_wrong_place_makes_a_reader_raise(named_story, data):
    name, story = named_story
    value = json.loads(json.dumps(story()))
    if isinstance(value, dict):
        value = value.get("messages") or value.get("steps") or value["input"]
    for _ in range(3):
        holder, key = data.draw(st.sampled_from([p for record in value for p in places(record)]))
        holder[key] = data.draw(
            st.sampled_from([None, 7, "", [], {}, [1], {"a": []}, True]).map(
                lambda wrong: json.loads(json.dumps(wrong))
            )
        )
    assert detect(value) in (*FORMATS, None)
    reader = FORMATS[name]()
    events = [event for record in value for event in reader.feed(record)] + reader.finish()
    assert all(isinstance(e.params["content"], str) for e in events if e.method == "message")
