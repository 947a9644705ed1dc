"""A child process that takes all it started along when it ends."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from shadowd.domain.frozen import frozen
from shadowd.masking.long_text import masked
from shadowd.project.threads import in_thread

_HEAD_BYTES = 8000
_TAIL_BYTES = 16_000
_DRAIN_SECONDS = 0.2
_KILL_ROUNDS = 5


@frozen
class Finished:
    output: str
    """Stdout and stderr as they came, masked, with the middle left out if they are long."""
    exit_code: int | None
    """None if it ran out of time."""


async def run_process(
    command: Sequence[str], *, cwd: Path, hidden_env: frozenset[str], seconds: float
) -> Finished:
    env = {k: v for k, v in os.environ.items() if k not in hidden_env}
    capture = _Capture()
    exit_code = None
    process = await trio.lowlevel.open_process(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout is not None
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(capture.fill, process.stdout)
            try:
                with trio.move_on_after(seconds):
                    exit_code = await process.wait()
            finally:
                _kill_all(process.pid)
            # A process that left the session may hold the pipe open for ever.
            nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
    finally:
        with trio.move_on_after(_DRAIN_SECONDS, shield=True):
            await process.stdout.aclose()
            await process.wait()
    return Finished(await in_thread(capture.text), exit_code)


class _Capture:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._left_out = 0

    async def fill(self, stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            self._kept += chunk
            self._left_out += len(self._kept[_HEAD_BYTES:-_TAIL_BYTES])
            del self._kept[_HEAD_BYTES:-_TAIL_BYTES]

    def text(self) -> str:
        data = bytes(self._kept)
        if self._left_out:
            # The words at the cut go too: half a credential would not be recognised.
            head = data[:_HEAD_BYTES].rsplit(None, 1)[:1]
            tail = data[_HEAD_BYTES:].split(None, 1)[-1:]
            data = b"\n".join([*head, b"[cut: %d bytes left out]" % self._left_out, *tail])
        return masked(data.decode(errors="replace").replace("\r\n", "\n")).rstrip()


def _kill_all(leader: int) -> None:
    if sys.platform == "win32":
        quiet = subprocess.DEVNULL
        command = ["taskkill", "/F", "/T", "/PID", str(leader)]
        subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, check=False)
    else:
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)
        # `timeout` and shells with job control start process groups of their own.
        killed: set[int] = set()
        for _ in range(_KILL_ROUNDS):
            members = set()
            for pid in _all_pids() - killed:
                with suppress(OSError):
                    if os.getsid(pid) == leader:
                        os.kill(pid, signal.SIGKILL)
                        members.add(pid)
            if not members:
                break
            killed |= members


def _all_pids() -> set[int]:
    """Empty where there is no /proc."""
    try:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    except OSError:
        return set()
