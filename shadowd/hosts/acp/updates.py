"""Converts ACP's `session/update` notifications into protocol events.

ACP does not say where one model call ends. A turn is taken to be over when all its tool calls have
finished, or when new output begins after one of them has finished.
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
        self._text_chunks: list[str] = []
        self._calls: dict[str, dict[str, Any]] = {}
        self._prompt_chunks: list[str] = []
        self._prompt_id: object = None

    def feed(self, update: JsonObject) -> list[Event]:
        match update:
            case {"_meta": {"claudeCode": {"parentToolUseId": str()}}}:
                pass  # Updates from sub-agents are not reviewed.
            case {"sessionUpdate": "user_message_chunk", "content": content}:
                if update.get("messageId") != self._prompt_id:
                    self._end_prompt()
                self._prompt_id = update.get("messageId")
                self._prompt_chunks.append(prompt_text([content]))
            case {"sessionUpdate": "agent_message_chunk", "content": content}:
                self._begin()
                self._text_chunks.append(text_of(content))
            case {"sessionUpdate": "agent_thought_chunk"}:
                self._begin()
            case {"sessionUpdate": "tool_call", "toolCallId": str(call_id)}:
                self._begin()
                self._update_call(self._calls.setdefault(call_id, {}), update)
            case {"sessionUpdate": "tool_call_update", "toolCallId": id} if id in self._calls:
                self._update_call(self._calls[id], update)
        return self._turns.take()

    def call_in(self, asked: JsonObject) -> JsonObject:
        """Return the call that a permission request is about, with details from earlier updates."""
        call = self._calls.get(asked["toolCallId"], {}) | {k: v for k, v in asked.items() if v}
        return tool_call(asked["toolCallId"], _name(call), _arguments(call))

    def finish(self) -> list[Event]:
        """Return the remaining events once the agent has stopped, without a final `turn_end`."""
        self._end_prompt()
        self._end_tool_turn()
        self._emit_pending()
        events = self._turns.take()
        self._turns.end_turn()
        return events + [event for event in self._turns.take() if event.method != "turn_end"]

    def _begin(self) -> None:
        self._end_prompt()
        self._end_tool_turn()

    def _end_prompt(self) -> None:
        """Emit the prompt collected so far. Prompts arrive as updates only in a loaded session."""
        if self._prompt_chunks:
            text, self._prompt_chunks = "".join(self._prompt_chunks), []
            self._emit_pending()
            # Split off a report that the proxy added, so that it is not taken as the person's.
            typed, opening, rest = text.rpartition('<shadow-report id="')
            is_carried = typed.strip() and rest.rstrip().endswith("</shadow-report>")
            for part in (typed.rstrip(), opening + rest) if is_carried else (text,):
                self._turns.prompt(part)

    def _emit_pending(self) -> None:
        if self._text_chunks or self._calls:
            self._emit(list(self._calls))

    def _update_call(self, call: dict[str, Any], update: JsonObject) -> None:
        call.update({key: value for key, value in update.items() if value})
        if all(call.get("status") in _FINISHED for call in self._calls.values()):
            self._end_tool_turn()

    def _end_tool_turn(self) -> None:
        if finished := [id for id, call in self._calls.items() if call.get("status") in _FINISHED]:
            self._emit(finished)
            self._turns.end_turn(final=False)

    def _emit(self, call_ids: list[str]) -> None:
        calls = {call_id: self._calls.pop(call_id) for call_id in call_ids}
        text, self._text_chunks = "".join(self._text_chunks), []
        self._turns.say(text, [tool_call(id, _name(c), _arguments(c)) for id, c in calls.items()])
        for call_id, call in calls.items():
            if call.get("status") in _FINISHED:
                failed, output = call["status"] == "failed", _output(call)
                exit_code = _exit_code(call, output)
                self._turns.result(call_id, output, is_error=failed, exit_code=exit_code)


def prompt_text(blocks: list[JsonObject]) -> str:
    """Return a prompt's text. An attached file contributes its URI, but not its content."""
    parts = (text_of(b) or b.get("uri") or b.get("resource", {}).get("uri") for b in blocks)
    return "\n".join(filter(None, parts))


def _name(call: JsonObject) -> object:
    """Name the tool. An ACP kind such as `edit` is enough, since shadowd recognises those names."""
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
    """Find a command's exit code. ACP has no field for it, so each agent puts it elsewhere."""
    match call:
        case (
            {"rawOutput": {"exit_code": code}}
            | {"rawOutput": {"metadata": {"exit": code}}}
            | {"_meta": {"terminal_exit": {"exit_code": code}}}
        ):
            return code
    return leading_exit_code(output) if call["status"] == "failed" else None
