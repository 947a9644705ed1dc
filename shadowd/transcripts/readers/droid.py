"""Reads Factory Droid's sessions, whose rows resemble Pi's and hold Anthropic content blocks."""

import re
from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.messages import calls_of
from shadowd.transcripts.readers.turns import holds_envelope
from shadowd.transcripts.readers.values import ANTHROPIC_BLOCKS, blocks_of, seconds, text_of

_BOOKKEEPING = {"todo_state", "session_end", "agent_turn_outcome"}
_INJECTED = ("<system-reminder>", "<system-notification>")
_INTERRUPTS = ("Request cancelled by user", "Request interrupted by user")
_EXIT_AT_HEAD = re.compile(r"(?:Error: )?Command failed \(exit code: (-?\d{1,10})\)")
_EXIT_AT_TAIL = re.compile(r"\[Process exited with code (-?\d{1,10})\]\s*$")


class DroidReader(Reader):
    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(record.get("type") == "session_start" for record in head)

    def _read(self, record: JsonObject) -> None:
        self._turns.at = seconds(record.get("timestamp"))
        match record["type"]:
            case "session_start":
                self._turns.describe(cwd=record.get("cwd"))
            case "message":
                self._read_message(record["message"], record.get("id"))
            case "compaction_state":
                self._turns.compact(text_of(record.get("summaryText")))
            case kind if kind not in _BOOKKEEPING:
                raise UnknownRecordError

    def _read_message(self, message: JsonObject, row_id: object) -> None:
        content = message["content"]
        self._count_unknown_blocks(content, ANTHROPIC_BLOCKS)
        if message["role"] == "user":
            self._read_user(content, message.get("visibility"), row_id)
        elif message["role"] != "assistant":
            raise UnknownRecordError
        elif message.get("visibility") != "user_only":
            text, calls = text_of(content), calls_of(message)
            self._turns.end_unprompted()
            self._turns.say(text, calls)

    def _read_user(
        self, content: str | list[JsonObject], visibility: object, row_id: object
    ) -> None:
        turns = self._turns
        for block in blocks_of(content, "tool_result"):
            body = text_of(block.get("content"))
            stated = _EXIT_AT_HEAD.match(body) or _EXIT_AT_TAIL.search(body[-60:])
            failed = block.get("is_error")
            turns.result(
                block["tool_use_id"], body, is_error=failed, exit_code=stated and stated[1]
            )
        texts = [text_of(block) for block in (content if isinstance(content, list) else [content])]
        # Reminders are dropped from the prompt, because they hold command output and whole files.
        injected = [text for text in texts if text.lstrip().startswith(_INJECTED)]
        text = "\n".join(text for text in texts if text and text not in injected)
        for report in filter(holds_envelope, injected):
            turns.note(report)
        if text.strip() in _INTERRUPTS:
            turns.abort()
        elif visibility == "llm_only":
            turns.note(text)
        elif text and visibility != "user_only":
            turns.prompt(text, row_id)
