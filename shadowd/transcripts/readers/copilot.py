"""Copilot CLI's `events.jsonl`. Of its many types of event, a few hold the conversation."""

import re
from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import model_name, seconds, text_of, tool_call

_IDENTIFYING_TYPES = ("session.start", "user.message", "assistant.message", "tool.execution_start")
_EXIT_CODE = re.compile(r"<[^<>]*with exit code (-?\d{1,10})>\s*$")
_INJECTED_BY = ("skill", "agent", "system", "hook", "autopilot", "schedule")


class CopilotReader(Reader):
    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(record.get("type") in _IDENTIFYING_TYPES and "data" in record for record in head)

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        kind, data = record["type"], record.get("data") or {}
        if record.get("agentId") or data.get("parentToolCallId") or data.get("isUserRequested"):
            return  # The event belongs to a sub-agent, or to a command that the user ran.
        turns.at = seconds(record.get("timestamp"))
        match kind:
            case "session.start" | "session.resume" | "session.model_change":
                model = model_name(
                    "github-copilot", data.get("selectedModel", data.get("newModel"))
                )
                turns.describe(cwd=(data.get("context") or {}).get("cwd"), model=model)
            case "session.context_changed":
                turns.describe(cwd=data.get("cwd"))
            case "user.message":
                self._read_user(data, record.get("id"))
            case "assistant.message":
                self._read_reply(data)
            case "tool.execution_start":
                self._read_start(data)
            case "tool.execution_complete":
                self._read_result(data)
            case "system.message":
                turns.describe(system_prompt=text_of(data["content"]))
            case "system.notification":
                turns.note(text_of(data["content"]))
            case "session.task_complete" if data.get("summary"):
                turns.end_turn(final=False)
                turns.say(text_of(data["summary"]), final=True)
            case "session.compaction_complete" if data.get("success", True):
                turns.compact(text_of(data.get("summaryContent")))
            case "session.snapshot_rewind":
                turns.end_turn()
                if (position := turns.context.before(data["upToEventId"])) is not None:
                    turns.branch(position)
            case "abort":
                turns.abort()
            case _ if "." not in kind:
                raise UnknownRecordError
        turns.mark(record.get("id"))

    def _read_user(self, data: JsonObject, event_id: object) -> None:
        text = text_of(data["content"])
        if data.get("isAutopilotContinuation") or str(data.get("source")).startswith(_INJECTED_BY):
            self._turns.note(text)
        else:
            self._turns.prompt(text, event_id)

    def _read_reply(self, data: JsonObject) -> None:
        calls = [
            tool_call(request["toolCallId"], request["name"], request.get("arguments"))
            for request in data.get("toolRequests") or ()
        ]
        text = text_of(data.get("content"))
        if not data.get("chunkIndex"):
            self._turns.end_unprompted()
        self._turns.describe(model=model_name("github-copilot", data.get("model")))
        self._turns.say(text, calls)

    def _read_start(self, data: JsonObject) -> None:
        """Add a tool call when it starts, unless the model's reply already listed it."""
        call = tool_call(data["toolCallId"], data["toolName"], data.get("arguments"))
        turn = self._turns.open
        if not turn or call["id"] not in turn.unanswered:
            self._turns.end_if_answered()
            self._turns.say("", [call])

    def _read_result(self, data: JsonObject) -> None:
        result = data.get("result") or {}
        text = text_of(result if isinstance(result, str) else result.get("content"))
        text = text or text_of((data.get("error") or {}).get("message"))
        stated = _EXIT_CODE.search(text[-120:])
        exit_code = (data.get("shellExecution") or {}).get("exitCode", stated and stated[1])
        self._turns.result(
            data["toolCallId"],
            text.removesuffix(stated[0]) if stated else text,
            is_error=data.get("success") is False,
            exit_code=exit_code,
        )
