"""The newest messages of a transcript, kept because a compaction or a branch refers back."""

from collections import OrderedDict

from shadowd.domain.json import JsonObject

# About a million tokens: no agent has more than that in view.
_MAX_CHARS = 4_000_000
_MAX_MARKS = 50_000
_MESSAGE_OVERHEAD = 500
LEFT_OUT = {"role": "summary", "content": "Earlier messages are left out."}


class Context:
    """A tree of messages, of bounded size. A position is a message's number, and 0 is the root."""

    def __init__(self) -> None:
        self.tip = 0
        self._count = 0
        self._chars = 0
        self._nodes: dict[int, tuple[int, JsonObject, int]] = {}
        self._marks: OrderedDict[object, tuple[int, int]] = OrderedDict()
        self._marked_tip = 0

    def add(self, message: JsonObject) -> None:
        size = _MESSAGE_OVERHEAD + len(message["content"])
        for call in message.get("tool_calls", ()):
            size += sum(len(str(value)) for value in call["arguments"].values())
        self._count += 1
        self._nodes[self._count] = (self.tip, message, size)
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

    def since(self, record_id: object) -> list[JsonObject]:
        """The messages from that record on."""
        span = self._marks.get(record_id)
        return self._walk(span[0])[0] if span else []

    def move_to(self, position: int) -> list[JsonObject]:
        """Continue from there. Returns the messages that lead to it."""
        self.tip = self._marked_tip = position
        messages, reached = self._walk(0)
        return [LEFT_OUT, *messages] if reached else messages

    def _walk(self, stop: int) -> tuple[list[JsonObject], int]:
        messages = []
        position = self.tip
        while position > stop and position in self._nodes:
            position, message, _ = self._nodes[position]
            messages.append(message)
        return messages[::-1], position
