"""Reads Codex's rollout files: with `event_msg` rows, `item_completed` rows, or bare items.

Most things are written twice, as a response item and as an event. The items give the model's calls.
The events show which user items a person typed, and what a code-mode script really ran.
"""

import re
from collections.abc import Sequence
from typing import Any

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.turns import holds_envelope, user_message
from shadowd.transcripts.readers.values import (
    CALLS,
    OUTPUTS,
    call_of,
    json_object,
    model_name,
    seconds,
    text_of,
    tool_call,
)

_ROWS = ("session_meta", "response_item", "event_msg", "turn_context")
_BOOKKEEPING = {"world_state", "token_usage_record"}
_SILENT_OUTPUT = ("reasoning", "web_search_call", "image_generation_call")
_SILENT_ITEMS = ("additional_tools", "ghost_snapshot", "compaction", "compaction_summary")
_INJECTED = re.compile(r"\s*(?:<(?!image\b)[a-z_]+[ >]|# AGENTS\.md)")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,10})$", re.MULTILINE)
_HEADER = ("Command: ", "Chunk ID: ", "Wall time", "Exit code: ")
_RUNNING = re.compile(r"^Process running with session ID \S+\n", re.MULTILINE)
_CODE_MODE = "exec"
_FINAL = {"final_answer": True, "commentary": False}


class CodexReader(Reader):
    note_can_be_task = False  # Every rollout starts with text from the host.

    def __init__(self) -> None:
        super().__init__()
        self._provider: object = None
        self._has_events = False
        self._user_item: str | None = None
        """The latest user item, held until the next row shows whether a person typed it."""
        self._last_prompt: tuple[str, str] | None = None
        """The row type and the text of the latest prompt, kept until the model replies."""
        self._exit_codes: dict[str, object] = {}
        self._replaced_scripts: set[str] = set()
        self._prompt_positions: list[int] = []

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(
            (record.get("type") in _ROWS and "payload" in record)
            or record.get("record_type") == "state"
            for record in head
        )

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        turns.at = seconds(record.get("timestamp"))
        if "payload" not in record:
            if "record_type" not in record and "instructions" not in record:
                self._read_item(record)
            return
        payload = record["payload"]
        match record["type"]:
            case "response_item":
                self._read_item(payload)
            case "event_msg":
                self._read_event(payload)
            case "turn_context":
                model = model_name(self._provider or "openai", payload.get("model"))
                turns.describe(cwd=payload.get("cwd"), model=model)
            case "session_meta":
                self._provider = payload.get("model_provider")
                # A sub-agent's source is an object that names its parent.
                self.needs_prompt &= not isinstance(payload.get("source"), dict)
                instructions = payload.get("base_instructions") or payload.get("instructions")
                turns.describe(cwd=payload.get("cwd"), system_prompt=text_of(instructions))
            case "compacted":
                self._compact(payload)
            case kind if kind not in _BOOKKEEPING:
                raise UnknownRecordError

    def _read_item(self, item: JsonObject) -> None:
        turns = self._turns
        self._release_user_item()
        kind = item["type"]
        if kind in OUTPUTS:
            self._read_output(item["call_id"], item.get("output"))
        elif kind in CALLS:
            self._say("", [call_of(item)])
        elif kind in _SILENT_OUTPUT:
            self._say("")
        elif kind == "message":
            text = text_of(item["content"])
            if item["role"] == "assistant":
                self._say(text, final=_FINAL.get(item.get("phase", "")))
            elif item["role"] != "user":
                # Developer messages are Codex's fixed instructions, unless they hold a Shadow's
                # report.
                if holds_envelope(text):
                    turns.note(text)
            elif not text.startswith("<turn_aborted>") and not self._repeats("item", text):
                self._user_item = text
        elif kind not in _SILENT_ITEMS:
            raise UnknownRecordError

    def _read_event(self, event: JsonObject) -> None:
        turns = self._turns
        self._has_events = True
        item = event["item"] if event["type"] == "item_completed" else event
        kind = item["type"]
        if kind in ("user_message", "UserMessage"):
            self._prompt(kind, text_of(item.get("message", item.get("content"))))
        elif kind != "token_count":
            self._release_user_item()
        match kind:
            case "task_complete" | "turn_complete":
                turns.end_turn(final=bool(turns.open and turns.open.texts and not turns.open.calls))
            case "turn_aborted" if item.get("reason", "interrupted") == "interrupted":
                turns.abort()
            case "turn_aborted":
                turns.end_turn(final=False)
            case "error":
                turns.fail()
            case "exec_command_end" | "CommandExecution" | "FileChange":
                self._read_execution(item)
            case "thread_rolled_back" if item["num_turns"] > 0 and self._prompt_positions:
                undone = self._prompt_positions[-item["num_turns"] :]
                del self._prompt_positions[-len(undone) :]
                turns.branch(undone[0])

    def _say(self, text: str, calls: Sequence[JsonObject] = (), final: bool | None = None) -> None:
        turn = self._turns.open
        if turn and turn.results:
            self._turns.end_turn()
        if self._turns.open is None:
            self._exit_codes.clear()
            self._replaced_scripts.clear()
        self._last_prompt = None
        self._turns.say(text, calls, final)

    def _prompt(self, kind: str, text: str) -> None:
        if self._user_item is not None and text.strip() in self._user_item:
            self._user_item = None
        self._release_user_item()
        if not self._repeats(kind, text):
            self._turns.end_turn()
            self._prompt_positions.append(self._turns.context.tip)
            self._turns.prompt(text or "[image]")
            self._last_prompt = (kind, text)

    def _repeats(self, kind: str, text: str) -> bool:
        """Whether this is the last prompt again, in another kind of row."""
        if self._last_prompt is None:
            return False
        last_kind, last_text = self._last_prompt
        return kind != last_kind and last_text.strip() == text.strip()

    def _release_user_item(self) -> None:
        text, self._user_item = self._user_item, None
        if text is None:
            return
        if not self._has_events and not _INJECTED.match(text):
            self._prompt("item", text)
            return
        if self._turns.open and not self._turns.open.unanswered:
            self._turns.end_turn()
        self._turns.note(text)

    def _read_output(self, call_id: str, output: Any) -> None:
        if call_id not in self._replaced_scripts:
            text, exit_code = _split_output(text_of(output))
            exit_code = self._exit_codes.pop(call_id, exit_code)
            self._turns.result(call_id, text, exit_code=exit_code)
        elif self._turns.open:
            self._turns.open.unanswered.discard(call_id)
        self._turns.end_if_answered()

    def _read_execution(self, item: JsonObject) -> None:
        turn = self._turns.open
        call_id = item.get("call_id") or item["id"]
        if turn is None:
            return
        if any(call["id"] == call_id for call in turn.calls):
            if item.get("exit_code") is not None:
                self._exit_codes[call_id] = item["exit_code"]
            return
        # In code mode the model calls a script, which is replaced here by the commands that it ran.
        scripts = {call["id"] for call in turn.calls if call["name"] == _CODE_MODE}
        running = (scripts | self._replaced_scripts) & turn.unanswered
        if running:
            inner = _inner_call(call_id, item)
            self._replaced_scripts |= running
            turn.calls = [call for call in turn.calls if call["id"] not in running]
            self._turns.say("", [inner])
            self._turns.result(
                call_id,
                text_of(item.get("aggregated_output") or item.get("stdout")),
                is_error=item.get("status") in ("failed", "declined"),
                exit_code=item.get("exit_code"),
            )

    def _compact(self, payload: JsonObject) -> None:
        turns = self._turns
        summary = text_of(payload.get("message"))
        kept: list[JsonObject] = []
        for item in payload.get("replacement_history") or ():
            text = text_of(item.get("content")) if item.get("type") == "message" else ""
            if text and text != summary and item["role"] == "user":
                kept.append(user_message(text, typed=not _INJECTED.match(text)))
            elif text and item["role"] == "assistant":
                kept.append({"role": "assistant", "content": text})
        # Codex records the summary as if it were an answer to the user, so drop that turn.
        turn = turns.open
        if turn and turn.texts and not turn.calls and turn.texts[-1].strip() in summary:
            turns.open = None
        turns.compact(summary, kept)


def _split_output(text: str) -> tuple[str, object]:
    """Return a result's body and exit code, without the header, whose timings always differ."""
    if text.startswith('{"output"') and (wrapped := json_object(text)):
        return text_of(wrapped["output"]), (wrapped.get("metadata") or {}).get("exit_code")
    header, separator, body = text.partition("\nOutput:\n")
    if not separator or not header.startswith(_HEADER):
        return text, None
    if running := _RUNNING.search(header + "\n"):
        return running[0] + body, None
    found = _EXIT_CODE.findall(header)
    return body, int(found[-1]) if found else None


def _inner_call(call_id: str, item: JsonObject) -> JsonObject:
    if "changes" not in item:
        words = item["command"]
        in_shell = isinstance(words, list) and len(words) == 3 and words[1] in ("-lc", "-c")
        return tool_call(call_id, "shell", {"command": words[2] if in_shell else words})
    lines = ["*** Begin Patch"]
    for path, change in item["changes"].items():
        lines.append(f"*** {change['type'].title()} File: {path}")
        if change["type"] == "add":
            lines += [f"+{line}" for line in change.get("content", "").splitlines()]
        lines += change.get("unified_diff", "").splitlines()
    return tool_call(call_id, "apply_patch", "\n".join([*lines, "*** End Patch"]))
