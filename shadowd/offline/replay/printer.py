"""Prints the notifications of `replay --json`."""

from typing import IO

from shadowd.domain.types import JsonObject
from shadowd.protocol.framing import encode

_HELD = 500


class Printer:
    """Unless someone follows the output, it encodes many at a time, which is much faster."""

    def __init__(self, output: IO[str], *, is_followed: bool) -> None:
        self._output = output
        self._most_held = 1 if is_followed else _HELD
        self._held: list[JsonObject] = []
        self._failure: OSError | None = None

    def notify(self, method: str, params: JsonObject) -> None:
        """Never raises: the daemon would drop the rest of its step, and then wait for it."""
        if self._failure:
            return
        self._held.append({"jsonrpc": "2.0", "method": method, "params": params})
        if len(self._held) >= self._most_held:
            try:
                self.flush()
            except OSError as error:
                self._failure = error

    def check(self) -> None:
        """Raises what `notify` met, such as a closed pipe."""
        if self._failure:
            raise self._failure

    def flush(self) -> None:
        self.check()
        held, self._held = self._held, []
        if held:
            self._output.write(b"\n".join(map(encode, held)).decode() + "\n")
            self._output.flush()
