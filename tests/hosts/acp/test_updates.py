import pytest

from shadowd.hosts.acp.updates import Updates, prompt_text


def chunk(text, kind="agent_message_chunk"):
    return {"sessionUpdate": kind, "content": {"type": "text", "text": text}}


def begun(id, **fields):
    return {"sessionUpdate": "tool_call", "toolCallId": id, "title": "A tool", **fields}


def ended(id, status="completed", **fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, **fields}


def events_of(*given):
    updates = Updates()
    return [event for update in given for event in updates.feed(update)] + updates.finish()


def outline(events):
    return [event.params.get("role", event.method) for event in events]


def test_a_report_that_was_carried_with_a_prompt_is_no_part_of_it_in_a_loaded_session():
    report = '<shadow-report id="b-1">\nRun the tests.\n</shadow-report>'
    typed, carried = events_of(*(chunk(text, "user_message_chunk") for text in ("Go on", report)))

    assert (typed.params["origin"], typed.params["content"]) == ("user", "Go on")
    assert (carried.params["origin"], carried.params["content"]) == ("shadow", report)


def test_parallel_calls_make_one_turn_and_thoughts_are_left_out():
    thought = chunk("Hm.", "agent_thought_chunk")
    given = [thought, chunk("Look"), chunk("ing."), begun("a"), begun("b"), ended("b"), ended("a")]
    events = events_of(*given, chunk("Done."))

    assert outline(events) == ["assistant", "tool", "tool", "turn_end", "assistant"]
    assert [events[0].params["content"], events[-1].params["content"]] == ["Looking.", "Done."]


def test_a_call_that_never_ends_does_not_hold_up_later_turns():
    events = events_of(
        begun("server"), begun("a"), ended("a"), begun("b"), ended("b"), chunk("Up.")
    )

    assert outline(events) == ["assistant", "tool", "turn_end"] * 2 + ["assistant"]


@pytest.mark.parametrize(
    "ending",
    [
        ended("a", rawOutput={"exit_code": 3}),
        ended("a", rawOutput={"metadata": {"exit": 3}}),
        ended("a", _meta={"terminal_exit": {"exit_code": 3}}),
        ended("a", "failed", rawOutput="Exit code 3\nboom"),
    ],
)
def test_an_exit_code_is_found_wherever_the_agent_puts_it(ending):
    result = events_of(begun("a", kind="execute"), ending)[1].params

    assert (result["exit_code"], result["is_error"]) == (3, True)


def test_arguments_that_come_late_or_only_as_a_diff_are_kept():
    diff = {"type": "diff", "path": "a.py", "oldText": None, "newText": "x"}
    late = begun("a", kind="execute", rawInput={}), ended("a", rawInput={"command": "ls"})
    events = events_of(*late, begun("b", kind="edit"), ended("b", content=[diff]))

    calls = [call for event in events for call in event.params.get("tool_calls", ())]
    assert [(call["name"], call["arguments"]) for call in calls] == [
        ("execute", {"command": "ls"}),
        ("edit", {"path": "a.py", "oldText": "", "newText": "x"}),
    ]


def test_a_replayed_follow_up_is_no_prompt():
    envelope = '<shadow-report id="b-1">\nCheck.\n</shadow-report>'
    typed = [chunk(text, "user_message_chunk") for text in ("Ship it", envelope)]
    events = events_of(typed[0], chunk("Shipped."), typed[1], chunk("Checked."))

    assert [e.params["origin"] for e in events if "origin" in e.params] == ["user", "shadow"]


def test_an_attached_file_is_named_without_its_body():
    attached = {"type": "resource", "resource": {"uri": "file:///a.py", "text": "body"}}
    blocks = [{"type": "text", "text": "Fix"}, attached, {"type": "image", "data": "AAAA"}]

    assert prompt_text(blocks) == "Fix\nfile:///a.py\n[image]"
