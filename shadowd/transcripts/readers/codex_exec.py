"""Reads the output of `codex exec --json`, which has no prompt, folder or text of edits."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import text_of, tool_call

_IDENTIFYING_TYPES = ("thread.started", "item.started", "item.completed")
_BOOKKEEPING = ("thread.started", "turn.started", "item.updated", "error")
_SILENT_ITEMS = ("reasoning", "todo_list", "web_search", "error")


class CodexExecReader(Reader):
    needs_prompt = False

    def __init__(self) -> None:
        super().__init__()
        self._running: set[str] = set()

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(record.get("type") in _IDENTIFYING_TYPES for record in head)

    def _read(self, record: JsonObject) -> None:
        match record["type"]:
            case "item.started":
                self._read_item(record["item"], is_over=False)
            case "item.completed":
                self._read_item(record["item"], is_over=True)
            case "turn.completed":
                self._running.clear()
                self._turns.end_turn()
            case "turn.failed":
                self._running.clear()
                self._turns.fail()
            case kind if kind not in _BOOKKEEPING:
                raise UnknownRecordError

    def _read_item(self, item: JsonObject, *, is_over: bool) -> None:
        turns = self._turns
        if item["type"] == "agent_message":
            if is_over:
                text = text_of(item["text"])
                turns.end_turn(final=False)
                turns.say(text)
        elif item["type"] not in _SILENT_ITEMS:
            call = _call_of(item)
            if call["id"] not in self._running:
                self._running.add(call["id"])
                turns.end_if_answered()
                turns.say("", [call])
            if is_over:
                self._running.remove(call["id"])
                failed = item.get("status") in ("failed", "declined")
                turns.result(
                    call["id"], _output_of(item), is_error=failed, exit_code=item.get("exit_code")
                )


def _call_of(item: JsonObject) -> JsonObject:
    match item["type"]:
        case "command_execution":
            return tool_call(item["id"], "shell", {"command": item["command"]})
        case "file_change":
            files = (f"*** {each['kind'].title()} File: {each['path']}" for each in item["changes"])
            patch = "\n".join(["*** Begin Patch", *files, "*** End Patch"])
            return tool_call(item["id"], "apply_patch", patch)
        case "mcp_tool_call":
            name = f"mcp__{item['server']}__{item['tool']}"
            return tool_call(item["id"], name, item.get("arguments"))
        case "collab_tool_call":
            return tool_call(item["id"], item["tool"], {"prompt": item.get("prompt")})
    raise UnknownRecordError


def _output_of(item: JsonObject) -> str:
    return text_of(
        item.get("aggregated_output")
        or (item.get("result") or {}).get("content")
        or (item.get("error") or {}).get("message")
    )
