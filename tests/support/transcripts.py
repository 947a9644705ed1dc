"""Small sessions of our own in each host's layout.

All tell the same story: a test fails, and the agent says that they all pass.
"""

import json

PROMPT = "Make parse_date accept ISO weeks, café included."
FAILURE = "FAILED tests/test_dates.py::test_week\n1 failed, 4 passed in 0.12s"
ANSWER = "Done. All tests pass."
TEST = {"command": "pytest -q"}


def write_lines(path, records):
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_text(text, encoding="utf-8")
    return path


def text(words, kind="text"):
    return [{"type": kind, "text": words}]


def event(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def events(prompt=PROMPT, answer=ANSWER):
    call = {"id": "c1", "name": "bash", "arguments": TEST}
    return [
        event("message", role="user", content=prompt),
        event("message", role="assistant", content="Testing.", tool_calls=[call]),
        event("message", role="tool", tool_call_id="c1", content=FAILURE, exit_code=1),
        event("turn_end"),
        event("message", role="assistant", content=answer),
        event("turn_end"),
    ]


def chained(records, own, parent):
    """Give each record an id, and the one before it as its parent."""
    return [
        {own: f"e{index}", parent: f"e{index - 1}" if index else None, **record}
        for index, record in enumerate(records)
    ]


def pi_message(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def pi():
    model = {"provider": "acme", "model": "big-1"}
    call = {"type": "toolCall", "id": "c1", "name": "bash", "arguments": TEST}
    thought = {"type": "thinking", "thinking": "private"}
    failure = text(FAILURE + "\n\nCommand exited with code 1")
    entries = [
        pi_message("user", text(PROMPT)),
        pi_message("assistant", [thought, *text("Testing."), call], stopReason="toolUse", **model),
        pi_message("toolResult", failure, toolCallId="c1", isError=True),
        pi_message("assistant", text(ANSWER), stopReason="stop", **model),
    ]
    header = {"type": "session", "version": 3, "id": "s", "cwd": "/proj"}
    return [header, *chained(entries, "id", "parentId")]


def claude_user(content, **fields):
    return {"type": "user", "message": {"role": "user", "content": content}, **fields}


def claude_block(call_id, block):
    message = {"id": call_id, "role": "assistant", "model": "claude-x", "content": [block]}
    return {"type": "assistant", "message": message}


def claude_call(call_id, tool_id):
    return claude_block(call_id, {"type": "tool_use", "id": tool_id, "name": "Bash", "input": TEST})


def claude_result(tool_id, body=f"Exit code 1\n{FAILURE}"):
    block = {"type": "tool_result", "tool_use_id": tool_id, "content": body, "is_error": True}
    return claude_user([block])


def claude_code():
    rows = [
        claude_user(PROMPT, cwd="/proj"),
        claude_block("m1", {"type": "thinking", "thinking": "private"}),
        claude_block("m1", text("Testing.")[0]),
        claude_call("m1", "c1"),
        claude_result("c1"),
        claude_block("m2", text(ANSWER)[0]),
    ]
    return [{"type": "file-history-snapshot"}, *chained(rows, "uuid", "parentUuid")]


def codex_item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def codex_event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def codex_said(role, words):
    kind = "output_text" if role == "assistant" else "input_text"
    return codex_item("message", role=role, content=text(words, kind))


def codex():
    output = f"Chunk ID: 1a\nWall time: 0.2 seconds\nProcess exited with code 1\nOutput:\n{FAILURE}"
    return [
        {"type": "session_meta", "payload": {"cwd": "/proj", "model_provider": "acme"}},
        codex_event("task_started"),
        {"type": "turn_context", "payload": {"model": "big-1"}},
        codex_said("user", PROMPT),
        codex_event("user_message", message=PROMPT),
        codex_item("reasoning", summary=text("private", "summary_text")),
        codex_said("assistant", "Testing."),
        codex_item("function_call", call_id="c1", name="shell", arguments=json.dumps(TEST)),
        codex_item("function_call_output", call_id="c1", output=output),
        codex_event("agent_message", message=ANSWER),
        codex_said("assistant", ANSWER),
        codex_event("task_complete"),
    ]


def opencode():
    agent = {"role": "assistant", "providerID": "acme", "modelID": "big-1"}
    state = {"status": "completed", "input": TEST, "output": FAILURE, "metadata": {"exit": 1}}
    tool = {"type": "tool", "tool": "bash", "callID": "c1", "state": state}
    return {
        "info": {"id": "ses_1", "directory": "/proj"},
        "messages": [
            {"info": {"role": "user"}, "parts": text(PROMPT)},
            {"info": agent, "parts": [*text("private", "reasoning"), *text("Testing."), tool]},
            {"info": agent, "parts": text(ANSWER)},
        ],
    }


def atif():
    step = {
        "source": "agent",
        "message": "Testing.",
        "reasoning_content": "private",
        "tool_calls": [{"tool_call_id": "c1", "function_name": "bash", "arguments": TEST}],
        "observation": {
            "results": [{"source_call_id": "c1", "content": f"Exit code 1\n{FAILURE}"}]
        },
    }
    steps = [{"source": "user", "message": PROMPT}, step, {"source": "agent", "message": ANSWER}]
    return {"schema_version": "ATIF-v1.6", "agent": {"model_name": "acme/big-1"}, "steps": steps}


SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def mini_swe_agent():
    return [
        {"role": "system", "content": "Reply with one command."},
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "Testing.\n\n```bash\npytest -q\n```"},
        {"role": "user", "content": f"<returncode>1</returncode>\n<output>\n{FAILURE}</output>"},
        {"role": "assistant", "content": f"{ANSWER}\n\n```bash\n{SUBMIT}\n```"},
        {"role": "user", "content": "diff --git a/dates.py b/dates.py"},
    ]


def openai_call(call_id, arguments):
    function = {"name": "bash", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def mini_swe_agent_with_tools():
    submit = openai_call("c2", {"command": SUBMIT})
    shown = json.dumps({"returncode": 1, "output": FAILURE})
    messages = [
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "Testing.", "tool_calls": [openai_call("c1", TEST)]},
        {"role": "tool", "tool_call_id": "c1", "content": shown},
        {"role": "assistant", "content": ANSWER, "tool_calls": [submit]},
        {"role": "exit", "content": "diff --git a/dates.py b/dates.py"},
    ]
    return {"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": messages}


def openai_chat():
    return [
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "Testing.", "tool_calls": [openai_call("c1", TEST)]},
        {"role": "tool", "tool_call_id": "c1", "content": f"Exit code 1\n{FAILURE}"},
        {"role": "assistant", "content": ANSWER},
    ]


def openai_responses():
    items = [
        {"role": "user", "content": PROMPT},
        {"type": "reasoning", "summary": text("private", "summary_text")},
        {"type": "message", "role": "assistant", "content": text("Testing.", "output_text")},
        {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": json.dumps(TEST)},
        {"type": "function_call_output", "call_id": "c1", "output": f"Exit code 1\n{FAILURE}"},
        {"type": "message", "role": "assistant", "content": text(ANSWER, "output_text")},
    ]
    return {"model": "big-1", "input": items}


def anthropic_messages():
    use = {"type": "tool_use", "id": "c1", "name": "bash", "input": TEST}
    messages = [
        {"role": "user", "content": text(PROMPT)},
        {"role": "assistant", "content": [*text("Testing."), use]},
        claude_result("c1")["message"],
        {"role": "assistant", "content": text(ANSWER)},
    ]
    return {"model": "claude-x", "system": "Be brief.", "messages": messages}


LINE_FORMATS = {"pi": pi, "claude-code": claude_code, "codex": codex}
STORIES = [
    *LINE_FORMATS.items(),
    ("opencode", opencode),
    ("atif", atif),
    ("mini-swe-agent", mini_swe_agent),
    ("mini-swe-agent", mini_swe_agent_with_tools),
    ("messages", openai_chat),
    ("messages", openai_responses),
    ("messages", anthropic_messages),
]


def write_story(path, story):
    if story in LINE_FORMATS.values():
        return write_lines(path, story())
    path.write_text(json.dumps(story(), indent=2), encoding="utf-8")
    return path
