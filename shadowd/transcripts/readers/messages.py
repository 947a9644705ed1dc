"""Plain lists of OpenAI (Chat or Responses) or Anthropic messages, or a request that holds one."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import (
    ANTHROPIC_BLOCKS,
    CALLS,
    OUTPUTS,
    blocks_of,
    call_of,
    leading_exit_code,
    seconds,
    text_of,
    tool_call,
)


class MessagesReader(Reader):
    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return any(
            record.get("role") in ("user", "assistant")
            and ("content" in record or "tool_calls" in record)
            for record in head
        )

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        turns.at = seconds(record.get("timestamp"))
        if "role" in record:
            self._count_unknown_blocks(record.get("content"), ANTHROPIC_BLOCKS)
        match record.get("role") or record.get("type"):
            case "assistant":
                text, calls = text_of(record.get("content")), calls_of(record)
                # In a Responses list, a message and the calls after it are one model call.
                turns.end_unprompted()
                turns.say(text, calls)
            case "user":
                self._read_user(record)
            case "tool" | "function":
                self._result(record.get("tool_call_id") or record["name"], record, "content")
            case "system" | "developer":
                self.needs_prompt = False  # The system prompt may contain the task.
                turns.instruct(text_of(record["content"]))
            case "summary":
                turns.compact(text_of(record["content"]))
            case kind if kind in CALLS:
                turns.say("", [call_of(record)])
            case kind if kind in OUTPUTS:
                self._result(record["call_id"], record, "output")
            case None if "messages" in record:
                # This record holds a request's other fields. Each request is a separate
                # conversation.
                turns.branch(0)
                system = text_of(record.get("system") or record.get("instructions"))
                turns.describe(model=record.get("model"), system_prompt=system)
            case kind if kind != "reasoning":
                raise UnknownRecordError

    def _read_user(self, message: JsonObject) -> None:
        text = text_of(message["content"])
        results = blocks_of(message["content"], "tool_result")
        for block in results:
            self._result(block["tool_use_id"], block, "content")
        origin = message.get("origin", "user")
        if origin != "user":
            self._turns.note(text, from_shadow=origin == "shadow")
        elif results and text.lstrip().startswith("<system-reminder>"):
            self._turns.note(text)
        elif text or not results:
            self._turns.prompt(text, message.get("id"))

    def _result(self, call_id: object, result: JsonObject, body: str) -> None:
        text, failed = text_of(result.get(body)), result.get("is_error")
        exit_code = result.get("exit_code", leading_exit_code(text))
        self._turns.result(call_id, text, is_error=failed, exit_code=exit_code)
        self._turns.end_if_answered()


def calls_of(message: JsonObject) -> list[JsonObject]:
    """An assistant message's tool calls, in the protocol's, OpenAI's or Anthropic's shape."""
    calls = [
        tool_call(block["id"], block["name"], block.get("input"))
        for block in blocks_of(message.get("content"), "tool_use")
    ]
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call.get("custom") or call
        arguments = function.get("arguments", function.get("input"))
        calls.append(tool_call(call["id"], function["name"], arguments))
    if legacy := message.get("function_call"):
        calls.append(tool_call(legacy["name"], legacy["name"], legacy.get("arguments")))
    return calls
