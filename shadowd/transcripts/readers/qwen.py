"""Reads Qwen Code's chats, whose rows resemble Claude Code's and hold Gemini API parts."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.parts import (
    add_result,
    calls_in,
    responses_in,
    typed_text,
    visible_text,
)
from shadowd.transcripts.readers.values import seconds

_INJECTED = ("cron", "notification")


class QwenReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._last_prompt = 0

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(
            "systemPayload" in record
            or (isinstance(record.get("message"), dict) and "parts" in record["message"])
            for record in head
        )

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        turns.at = seconds(record.get("timestamp"))
        turns.describe(cwd=record.get("cwd"))
        parts = (record.get("message") or {}).get("parts")
        match record["type"]:
            case "assistant":
                text, calls = visible_text(parts), calls_in(parts)
                turns.end_unprompted()
                turns.describe(model=record.get("model"))
                turns.say(text, calls)
            case "user" | "tool_result" if responses := responses_in(parts):
                # A row has only one status, so it is ignored if the row answers several calls.
                outcome = (record.get("toolCallResult") or {}) if len(responses) == 1 else {}
                for response in responses:
                    add_result(turns, response, outcome.get("status"))
            case "user" if record.get("subtype") in _INJECTED:
                turns.note(visible_text(parts))
            case "user" if text := typed_text(parts):
                self._rewind_if_forked(record)
                turns.prompt(text, record.get("uuid"))
                self._last_prompt = turns.context.tip
            case "system":
                self._read_system(record)
            case _:
                raise UnknownRecordError
        turns.mark(record.get("uuid"))

    def _read_system(self, record: JsonObject) -> None:
        if record.get("subtype") == "rewind":
            self._rewind_if_forked(record)
        elif record.get("subtype") == "chat_compression":
            history = record["systemPayload"].get("compressedHistory") or [{}]
            self._turns.compact(visible_text(history[0].get("parts")))
            self._last_prompt = 0

    def _rewind_if_forked(self, record: JsonObject) -> None:
        if self._turns.rewind(record, before=self._last_prompt):
            self._last_prompt = 0
