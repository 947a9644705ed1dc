"""Pi's session files, versions 1 to 3, which OpenClaw also writes.

Version 1 is a list whose entries are known by their index. Later versions are a tree, in which an
entry whose parent is not the one before it starts a branch.
"""

import re
from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import (
    PI_BLOCKS,
    blocks_of,
    model_name,
    seconds,
    text_of,
    tool_call,
)

_BOOKKEEPING = {"thinking_level_change", "custom", "label", "session_info"}
_INJECTED = ("<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "[OpenClaw heartbeat poll]")
_CODE_MODE = "codemode"
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,10})\W*$")


class PiReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._index = -1
        self._last_id: object = None

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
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
        self._count_unknown_blocks(message.get("content"), PI_BLOCKS)
        match message["role"]:
            case "assistant":
                self._read_assistant(message)
            case "toolResult":
                self._read_result(message)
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

    def _read_result(self, message: JsonObject) -> None:
        """Read a tool result. A code-mode script is replaced by the calls that it made, unless it
        failed or some of them were not recorded."""
        turns, turn = self._turns, self._turns.open
        call_id, failed = str(message["toolCallId"]), message.get("isError")
        text = text_of(message.get("content"))
        nested = message.get("nestedCalls") or {}
        inner = [call for call in nested.get("calls", ()) if "arguments" in call] if turn else []
        calls = [tool_call(call["id"], call["name"], call["arguments"]) for call in inner]
        is_script = turn and any(c["id"] == call_id and c["name"] == _CODE_MODE for c in turn.calls)
        if turn and is_script and inner and nested.get("complete") and not failed:
            turn.calls = [call for call in turn.calls if call["id"] != call_id]
            turn.unanswered.discard(call_id)
        else:
            turns.result(call_id, text, is_error=failed, exit_code=_exit_code(message, text))
        if calls:
            turns.say("", calls)
            self._read_nested_results(inner, text)

    def _read_nested_results(self, calls: Sequence[JsonObject], printed: str) -> None:
        """Add results for a script's calls. Pi records no output for them, so the last command gets
        whatever the script printed."""
        last = ([call for call in calls if "command" in call["arguments"]] or calls)[-1]
        for call in calls:
            if call["status"] != "unfinished":
                failed, error = call["status"] == "error", text_of(call.get("error"))
                text = error or (printed if call is last else "")
                exit_code = _exit_code({"isError": failed}, error)
                self._turns.result(call["id"], text, is_error=failed, exit_code=exit_code)

    def _read_custom(self, message: JsonObject) -> None:
        from_shadow = message.get("customType") == "shadow-report"
        self._turns.note(text_of(message.get("content")), from_shadow=from_shadow)


def _exit_code(message: JsonObject, text: str) -> object:
    details = message.get("details")
    if isinstance(details, dict) and "exitCode" in details:
        return details["exitCode"]
    found = _EXIT_CODE.search(text[-60:]) if message.get("isError") else None
    return int(found[1]) if found else None
