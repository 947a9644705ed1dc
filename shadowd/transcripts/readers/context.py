"""The newest messages of a transcript, kept because a compaction or a branch refers back."""

from collections import OrderedDict

from shadowd.domain.types import JsonObject

# About a million tokens: no agent has more than that in view.
_MAX_CHARS = 4_000_000
_MAX_PROMPT_CHARS = 2_000_000
_MAX_MARKS = 50_000
_MESSAGE_OVERHEAD = 500
LEFT_OUT = {"role": "summary", "content": "Earlier messages are left out."}


class Context:
    """A tree of messages, of bounded size. A position is a message's number, and 0 is the root.

    Prompts say what the work is for, so they have room of their own and outlive the rest.
    """

    def __init__(self) -> None:
        self.tip = 0
        self._count = 0
        self._chars = 0
        self._nodes: dict[int, tuple[int, JsonObject, int]] = {}
        self._marks: OrderedDict[object, tuple[int, int]] = OrderedDict()
        self._marked_tip = 0
        self._prompts: OrderedDict[int, tuple[int, JsonObject, int]] = OrderedDict()
        """Like the nodes, but each one's parent is the prompt before it."""
        self._prompt_chars = 0
        self._prompt_at: dict[int, int] = {}
        """For each recent position, the last prompt on the way to it."""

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
        """Note that these records gave the messages added since the last mark."""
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
        """The messages from that record on."""
        span = self._marks.get(record_id)
        return self._walk(span[0])[0] if span else []

    def move_to(self, position: int) -> list[JsonObject]:
        """Continue from there. Returns the messages that lead to it."""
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
