"""Reading and writing stdio without blocking the event loop, and reserving it for the protocol.

Pipes and sockets are polled. Files, terminals and everything on Windows go through a thread, which
is slower but leaves a terminal's mode alone.
"""

import contextlib
import io
import os
import queue
import select
import stat
import sys
import threading
from collections import deque
from collections.abc import Iterator

import trio

_CHUNK = 64 * 1024


def _make_pollable(fd: int) -> bool:
    mode = os.fstat(fd).st_mode
    if sys.platform == "win32" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return False
    os.set_blocking(fd, False)
    return True


class Input:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._pollable = _make_pollable(fd)

    async def read(self) -> bytes:
        """Return the next bytes, or no bytes at the end of input."""
        while True:
            try:
                if not self._pollable:
                    return await trio.to_thread.run_sync(
                        os.read, self._fd, _CHUNK, abandon_on_cancel=True
                    )
                await trio.lowlevel.wait_readable(self._fd)
                return os.read(self._fd, _CHUNK)
            except BlockingIOError:
                await trio.sleep(0 if self._pollable else 0.01)
            except OSError:
                return b""


class Output:
    """A buffered writer that never blocks. Callers watch `backlog`, the bytes not yet written."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._pollable = _make_pollable(fd)
        self._queued: deque[bytes | memoryview] = deque()
        self._has_work = trio.lowlevel.ParkingLot()
        self._has_room = trio.lowlevel.ParkingLot()
        self.backlog = 0
        self.corked = False
        """While set, writes only collect, and `flush` sends them together."""
        self.gone = trio.Event()
        """This event is set when the reader has closed its end."""

    def write(self, data: bytes) -> None:
        if not self.gone.is_set():
            self._queued.append(data)
            self.backlog += len(data)
            if not self.corked:
                self._has_work.unpark()

    def flush(self) -> None:
        """Write what fits at once, and leave the rest to `pump`."""
        try:
            while self._queued and self._pollable:
                self._advance(os.write(self._fd, self._front()))
        except BlockingIOError:
            pass
        except OSError:
            self._give_up()
        if self._queued:
            self._has_work.unpark()

    async def pump(self) -> None:
        while True:
            if not self._queued:
                await self._has_work.park()
            elif self._pollable:
                await trio.lowlevel.wait_writable(self._fd)
                self.flush()
            else:
                await self._write_in_thread()

    async def wait_below(self, backlog: int) -> None:
        while self.backlog >= backlog:
            await self._has_room.park()

    async def watch_reader(self) -> None:
        """Wait until the reader closes its end, to notice that even when nothing is written."""
        if sys.platform != "win32" and self._pollable:
            poller = select.poll()
            poller.register(self._fd, select.POLLERR | select.POLLHUP)
            await trio.to_thread.run_sync(poller.poll, abandon_on_cancel=True)
            self._give_up()

    async def _write_in_thread(self) -> None:
        try:
            self._advance(
                await trio.to_thread.run_sync(
                    os.write, self._fd, self._front(), abandon_on_cancel=True
                )
            )
        except BlockingIOError:
            await trio.sleep(0.01)
        except OSError:
            self._give_up()

    def _front(self) -> bytes | memoryview:
        queued = self._queued
        if len(queued) > 1 and len(queued[0]) < _CHUNK:
            parts, size = [], 0
            while queued and size < _CHUNK:
                parts.append(queued.popleft())
                size += len(parts[-1])
            queued.appendleft(b"".join(parts))
        return queued[0]

    def _advance(self, written: int) -> None:
        front = self._queued.popleft()
        if written < len(front):
            self._queued.appendleft(memoryview(front)[written:])
        self.backlog -= written
        self._has_room.unpark_all()

    def _give_up(self) -> None:
        self.gone.set()
        self._queued.clear()
        self.backlog = 0
        self._has_room.unpark_all()


_MAX_LOG_WRITES = 1000


class _Stderr(io.TextIOBase):
    """A stderr that writes from a thread, and drops text if nobody reads it, so it never blocks."""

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
    """Reserve stdin and stdout for the protocol.

    A stray `print` then goes to stderr, and child processes inherit neither stream.
    """
    reader, writer = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    before = sys.stdout, sys.stderr
    sys.stdout = sys.stderr = _Stderr()
    try:
        yield Input(reader), Output(writer)
    except BaseException:
        # Restore the real stderr, or the traceback would be lost in the writer thread's queue.
        sys.stdout, sys.stderr = before
        raise
    finally:
        # Other commands in a shell pipeline share these descriptors, and expect blocking mode.
        if sys.platform != "win32":
            os.set_blocking(reader, True)
            os.set_blocking(writer, True)
