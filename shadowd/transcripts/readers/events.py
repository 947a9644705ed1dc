"""Reads shadowd's own two formats: a stream of protocol events, and a recording."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from shadowd.core import events
from shadowd.domain.calls import ToolResult
from shadowd.domain.messages import AgentMessage, Echo, Instructions, Message, Note, Prompt, Summary
from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import seconds
from shadowd.transcripts.recording import FORMAT, FORMAT_KEY, decode_event, format_of, upgraded

# Only these methods are replayed. A file must not be able to call the others, some of which change
# definitions or the inbox.
_REPLAYED = {
    *("session_start", "session_update", "session_end", "message", "turn_end", "abort"),
    *("history", "pause", "resume"),
}
_PASSED_OVER = {
    *("initialize", "drain", "report_ack", "status", "shutdown", "run", "cancel", "retry"),
    *("command", "prepare", "tool_search", "shadow-report", "shadow-event"),
}


class EventsReader(Reader):
    is_verbatim = True

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(str(record.get("method")) in _REPLAYED for record in head)

    def _read(self, record: JsonObject) -> None:
        if "method" not in record and "jsonrpc" in record:
            return  # The record is a JSON-RPC response.
        method, params = record["method"], record.get("params") or {}
        if method in _REPLAYED:
            self._turns.at = seconds(params.get("timestamp", record.get("timestamp")))
            self._turns.emit(method, params)
        elif method not in _PASSED_OVER:
            raise UnknownRecordError


_CONVERSATION = {
    *("prompt", "agent", "result", "summary", "note", "instructions", "echo"),
    *("turn_ended", "aborted", "history", "described", "pause"),
}
_ORIGINS = {Note: "host", Echo: "shadow"}


class RecordingReader(Reader):
    """Reads the conversation from a recording, and leaves out what the Shadows did."""

    is_verbatim = True
    _format = FORMAT

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return bool(head) and FORMAT_KEY in head[0]

    def _read(self, record: JsonObject) -> None:
        if FORMAT_KEY in record:
            self._format = format_of(record)
        elif record["event"] in _CONVERSATION:
            method, params = _as_protocol(decode_event(upgraded(record, self._format)))
            self._turns.at = float(record["at"])
            self._turns.emit(method, {"session_id": record["session_id"], **params})


def _as_protocol(event: object) -> tuple[str, dict[str, Any]]:
    if isinstance(event, Message):
        return "message", _message(event)
    match event:
        case events.TurnEnded():
            return "turn_end", {"outcome": "ok" if event.ok else "error", "final": event.final}
        case events.Aborted():
            return "abort", {}
        case events.HistoryReplaced():
            messages = [_message(message) for message in event.messages]
            return "history", {"reason": event.reason.value, "messages": messages}
        case events.Described(setting):
            return "session_update", {
                "cwd": setting.cwd,
                "model": setting.model,
                "thinking_level": setting.thinking_level,
                "system_prompt": setting.system_prompt,
                "capabilities": [asdict(capability) for capability in setting.capabilities],
            }
        case events.PauseSet():
            return "pause" if event.paused else "resume", {}
    raise UnknownRecordError


def _message(message: Message) -> dict[str, Any]:
    match message:
        case Prompt():
            return {"role": "user", "origin": "user", "content": message.text, "id": message.id}
        case Note() | Echo():
            return {"role": "user", "origin": _ORIGINS[type(message)], "content": message.text}
        case Summary():
            return {"role": "summary", "content": message.text}
        case Instructions():
            return {"role": "system", "content": message.text}
        case AgentMessage():
            calls = [
                {"id": c.id, "name": c.name, "arguments": c.arguments, "recorded": asdict(c)}
                for c in message.calls
            ]
            return {"role": "assistant", "content": message.text, "tool_calls": calls}
        case ToolResult():
            return {
                "role": "tool",
                "tool_call_id": message.call_id,
                "content": message.summary,
                "is_error": message.failed,
                "exit_code": message.exit_code,
                "recorded": asdict(message),
            }
