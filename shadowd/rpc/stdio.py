"""Taking over the process's standard streams, so that only the protocol can touch them."""

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Iterator

from shadowd.rpc.streams import Input, Output

_MAX_LOG_WRITES = 1000


class _Stderr(io.TextIOBase):
    """Writes from a thread, and drops what a reader who never reads has no room for."""

    def __init__(self) -> None:
        self._queued: queue.Queue[str] = queue.Queue(_MAX_LOG_WRITES)
        threading.Thread(target=self._pump, name="stderr", daemon=True).start()

    def write(self, text: str) -> int:
        with contextlib.suppress(queue.Full):
            self._queued.put_nowait(text)
        return len(text)

    def _pump(self) -> None:
        while True:
            data = self._queued.get().encode(errors="backslashreplace")
            with contextlib.suppress(OSError):
                while data:
                    data = data[os.write(2, data) :]


@contextlib.contextmanager
def claim_stdio() -> Iterator[tuple[Input, Output]]:
    """A stray `print` then goes to stderr, and no child process inherits the protocol's ends."""
    reader, writer = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    before = sys.stdout, sys.stderr
    sys.stdout = sys.stderr = _Stderr()
    try:
        yield Input(reader), Output(writer)
    except BaseException:
        # The cause of a crash must not be left in the queue of a thread that is about to die.
        sys.stdout, sys.stderr = before
        raise
    finally:
        # The next command of a shell pipeline shares these, and expects them to block.
        if sys.platform != "win32":
            os.set_blocking(reader, True)
            os.set_blocking(writer, True)
