"""Puts the messages that a reader finds into the order that the protocol requires.

Hosts write one model call as several records, mixed with tool results and injected text. The
protocol wants one assistant message, its results, then `turn_end`. So a turn is held until it is
over. Text that was injected meanwhile follows the turn, which is also when the agent saw it.
"""

import re
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shadowd.domain.types import JsonObject

# This is about a million tokens, which is as much as any agent's context holds.
_MAX_CHARS = 4_000_000
_MAX_PROMPT_CHARS = 2_000_000
_MAX_MARKS = 50_000
_MESSAGE_OVERHEAD = 500
LEFT_OUT = {"role": "summary", "content": "Earlier messages are left out."}


class MessageTree:
    """The newest messages, kept because a compaction or a branch may refer back to them.

    A position is a message's number, and 0 is the root. Prompts have a size limit of their own, so
    that they are kept for longer than other messages.
    """

    def __init__(self) -> None:
        self.tip = 0
        self._count = 0
        self._chars = 0
        self._nodes: dict[int, tuple[int, JsonObject, int]] = {}
        self._marks: OrderedDict[object, tuple[int, int]] = OrderedDict()
        self._marked_tip = 0
        self._prompts: OrderedDict[int, tuple[int, JsonObject, int]] = OrderedDict()
        """The prompts, stored like `_nodes`, but with the previous prompt as the parent."""
        self._prompt_chars = 0
        self._prompt_at: dict[int, int] = {}
        """Maps each recent position to the latest prompt on the path that leads to it."""

    def add(self, message: JsonObject) -> None:
        size = _MESSAGE_OVERHEAD + len(message["content"])
        for call in message.get("tool_calls", ()):
            size += sum(len(str(value)) for value in call["arguments"].values())
        self._count += 1
        self._nodes[self._count] = (self.tip, message, size)
        self._track_prompts(message, size)
        self.tip = self._count
        self._chars += size
        while self._chars > _MAX_CHARS:
            self._chars -= self._nodes.pop(self._count - len(self._nodes) + 1)[2]

    def mark(self, *record_ids: object) -> None:
        """Link these record ids to the messages that were added since the previous call."""
        for record_id in record_ids:
            self._marks[record_id] = (self._marked_tip, self.tip)
        self._marked_tip = self.tip
        while len(self._marks) > _MAX_MARKS:
            self._marks.popitem(last=False)

    def after(self, record_id: object) -> int | None:
        span = self._marks.get(record_id)
        return span[1] if span else None

    def before(self, record_id: object) -> int | None:
        span = self._marks.get(record_id)
        return span[0] if span else None

    def since(self, record_id: object) -> list[JsonObject]:
        """Return the messages from that record up to the tip."""
        span = self._marks.get(record_id)
        return self._walk(span[0])[0] if span else []

    def move_to(self, position: int) -> list[JsonObject]:
        """Make a position the tip, and return the messages that lead to it."""
        self.tip = self._marked_tip = position
        messages, reached = self._walk(0)
        return [LEFT_OUT, *self._prompts_up_to(reached), *messages] if reached else messages

    def _track_prompts(self, message: JsonObject, size: int) -> None:
        last = self._prompt_at.get(self.tip, 0)
        if message.get("origin") == "user":
            self._prompts[self._count] = (last, message, size)
            last = self._count
            self._prompt_chars += size
            while self._prompt_chars > _MAX_PROMPT_CHARS:
                self._prompt_chars -= self._prompts.popitem(last=False)[1][2]
        self._prompt_at[self._count] = last
        self._prompt_at.pop(self._count - _MAX_MARKS, None)

    def _prompts_up_to(self, position: int) -> list[JsonObject]:
        prompts = []
        position = self._prompt_at.get(position, 0)
        while position in self._prompts:
            position, prompt, _ = self._prompts[position]
            prompts.append(prompt)
        return prompts[::-1]

    def _walk(self, stop: int) -> tuple[list[JsonObject], int]:
        messages = []
        position = self.tip
        while position > stop and position in self._nodes:
            position, message, _ = self._nodes[position]
            messages.append(message)
        return messages[::-1], position


_HOLDS_ENVELOPE = re.compile(r"(?:<|&lt;)shadow-report\b")
# A turn is ended after this many items, so that one that never ends cannot fill the memory.
_MAX_HELD = 1000


class Event(NamedTuple):
    """A protocol method and its params, with the Unix time at which it happened, if known."""

    method: str
    params: JsonObject
    at: float | None = None


@dataclass(slots=True)
class OpenTurn:
    at: float | None
    texts: list[str] = field(default_factory=list)
    calls: list[JsonObject] = field(default_factory=list)
    unanswered: set[str] = field(default_factory=set)
    final: bool | None = None
    results: list[Event] = field(default_factory=list)
    notes: list[Event] = field(default_factory=list)
    record_ids: list[object] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.texts) + len(self.calls) + len(self.results) + len(self.notes)


def holds_envelope(text: str) -> bool:
    return _HOLDS_ENVELOPE.search(text) is not None


def user_message(text: str, *, typed: bool) -> dict[str, Any]:
    """Build a user message with its origin. A person may quote a Shadow's report, so typed text
    counts as coming from a Shadow only if it is nothing but a report."""
    if typed:
        bare = text.strip()
        echoed = bare.startswith("<shadow-report") and bare.endswith("</shadow-report>")
    else:
        echoed = holds_envelope(text)
    origin = "shadow" if echoed else "user" if typed else "host"
    return {"role": "user", "content": text, "origin": origin}


class Turns:
    def __init__(self) -> None:
        self.at: float | None = None
        """The time of the record being read."""
        self.open: OpenTurn | None = None
        self.context = MessageTree()
        self._events: list[Event] = []
        self._setting: dict[str, str] = {}

    def take(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def emit(self, method: str, params: JsonObject) -> None:
        self._events.append(Event(method, params, self.at))

    def describe(self, **setting: object) -> None:
        """Emit those of `cwd`, `model` and `system_prompt` that have changed."""
        news = {
            name: value
            for name, value in setting.items()
            if value and isinstance(value, str) and self._setting.get(name) != value
        }
        if news:
            self.emit("session_update" if self._setting else "session_start", news)
            self._setting.update(news)

    @property
    def knows_folder(self) -> bool:
        return "cwd" in self._setting

    def start_midway(self) -> None:
        """Mark the session's start as missing, so that checks do not assume a full history."""
        self._send(Event("message", LEFT_OUT, self.at))

    def instruct(self, text: str) -> None:
        """Add a system message. The first is the system prompt, and later ones are notes."""
        if "system_prompt" in self._setting or holds_envelope(text):
            self.note(text)
        else:
            self.describe(system_prompt=text)

    def prompt(self, text: str, prompt_id: object = None) -> None:
        self.end_turn()
        message = user_message(text, typed=True)
        if isinstance(prompt_id, str):
            message["id"] = prompt_id
        self._send(Event("message", message, self.at))

    def note(self, text: str, *, from_shadow: bool = False) -> None:
        if not text.strip():
            return
        message = user_message(text, typed=False)
        if from_shadow:
            message["origin"] = "shadow"
        self._end_if_overfull()
        event = Event("message", message, self.at)
        if self.open:
            self.open.notes.append(event)
        else:
            self._send(event)

    def say(self, text: str, calls: Iterable[JsonObject] = (), final: bool | None = None) -> None:
        """Add text and tool calls to the open turn, or start one. `final` is the host's own verdict
        on whether this is the final answer."""
        self._end_if_overfull()
        turn = self.open = self.open or OpenTurn(self.at)
        turn.at, turn.final = self.at, final
        if text.strip():
            turn.texts.append(text)
        for call in calls:
            turn.calls.append(call)
            turn.unanswered.add(call["id"])

    def result(
        self, call_id: object, text: str, *, is_error: object = False, exit_code: Any = None
    ) -> None:
        message: dict[str, Any] = {"role": "tool", "tool_call_id": str(call_id), "content": text}
        if exit_code is not None:
            message["exit_code"] = int(exit_code)
        if is_error or message.get("exit_code"):
            message["is_error"] = True
        self._end_if_overfull()
        event = Event("message", message, self.at)
        if self.open:
            self.open.results.append(event)
            self.open.unanswered.discard(str(call_id))
        else:
            self._send(event)

    def end_if_answered(self) -> None:
        if self.open and self.open.calls and not self.open.unanswered:
            self.end_turn()

    def end_unprompted(self) -> None:
        """End a turn that the agent continues from. It is not final, unless a note follows."""
        self.end_turn(final=None if self.open and self.open.notes else False)

    def end_turn(self, final: bool | None = None) -> None:
        if turn := self.open:
            if final is None:
                final = turn.final
            if final is None:
                final = bool(turn.texts) and not turn.calls
            self._close(turn, Event("turn_end", {"final": final}, _end_time(turn)))

    def fail(self) -> None:
        """End the open turn with an error."""
        if self.open:
            self._close(self.open, Event("turn_end", {"outcome": "error"}, self.at))

    def abort(self) -> None:
        event = Event("abort", {}, self.at)
        if self.open:
            self._close(self.open, event)
        else:
            self._events.append(event)

    def mark(self, record_id: object) -> None:
        """Remember the id of the record just read, so that a later record can refer back to it."""
        if not isinstance(record_id, (str, int)):
            return
        if self.open:
            self.open.record_ids.append(record_id)
        else:
            self.context.mark(record_id)

    def compact(self, summary: str, kept: Iterable[JsonObject] = ()) -> None:
        self.end_turn()
        content = summary or "The host compacted the conversation and recorded no summary."
        messages = [{"role": "summary", "content": content}, *kept]
        self.context.move_to(0)
        for message in messages:
            self.context.add(message)
        self.emit("history", {"reason": "compaction", "messages": messages})

    def branch(self, position: int) -> None:
        self.end_turn()
        if position != self.context.tip:
            self.emit("history", {"reason": "branch", "messages": self.context.move_to(position)})

    def rewind(self, row: JsonObject, *, before: int) -> bool:
        """If the row's parent comes before `before`, branch there. Return whether it branched."""
        self.end_turn()
        if "parentUuid" not in row:
            return False
        position = 0 if row["parentUuid"] is None else self.context.after(row["parentUuid"])
        if position is None or position >= before:
            return False
        self.branch(position)
        return True

    def _end_if_overfull(self) -> None:
        if self.open and self.open.size > _MAX_HELD:
            self.end_turn(final=False)

    def _close(self, turn: OpenTurn, ending: Event) -> None:
        self.open = None
        message: dict[str, Any] = {"role": "assistant", "content": "\n\n".join(turn.texts)}
        if turn.calls:
            message["tool_calls"] = turn.calls
        for event in (Event("message", message, turn.at), *turn.results):
            self._send(event)
        self._events.append(ending)
        for event in turn.notes:
            self._send(event)
        if turn.record_ids:
            self.context.mark(*turn.record_ids)

    def _send(self, event: Event) -> None:
        self.context.add(event.params)
        self._events.append(event)


def _end_time(turn: OpenTurn) -> float | None:
    return max((at for at in (turn.at, *(r.at for r in turn.results)) if at), default=None)
