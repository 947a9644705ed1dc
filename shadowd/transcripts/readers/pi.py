"""Pi's session files, versions 1 to 3, which OpenClaw also writes.

Version 1 is a list whose entries are known by their index. Later versions are a tree, in which an
entry whose parent is not the one before it starts a branch.
"""

import re
from collections.abc import Sequence

from shadowd.domain.json import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import (
    BLOCKS,
    blocks_of,
    model_name,
    seconds,
    text_of,
    tool_call,
)

_BOOKKEEPING = {"thinking_level_change", "custom", "label", "session_info"}
_INJECTED = ("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "[OpenClaw heartbeat poll]")
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,10})\W*$")


class PiReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._index = -1
        self._last_id: object = None

    @staticmethod
    def claims(head: Sequence[JsonObject]) -> bool:
        return any(
            (record.get("type") == "session" and "cwd" in record)
            or (record.get("type") == "message" and isinstance(record.get("message"), dict))
            for record in head
        )

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        self._index += 1
        turns.at = seconds(record.get("timestamp"))
        if "parentId" in record and record["parentId"] != self._last_id:
            self._leave_branch(record["parentId"])
        self._last_id = record.get("id", self._last_id)
        try:
            self._read_entry(record)
        finally:
            turns.mark(record.get("id", self._index))

    def _leave_branch(self, parent: object) -> None:
        self._turns.end_turn()
        position = 0 if parent is None else self._turns.context.after(parent)
        if position is not None:
            self._turns.branch(position)

    def _read_entry(self, entry: JsonObject) -> None:
        turns = self._turns
        match entry["type"]:
            case "message":
                self._read_message(entry["message"], entry.get("id"))
            case "session" | "model_change":
                model = entry.get("modelId") or entry.get("model")
                turns.describe(cwd=entry.get("cwd"), model=model_name(entry.get("provider"), model))
            case "custom_message":
                self._read_custom(entry)
            case "branch_summary":
                turns.note(text_of(entry["summary"]))
            case "compaction":
                turns.end_turn()
                first_kept = entry.get("firstKeptEntryId", entry.get("firstKeptEntryIndex"))
                turns.compact(text_of(entry.get("summary")), turns.context.since(first_kept))
            case kind if kind not in _BOOKKEEPING:
                raise UnknownRecordError

    def _read_message(self, message: JsonObject, entry_id: object) -> None:
        turns = self._turns
        self._count_unknown_blocks(message.get("content"), BLOCKS)
        match message["role"]:
            case "assistant":
                self._read_assistant(message)
            case "toolResult":
                text = text_of(message.get("content"))
                turns.result(
                    message["toolCallId"],
                    text,
                    is_error=message.get("isError"),
                    exit_code=_exit_code(message, text),
                )
                turns.end_if_answered()
            case "user":
                text = text_of(message["content"])
                source = (message.get("provenance") or {}).get("kind", "external_user")
                if source != "external_user" or text.startswith(_INJECTED):
                    turns.note(text)
                else:
                    turns.prompt(text, entry_id)
            case "system":
                sections = message.get("sections")
                parts = list(sections.values()) if isinstance(sections, dict) else []
                turns.instruct(text_of([text_of(message.get("content")), *filter(None, parts)]))
            case "bashExecution":
                if not message.get("excludeFromContext"):
                    command, status = message["command"], message.get("exitCode")
                    turns.note(f"The user ran `{command}` (exit {status}).")
            case "custom" | "hookMessage":
                self._read_custom(message)
            case "branchSummary" | "compactionSummary":
                turns.note(text_of(message["summary"]))
            case _:
                raise UnknownRecordError

    def _read_assistant(self, message: JsonObject) -> None:
        turns = self._turns
        content, stop = message.get("content"), message.get("stopReason")
        calls = [
            tool_call(block["id"], block["name"], block.get("arguments"))
            for block in blocks_of(content, "toolCall")
        ]
        text = text_of(content)
        turns.end_turn()
        # OpenClaw answers its own slash commands under a model name that no provider has.
        if message.get("provider") != "openclaw":
            turns.describe(model=model_name(message.get("provider"), message.get("model")))
        turns.say(text, calls)
        if stop == "aborted":
            turns.abort()
        elif stop == "error":
            turns.fail()
        elif not calls:
            turns.end_turn(final=stop != "toolUse")

    def _read_custom(self, message: JsonObject) -> None:
        from_shadow = message.get("customType") == "shadow-report"
        self._turns.note(text_of(message.get("content")), from_shadow=from_shadow)


def _exit_code(message: JsonObject, text: str) -> object:
    details = message.get("details")
    if isinstance(details, dict) and "exitCode" in details:
        return details["exitCode"]
    found = _EXIT_CODE.search(text[-60:]) if message.get("isError") else None
    return int(found[1]) if found else None
