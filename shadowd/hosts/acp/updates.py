"""`session/update` notifications as protocol events.

ACP does not say where one model call ends. A turn is taken to be over when all its tool calls have
finished, or when something new begins after one has.
"""

import json
from typing import Any

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.turns import Event, Turns
from shadowd.transcripts.readers.values import blocks_of, leading_exit_code, text_of, tool_call

_FINISHED = ("completed", "failed")


class Updates:
    def __init__(self) -> None:
        self._turns = Turns()
        self._said: list[str] = []
        self._calls: dict[str, dict[str, Any]] = {}
        self._typed: list[str] = []
        self._typed_id: object = None

    def feed(self, update: JsonObject) -> list[Event]:
        match update:
            case {"_meta": {"claudeCode": {"parentToolUseId": str()}}}:
                pass  # A sub-agent's.
            case {"sessionUpdate": "user_message_chunk", "content": content}:
                if update.get("messageId") != self._typed_id:
                    self._end_prompt()
                self._typed_id = update.get("messageId")
                self._typed.append(prompt_text([content]))
            case {"sessionUpdate": "agent_message_chunk", "content": content}:
                self._begin()
                self._said.append(text_of(content))
            case {"sessionUpdate": "agent_thought_chunk"}:
                self._begin()
            case {"sessionUpdate": "tool_call", "toolCallId": str(call_id)}:
                self._begin()
                self._update_call(self._calls.setdefault(call_id, {}), update)
            case {"sessionUpdate": "tool_call_update", "toolCallId": id} if id in self._calls:
                self._update_call(self._calls[id], update)
        return self._turns.take()

    def finish(self) -> list[Event]:
        """What is left once the agent has stopped, without the `turn_end` of its last words."""
        self._end_prompt()
        self._end_tool_turn()
        self._say_rest()
        events = self._turns.take()
        self._turns.end_turn()
        return events + [event for event in self._turns.take() if event.method != "turn_end"]

    def _begin(self) -> None:
        self._end_prompt()
        self._end_tool_turn()

    def _end_prompt(self) -> None:
        """Prompts come as updates only when a loaded session is replayed."""
        if self._typed:
            text, self._typed = "".join(self._typed), []
            self._say_rest()
            # A report that was carried with a prompt is no part of what the person said.
            typed, opening, rest = text.rpartition('<shadow-report id="')
            is_carried = typed.strip() and rest.rstrip().endswith("</shadow-report>")
            for part in (typed.rstrip(), opening + rest) if is_carried else (text,):
                self._turns.prompt(part)

    def _say_rest(self) -> None:
        if self._said or self._calls:
            self._say(list(self._calls))

    def _update_call(self, call: dict[str, Any], update: JsonObject) -> None:
        call.update({key: value for key, value in update.items() if value})
        if all(call.get("status") in _FINISHED for call in self._calls.values()):
            self._end_tool_turn()

    def _end_tool_turn(self) -> None:
        if finished := [id for id, call in self._calls.items() if call.get("status") in _FINISHED]:
            self._say(finished)
            self._turns.end_turn(final=False)

    def _say(self, call_ids: list[str]) -> None:
        calls = {call_id: self._calls.pop(call_id) for call_id in call_ids}
        text, self._said = "".join(self._said), []
        self._turns.say(text, [tool_call(id, _name(c), _arguments(c)) for id, c in calls.items()])
        for call_id, call in calls.items():
            if call.get("status") in _FINISHED:
                failed, output = call["status"] == "failed", _output(call)
                exit_code = _exit_code(call, output)
                self._turns.result(call_id, output, is_error=failed, exit_code=exit_code)


def prompt_text(blocks: list[JsonObject]) -> str:
    """An attached file is named, and its body left out as a tool result's would be."""
    parts = (text_of(b) or b.get("uri") or b.get("resource", {}).get("uri") for b in blocks)
    return "\n".join(filter(None, parts))


def _name(call: JsonObject) -> object:
    """ACP's kinds (read, edit, execute…) are also names that the summarizers know."""
    kind = call.get("kind") if call.get("kind") != "other" else None
    return call.get("name") or kind or call.get("title", "tool")


def _arguments(call: JsonObject) -> object:
    match call:
        case {"rawInput": given}:
            return given
        case {"content": [{"type": "diff", "path": path, "newText": new} as diff, *_]}:
            return {"path": path, "oldText": diff.get("oldText") or "", "newText": new}
        case {"kind": "execute", "title": title}:
            return {"command": title}
        case {"locations": [{"path": path}, *_]}:
            return {"path": path}
    return {}


def _output(call: JsonObject) -> str:
    raw = call.get("rawOutput", "")
    if raw and isinstance(raw, str):
        return raw
    shown = [block.get("content", "") for block in blocks_of(call.get("content"), "content")]
    return text_of(shown) or (json.dumps(raw, ensure_ascii=False) if raw else "")


def _exit_code(call: JsonObject, output: str) -> object:
    """ACP has no field for it, so each agent has found its own place."""
    match call:
        case (
            {"rawOutput": {"exit_code": code}}
            | {"rawOutput": {"metadata": {"exit": code}}}
            | {"_meta": {"terminal_exit": {"exit_code": code}}}
        ):
            return code
    return leading_exit_code(output) if call["status"] == "failed" else None
