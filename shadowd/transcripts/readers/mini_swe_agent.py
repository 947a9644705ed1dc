"""mini-swe-agent's trajectories, with commands fenced in the text or made as tool calls.

The agent never just answers. It ends by running a submit command, so that turn is the final one
and its text is the final answer. What follows it is the submitted diff, which the agent never sees.
"""

import re
from collections.abc import Sequence

from shadowd.domain.types import JsonObject
from shadowd.transcripts.readers.base import Reader, UnknownRecordError
from shadowd.transcripts.readers.messages import calls_of
from shadowd.transcripts.readers.values import (
    CALLS,
    call_of,
    json_object,
    seconds,
    text_of,
    tool_call,
)

_SUBMIT = re.compile(r"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
# The most specific fence comes first, since an agent that uses it may also quote `bash` blocks.
_FENCES = (
    (re.compile(r"```mswea_bash_command[ \t\r]*\n"), "\n```"),
    (re.compile(r"<mswea_bash_command>"), "</mswea_bash_command>"),
    (re.compile(r"```bash[ \t\r]*\n"), "\n```"),
)
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,10})</returncode>\s*")
_WRAPPING = re.compile(r"</?(?:output|output_head|output_tail)>\n?")
_TYPED = ("UserNewTask", "UserInterruption", "UserRejection")


class MiniSweAgentReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._steps = 0
        self._has_task = False

    @staticmethod
    def recognizes(head: Sequence[JsonObject]) -> bool:
        if str(head[0].get("trajectory_format")).startswith("mini-swe-agent"):
            return True
        contents = [str(record.get("content")) for record in head if "role" in record]
        return any(_SUBMIT.search(text) for text in contents[:2]) or any(
            text.startswith("<returncode>") for text in contents
        )

    def _read(self, record: JsonObject) -> None:
        turns = self._turns
        extra = record.get("extra") or {}
        turns.at = seconds(record.get("timestamp") or extra.get("timestamp"))
        match record.get("role") or record.get("type") or record.get("object"):
            case "assistant":
                self._read_step(text_of(record.get("content")), calls_of(record))
            case "response":
                items = record["output"]
                said = [text_of(item["content"]) for item in items if item["type"] == "message"]
                self._read_step(text_of(said), [call_of(i) for i in items if i["type"] in CALLS])
            case "tool":
                self._read_result(record["tool_call_id"], text_of(record["content"]), extra)
            case "function_call_output":
                self._read_result(record["call_id"], text_of(record["output"]), extra)
            case "user":
                self._read_user(text_of(record["content"]), extra)
            case "system":
                turns.instruct(text_of(record["content"]))
            case "exit":
                turns.end_turn()
            case None if "messages" in record:
                config = (record.get("info") or {}).get("config") or {}
                turns.describe(model=(config.get("model") or {}).get("model_name"))
            case _:
                raise UnknownRecordError

    def _read_step(self, text: str, calls: list[JsonObject]) -> None:
        self._steps += 1
        if not calls and (fenced := _only_command(text)):
            text, command = fenced
            calls = [tool_call(f"step-{self._steps}", "bash", {"command": command})]
        submits = any(_SUBMIT.search(str(call["arguments"].get("command"))) for call in calls)
        self._turns.end_turn(final=False)
        self._turns.say(text, calls, final=submits)

    def _read_user(self, text: str, extra: JsonObject) -> None:
        turns, turn = self._turns, self._turns.open
        if not self._has_task or extra.get("interrupt_type") in _TYPED:
            self._has_task = True
            turns.prompt(text)
        elif turn is None or not turn.unanswered:
            turns.note(text)
        elif turn.final and not _RETURN_CODE.search(text[:1000]):
            turns.end_turn()
        else:
            self._read_result(turn.calls[-1]["id"], text, extra)

    def _read_result(self, call_id: object, text: str, extra: JsonObject) -> None:
        turns = self._turns
        exit_code = extra.get("returncode")
        if found := _RETURN_CODE.search(text[:1000]):
            exit_code, text = int(found[1]), _WRAPPING.sub("", text[found.end() :])
        elif (shown := json_object(text)) and "returncode" in shown:
            parts = (shown.get(key) for key in ("output", "output_head", "output_tail"))
            exit_code, text = shown["returncode"], "\n".join(filter(None, parts))
        if turns.open and turns.open.final and exit_code:
            turns.open.final = False  # The submit command failed, and the agent goes on.
        # Without a return code the command timed out, or was never run.
        turns.result(call_id, text, is_error=exit_code is None, exit_code=exit_code)


def _only_command(text: str) -> tuple[str, str] | None:
    """Split a reply into prose and command. If it has several commands, none was run."""
    for opening, closing in _FENCES:
        start = opening.search(text)
        end = text.find(closing, start.end()) if start else -1
        if start and end >= 0:
            rest = text[end + len(closing) :]
            another = opening.search(rest)
            if another and closing in rest[another.end() :]:
                return None
            return (text[: start.start()] + rest).strip(), text[start.end() : end].strip()
    return None
