"""Reads Gemini API parts and shell tool output, which Gemini CLI and Qwen Code share."""

import json
import re
from typing import Any

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.turns import Turns
from shadowd.transcripts.readers.values import tool_call

_SHELL = "run_shell_command"
_WRAPPER = ("<untrusted_context>\n", "\n</untrusted_context>")
_OUTPUT = re.compile(r"^(?:Output|Stdout): ", re.MULTILINE)
_TRAILER = ("Background PIDs", "Signal", "Exit Code")
# In a prompt, this line is followed by the contents of the files that the prompt mentions.
_FILES = "--- Content from referenced files ---"


def parts_of(content: Any) -> list[JsonObject]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def visible_text(content: Any) -> str:
    """Join the text of the parts, leaving out thoughts and image data."""
    return "".join(
        "[image]" if "inlineData" in part or "fileData" in part else part.get("text", "")
        for part in parts_of(content)
        if not part.get("thought")
    )


def typed_text(content: Any) -> str:
    return visible_text(content).partition(_FILES)[0].strip()


def calls_in(content: Any) -> list[JsonObject]:
    calls = (part["functionCall"] for part in parts_of(content) if "functionCall" in part)
    return [tool_call(id_of(call), call["name"], call.get("args")) for call in calls]


def responses_in(content: Any) -> list[JsonObject]:
    return [part["functionResponse"] for part in parts_of(content) if "functionResponse" in part]


def id_of(call_or_response: JsonObject) -> str:
    return str(call_or_response.get("id") or call_or_response["name"])


def add_result(turns: Turns, response: JsonObject, status: object = None) -> None:
    body = response.get("response") or {}
    failed = status in ("error", "cancelled") or bool(body.get("error"))
    text = body.get("error") or body.get("output", body or "")
    text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
    text = text.removeprefix(_WRAPPER[0]).removesuffix(_WRAPPER[1])
    exit_code = None
    if response.get("name") == _SHELL:
        text, exit_code = _split_output(text, failed)
    turns.result(id_of(response), text, is_error=failed, exit_code=exit_code)


def _split_output(text: str, failed: bool) -> tuple[str, int | None]:
    """Return a shell result's body and exit code, without the process ids, which always differ."""
    start = _OUTPUT.search(text) if text.startswith(("Command: ", "Output: ", "Stdout: ")) else None
    if not start:
        return text, None
    body = text[start.end() :].rsplit("\nProcess Group PGID: ", 1)[0]
    stated = {}
    for label in _TRAILER:
        rest, _, last = body.rpartition("\n")
        if last.startswith(f"{label}: "):
            body, stated[label] = rest, last.removeprefix(f"{label}: ")
    body = body.removesuffix("\nError: (none)").removesuffix("\nStderr: (empty)")
    body = "" if body == "(empty)" else body
    if re.fullmatch(r"-?\d{1,10}", stated.get("Exit Code", "")):
        return body, int(stated["Exit Code"])
    if stated.get("Signal", "(none)") != "(none)":
        return f"{body}\nSignal: {stated['Signal']}", -1
    # Gemini CLI states only a code that is not 0.
    return body, None if failed or "Exit Code" in stated else 0
