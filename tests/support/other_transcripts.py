"""The story of `transcripts.py`, as Gemini CLI, Qwen Code, Copilot CLI and Droid record it."""

from tests.support.transcripts import ANSWER, FAILURE, PROMPT, TEST, chained, text

SHELL = "run_shell_command"
THOUGHT = {"text": "private", "thought": True}


def response(call_id, output, name=SHELL):
    return {"functionResponse": {"id": call_id, "name": name, "response": {"output": output}}}


def gemini_user(key, words):
    return {"id": key, "type": "user", "content": [{"text": words}]}


def gemini_reply(key, words, *calls):
    made = {"toolCalls": list(calls)} if calls else {}
    return {"id": key, "type": "gemini", "content": words, "model": "big-1", **made}


def gemini_call(output, name=SHELL, args=TEST):
    result = [response("c1", output, name)]
    return {"id": "c1", "name": name, "args": args, "status": "success", "result": result}


def gemini():
    output = f"Output: {FAILURE}\nExit Code: 1\nProcess Group PGID: 71"
    call = gemini_call(f"<untrusted_context>\n{output}\n</untrusted_context>")
    context = gemini_user("env", "<session_context>\n- **Workspace Directories:**\n  - /proj\n")
    return [
        {"sessionId": "s", "projectHash": "ab", "kind": "main"},
        {"$set": {"messages": [context]}},
        gemini_user("u1", PROMPT),
        gemini_reply("g1", "Testing."),
        {"$set": {"lastUpdated": "2026-01-01T00:00:00Z"}},
        gemini_reply("g1", "Testing.", call),
        {"id": "r1", "type": "user", "content": call["result"]},
        {**gemini_reply("g2", ANSWER), "thoughts": [{"subject": "private"}]},
    ]


def gemini_document():
    header, start, prompt, _, _, first, _, answer = gemini()
    messages = [*start["$set"]["messages"], {**prompt, "content": PROMPT}, first, answer]
    return {**header, "messages": messages}


def qwen_row(kind, *parts, **fields):
    message = {"role": "model" if kind == "assistant" else "user", "parts": list(parts)}
    return {"sessionId": "s", "type": kind, "message": message, **fields}


def qwen(cwd="/proj"):
    output = (
        f"Command: pytest -q\nDirectory: (root)\nOutput: {FAILURE}\nError: (none)\nExit Code: 1\n"
        "Signal: (none)\nProcess Group PGID: 71"
    )
    call = {"functionCall": {"id": "c1", "name": SHELL, "args": TEST}}
    rows = [
        qwen_row("user", {"text": PROMPT}, cwd=cwd),
        {"sessionId": "s", "type": "system", "subtype": "ui_telemetry", "systemPayload": {}},
        qwen_row("assistant", THOUGHT, {"text": "Testing."}, call),
        qwen_row("tool_result", response("c1", output)),
        qwen_row("assistant", {"text": ANSWER}),
    ]
    return chained(rows, "uuid", "parentUuid")


def copilot_event(kind, **data):
    return {"type": kind, "data": data}


def copilot(cwd="/proj"):
    call = {"toolCallId": "c1", "arguments": TEST}
    result = {"content": f"{FAILURE}\n<exited with exit code 1>"}
    rows = [
        copilot_event("session.start", context={"cwd": cwd}),
        copilot_event("user.message", content=PROMPT),
        copilot_event("assistant.turn_start"),
        copilot_event("assistant.reasoning", content="private"),
        copilot_event(
            "assistant.message", content="Testing.", toolRequests=[{**call, "name": "bash"}]
        ),
        copilot_event("tool.execution_start", toolName="bash", **call),
        copilot_event("tool.execution_complete", toolCallId="c1", success=True, result=result),
        copilot_event("assistant.turn_end"),
        copilot_event("assistant.message", content=ANSWER),
    ]
    return chained(rows, "id", "parentId")


def droid_message(role, content, **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def droid(cwd="/proj"):
    call = {"type": "tool_use", "id": "c1", "name": "Execute", "input": TEST}
    body = f"Command failed (exit code: 1)\n{FAILURE}"
    return [
        {"type": "session_start", "id": "s", "title": "Dates", "cwd": cwd},
        droid_message("user", text("<system-reminder>private</system-reminder>") + text(PROMPT)),
        droid_message("assistant", [*text("Testing."), call]),
        droid_message("user", [{"type": "tool_result", "tool_use_id": "c1", "content": body}]),
        {"type": "todo_state", "todos": []},
        droid_message("assistant", text(ANSWER)),
    ]


def item(key, kind, stage="completed", **fields):
    return {"type": f"item.{stage}", "item": {"id": key, "type": kind, **fields}}


def codex_exec():
    ended = {"aggregated_output": FAILURE, "exit_code": 1, "status": "failed"}
    return [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "turn.started"},
        item("i0", "reasoning", text="private"),
        item("i1", "agent_message", text="Testing."),
        item("c1", "command_execution", "started", exit_code=None, **TEST),
        item("c1", "command_execution", **TEST, **ended),
        item("i3", "agent_message", text=ANSWER),
        {"type": "turn.completed", "usage": {}},
    ]


LINE_FORMATS = {"gemini": gemini, "qwen": qwen, "copilot": copilot, "droid": droid}
