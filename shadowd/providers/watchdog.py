"""Cuts a stream that repeats itself or does not end."""

from collections import defaultdict
from enum import Enum, auto

from shadowd.domain.codes import Reason
from shadowd.domain.errors import RunError

MAX_CHARS = 160_000
_CHECK_EVERY = 256
_PROSE_LOOP_CHARS = 1024
# Rules, tables, indentation and a file's contents repeat for good reasons, but not this long.
_ANY_LOOP_CHARS = 8192
_MIN_REPEATS = 4


class Channel(Enum):
    TEXT = auto()
    THINKING = auto()
    ARGUMENTS = auto()


class Watchdog:
    """Watches one reply."""

    def __init__(self) -> None:
        self._tails: defaultdict[Channel, str] = defaultdict(str)
        self.seen = 0
        """Characters so far."""
        self._checked = 0

    def watch(self, channel: Channel, piece: str) -> None:
        """Raises `RunError` once the reply has degenerated."""
        self.seen += len(piece)
        if self.seen > MAX_CHARS:
            raise _degenerate(f"went past {MAX_CHARS:,} characters")
        tail = self._tails[channel] = (self._tails[channel] + piece)[-_ANY_LOOP_CHARS:]
        if self.seen - self._checked < _CHECK_EVERY:
            return
        self._checked = self.seen
        unit = "" if channel is Channel.ARGUMENTS else _repeated(tail, _PROSE_LOOP_CHARS)
        if _is_prose(unit) or _repeated(tail, _ANY_LOOP_CHARS):
            raise _degenerate("kept repeating itself")


def _repeated(text: str, span: int) -> str:
    """The unit of which the last `span` characters are nothing but repeats, if there is one."""
    if len(text) < span:
        return ""
    tail = text[-span:]
    longest = span // _MIN_REPEATS
    period = tail.find(tail[:-longest], 1)
    return tail[:period] if period > 0 and tail[period:] == tail[:-period] else ""


def _is_prose(unit: str) -> bool:
    return "|" not in unit and any(character.isalpha() for character in unit)


def _degenerate(what: str) -> RunError:
    message = f"The model's reply {what} and was cut. If this recurs, use another model."
    return RunError(Reason.DEGENERATE_OUTPUT, message)
