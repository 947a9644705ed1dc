"""The Agent Trajectory Interchange Format. Each agent step is one turn."""

from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.values import (
    json_object,
    leading_exit_code,
    seconds,
    text_of,
    tool_call,
)

_FINISHING_TOOLS = ("finish", "submit", "mark_task_complete")


class AtifReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._last_text = ""

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        return str(head[0].get("schema_version")).startswith("ATIF")

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        if "schema_version" in record:
            turns.describe(model=(record.get("agent") or {}).get("model_name"))
            return
        turns.at = seconds(record.get("timestamp"))
        text, extra = text_of(record.get("message")), record.get("extra") or {}
        if record.get("is_copied_context") and not (turns.context.tip or turns.open):
            turns.start_midway()
        match record["source"]:
            case "agent":
                self._read_agent_step(record, text, extra)
            case "user" if extra.get("is_sidechain"):
                turns.note(text)
            case "user":
                turns.prompt(text)
                self._last_text = ""
            case "system" if (extra.get("context_management") or {}).get("type") == "compaction":
                turns.compact(text)
            case "system" if turns.context.tip or turns.open:
                turns.note(text)
            case "system":
                self.needs_prompt = False  # The system prompt may contain the task.
                turns.instruct(text)
            case _:
                raise UnknownRecordError

    def _read_agent_step(self, step: JsonObject, text: str, extra: JsonObject) -> None:
        turns = self._turns
        calls = [
            tool_call(call["tool_call_id"], call["function_name"], call.get("arguments"))
            for call in step.get("tool_calls") or ()
        ]
        results = (step.get("observation") or {}).get("results") or ()
        final = not calls and not results and extra.get("stop_reason") != "tool_use"
        for call in calls:
            if call["name"] in _FINISHING_TOOLS:
                final = True
                text = "\n\n".join(filter(None, (text, call["arguments"].get("message"))))
        if not calls and results:
            text, calls, final = _terminal_step(text, step.get("step_id"))
        # Some converters repeat one reply's text in several steps, or invent filler text.
        filler = any(text == f"Executed {call['name']} {call['id']}" for call in calls)
        repeated = text == self._last_text and not final
        self._last_text = text

        # The agent continued without a new prompt, so its previous step was not a final answer.
        turns.end_turn(final=False)
        turns.describe(model=step.get("model_name"))
        final = final and not step.get("is_copied_context")
        turns.say("" if filler or repeated else text, calls, final)
        for index, result in enumerate(results):
            body = text_of(result.get("content"))
            turns.result(
                result.get("source_call_id") or calls[min(index, len(calls) - 1)]["id"],
                body,
                is_error=extra.get("tool_result_is_error"),
                exit_code=leading_exit_code(body),
            )


def _terminal_step(text: str, step_id: object) -> tuple[str, list[JsonObject], bool]:
    """Read a step of the Terminus agent, whose message is JSON that lists keystrokes."""
    reply = json_object(text[text.find("{") : text.rfind("}") + 1]) or {}
    if "commands" not in reply:
        return text, [tool_call(f"step-{step_id}", "observe", {})], False
    typed = "".join(command["keystrokes"] for command in reply["commands"]).strip()
    said = "\n\n".join(filter(None, (reply.get("analysis"), reply.get("plan"))))
    call = tool_call(f"step-{step_id}", "bash", {"command": typed})
    return said, [call], reply.get("task_complete") is True
