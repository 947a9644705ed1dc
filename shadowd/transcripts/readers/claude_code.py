"""Claude Code's session files, and its `--output-format stream-json`.

Claude Code writes one model reply as several rows, one for each content block, with tool results
between them. So a turn ends only when the next reply or prompt begins. Rows are read in file order
instead of by following `parentUuid`, because parallel tool calls also fork that tree. A fork counts
as a rewind only if it drops a prompt.
"""

import re
from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.messages import calls_of
from shadowd.transcripts.readers.values import (
    ANTHROPIC_BLOCKS,
    blocks_of,
    leading_exit_code,
    model_name,
    seconds,
    text_of,
)

_BOOKKEEPING = {
    *("summary", "progress", "queue-operation", "last-prompt", "permission-mode", "mode", "tag"),
    *("ai-title", "custom-title", "agent-name", "bridge-session", "pr-link", "atis-latch"),
    *("file-history-snapshot", "file-history-delta", "call-started", "cost-state", "tools-used"),
    *("stream_event", "rate_limit_event"),
}
_INJECTED = re.compile(
    r"\s*(?:<(?:command-(?:name|message)|bash-input|task-notification|teammate-message"
    r"|user-prompt-submit-hook|user-memory-input)\b|Stop hook feedback:)"
)
# The output of commands that the user ran is dropped, as the bodies of tool results are.
_COMMAND_OUTPUT = ("<local-command-", "<bash-stdout>", "<bash-stderr>", "Caveat: The messages")
_COMMAND_PART = re.compile(r"<command-(name|args)>([^<]*(?:<(?!/?command-)[^<]*)*)")
_REMINDER = ("<system-reminder>", "</system-reminder>")
_FINAL = {"end_turn": True, "tool_use": False, "pause_turn": False, "max_tokens": False}


class ClaudeCodeReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._call_id: object = None
        self._is_sub_agent: bool | None = None
        self._has_root = False
        self._boundary: JsonObject | None = None
        self._last_prompt = 0

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(
            (
                record.get("type") in ("user", "assistant")
                and isinstance(record.get("message"), dict)
            )
            or ("parentUuid" in record and "sessionId" in record)
            for record in head
        )

    def _read(self, record: JsonObject) -> None:
        kind = record["type"]
        if not self._has_root and "parentUuid" in record:
            self._has_root = True
            if record["parentUuid"]:
                self._turns.start_midway()
        if kind in _BOOKKEEPING or kind.startswith("api-request"):
            self._turns.mark(record.get("uuid"))
            return
        # A sub-agent's rows are skipped in its parent's file, but read if the file starts with
        # them.
        aside = bool(record.get("isSidechain") or record.get("parent_tool_use_id"))
        if self._is_sub_agent is None:
            self._is_sub_agent = aside
        if aside and not self._is_sub_agent:
            return
        self._is_sub_agent = aside
        if aside or "session_id" in record:  # `stream-json` output has no prompt.
            self.needs_prompt = False
        self._turns.at = seconds(record.get("timestamp"))
        if not self._turns.knows_folder:
            self._turns.describe(cwd=record.get("cwd"))
        match kind:
            case "assistant":
                self._read_assistant(record["message"])
            case "user":
                self._read_user(record)
            case "attachment":
                self._read_attachment(record["attachment"], record.get("uuid"))
            case "system":
                self._read_system(record)
            case "result":
                self._turns.end_turn()
            case _:
                raise UnknownRecordError
        self._turns.mark(record.get("uuid"))

    def _read_assistant(self, message: JsonObject) -> None:
        turns = self._turns
        if message.get("model") == "<synthetic>":
            turns.end_turn()
            return
        content = message["content"]
        text, calls = text_of(content), calls_of(message)
        self._count_unknown_blocks(content, ANTHROPIC_BLOCKS)
        self._compact_if_due()
        if message.get("id") is None or message["id"] != self._call_id:
            self._call_id = message.get("id")
            turns.end_turn()
            turns.describe(model=model_name("anthropic", message.get("model")))
        turns.say(text, calls, _FINAL.get(message.get("stop_reason", "")))

    def _read_user(self, record: JsonObject) -> None:
        turns = self._turns
        content = record["message"]["content"]
        self._count_unknown_blocks(content, ANTHROPIC_BLOCKS)
        results = blocks_of(content, "tool_result")
        for block in results:
            body, failed = text_of(block.get("content")), block.get("is_error")
            exit_code = leading_exit_code(body) if failed else None
            turns.result(block["tool_use_id"], body, is_error=failed, exit_code=exit_code)
        text = text_of(content)
        if record.get("isCompactSummary"):
            self._compact(text)
        elif text.startswith("[Request interrupted by user"):
            turns.abort()
        elif not text or text.startswith(_COMMAND_OUTPUT):
            return
        elif results or not _is_typed(record, text):
            turns.note(_as_typed(text) if text.startswith("<command-") else text)
        else:
            self._compact_if_due()
            turns.rewind(record, before=self._last_prompt)
            turns.describe(cwd=record.get("cwd"))
            self._prompt(text, record.get("uuid"))

    def _read_attachment(self, attachment: JsonObject, uuid: object) -> None:
        match attachment["type"]:
            case "queued_command":
                text = text_of(attachment["prompt"])
                mode = attachment.get("commandMode", "prompt")
                if mode == "prompt" and _is_typed(attachment, text):
                    self._prompt(text, uuid)
                else:
                    self._turns.note(text)
            case "hook_additional_context" | "plugin_note":
                self._turns.note(text_of(attachment.get("content") or attachment.get("text")))
            case "async_hook_response":
                output = (attachment.get("response") or {}).get("hookSpecificOutput") or {}
                self._turns.note(text_of(output.get("additionalContext")))
            case "prompt_snapshot":
                self._turns.describe(system_prompt=text_of(attachment.get("systemPrompt")))

    def _read_system(self, record: JsonObject) -> None:
        match record.get("subtype"):
            case "stop_hook_summary" | "turn_duration":
                self._turns.end_turn()
            case "compact_boundary":
                self._compact_if_due()
                self._turns.end_turn()
                self._boundary = record.get("compactMetadata") or {}

    def _prompt(self, text: str, uuid: object) -> None:
        self._turns.prompt(text, uuid)
        self._last_prompt = self._turns.context.tip

    def _compact_if_due(self) -> None:
        """Record a pending compaction whose summary row never came."""
        if self._boundary is not None:
            self._compact("")

    def _compact(self, summary: str) -> None:
        boundary, self._boundary = self._boundary or {}, None
        self._turns.end_turn()
        first_kept = (boundary.get("preservedSegment") or {}).get("headUuid")
        self._turns.compact(summary, self._turns.context.since(first_kept))
        self._last_prompt = 0


def _is_typed(record: JsonObject, text: str) -> bool:
    if record.get("isMeta") or record.get("isSynthetic") or _INJECTED.match(text):
        return False
    origin = record.get("origin")
    if isinstance(origin, dict):
        return origin.get("kind") in ("human", "sdk", "composer")
    return not (text.startswith(_REMINDER[0]) and text.rstrip().endswith(_REMINDER[1]))


def _as_typed(command: str) -> str:
    """Rebuild a slash command as `/name arguments`, since the arguments may be the whole task."""
    parts = dict(_COMMAND_PART.findall(command))
    return f"{parts.get('name', '')} {parts.get('args', '')}".strip()
