"""Reads the output of `opencode export`: the session's `info`, then messages made of parts."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import blocks_of, model_name, seconds, text_of, tool_call

_PARTS = {
    *("text", "reasoning", "tool", "file", "agent", "subtask", "compaction", "retry"),
    *("step-start", "step-finish", "snapshot", "patch"),
}


class OpencodeReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._first_kept: object = None

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any("info" in record and "parts" in record for record in head)

    def _read(self, record: JsonObject) -> None:
        info = record["info"]
        self._turns.at = seconds((info.get("time") or {}).get("created"))
        self._count_unknown_blocks(record.get("parts"), _PARTS)
        match info.get("role"):
            case None if "parts" not in record:
                self._turns.describe(cwd=info.get("directory"))
            case "user":
                self._read_user(info, record["parts"])
            case "assistant":
                self._read_assistant(info, record["parts"])
            case _:
                raise UnknownRecordError
        self._turns.mark(info.get("id"))

    def _read_user(self, info: JsonObject, parts: list[JsonObject]) -> None:
        for part in blocks_of(parts, "compaction"):
            self._first_kept = part.get("tail_start_id")
        texts = [part for part in blocks_of(parts, "text") if not part.get("ignored")]
        ours = any((part.get("metadata") or {}).get("shadowd") for part in texts)
        # In a typed prompt, the synthetic parts are the contents of the files that it mentions.
        typed = [part for part in texts if not part.get("synthetic")]
        if typed and not ours:
            self._turns.prompt(text_of(typed), info.get("id"))
        else:
            self._turns.note(text_of(texts), from_shadow=ours)

    def _read_assistant(self, info: JsonObject, parts: list[JsonObject]) -> None:
        turns = self._turns
        error = info.get("error")
        if info.get("summary") is True:
            if not error:
                summary = text_of(blocks_of(parts, "text"))
                turns.compact(summary, turns.context.since(self._first_kept))
            return
        turns.end_turn()
        turns.describe(model=model_name(info.get("providerID"), info.get("modelID")))
        turns.say("")
        for part in parts:
            if part["type"] == "text":
                turns.say(text_of(part["text"]))
            elif part["type"] == "tool":
                self._read_tool(part)
            elif part["type"] == "step-start" and turns.open and turns.open.calls:
                # Older versions put all the model calls for a prompt into one message.
                turns.end_turn()
                turns.say("")
        if not error:
            turns.end_turn()
        elif error.get("name") == "MessageAbortedError":
            turns.abort()
        else:
            turns.fail()

    def _read_tool(self, part: JsonObject) -> None:
        turns, state = self._turns, part["state"]
        turns.say("", [tool_call(part["callID"], part["tool"], state.get("input"))])
        if state["status"] in ("completed", "error"):
            turns.at = seconds((state.get("time") or {}).get("end")) or turns.at
            turns.result(
                part["callID"],
                text_of(state.get("output") or state.get("error")),
                is_error=state["status"] == "error",
                exit_code=(state.get("metadata") or {}).get("exit"),
            )
