"""Runs a child process, and kills everything that it started when it ends."""

import math
import operator
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from pathlib import Path

import trio

from shadowd.domain.shadow import FILES
from shadowd.domain.types import frozen
from shadowd.masking.text import LONGEST_CREDENTIAL, masked
from shadowd.project.threads import in_thread

_DRAIN_SECONDS = 0.2
_KILL_ROUNDS = 5
_KILL_SECONDS = 10
_ERROR_BYTES = 6000
# If the daemon dies, this shell script kills the command's process group. It then starts Python to
# kill the rest of the session, because programs such as `timeout` create their own groups.
_WATCHER = 'read leader && { read line; kill -s KILL -- "-$leader"; exec "$0" -c "$1" "$leader"; }'
_KILL_SESSION = (
    f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}\n"
    f"from {__name__} import kill_session; kill_session(int(sys.argv[1]))"
)


@frozen
class Finished:
    output: str
    """Stdout and stderr interleaved and masked. The middle of a long output is left out."""
    exit_code: int | None
    """The exit code is None if the process ran out of time."""
    data: bytes = b""
    """The raw stdout if `reads_data` was set, in which case `output` holds only stderr."""


async def run_process(
    command: Sequence[str] | str,
    *,
    cwd: Path,
    hidden_env: frozenset[str],
    seconds: float = math.inf,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    kept_bytes: int = 24_000,
    reads_data: bool = False,
) -> Finished:
    """Runs a command, or a string in the system's shell. Raises `OSError` if it cannot start."""
    hidden = {name.upper() for name in hidden_env}  # Windows ignores the case of a name.
    inherited = {k: v for k, v in os.environ.items() if k.upper() not in hidden}
    out, errors = _Capture(kept_bytes), _Capture(_ERROR_BYTES)
    exit_code = None
    async with _watcher() as end_with_us:
        process = await trio.lowlevel.open_process(
            command,
            shell=isinstance(command, str),
            cwd=cwd,
            env={**inherited, **(env or {})},
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if reads_data else subprocess.STDOUT,
            start_new_session=True,
        )
        end_with_us(process.pid)
        try:
            async with trio.open_nursery() as nursery:
                try:
                    for capture, stream in ((out, process.stdout), (errors, process.stderr)):
                        if stream:
                            nursery.start_soon(capture.fill, stream)
                    if process.stdin:
                        nursery.start_soon(_feed, process.stdin, stdin)
                    with trio.move_on_after(seconds):
                        exit_code = await process.wait()
                finally:
                    # Windows finds a process's children only while it lives.
                    if exit_code is None or sys.platform != "win32":
                        await _kill_all(process.pid)
                # A process that detached itself may keep the pipe open, so stop reading soon.
                nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
        finally:
            with trio.move_on_after(_DRAIN_SECONDS, shield=True):
                for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                    await pipe.aclose()
                await process.wait()
    if reads_data:
        return Finished(await in_thread(errors.text), exit_code, bytes(out.kept))
    return Finished(await in_thread(out.text), exit_code)


async def _feed(stream: trio.abc.SendStream, data: bytes) -> None:
    with suppress(trio.BrokenResourceError):
        async with stream:
            await stream.send_all(data)


class _Capture:
    """Collects output up to `room` bytes: a third from its start, and the rest from its end."""

    def __init__(self, room: int) -> None:
        self.kept = bytearray()
        self._head, self._tail = room // 3, room - room // 3
        self._left_out = 0
        self._last_left_out = b""

    async def fill(self, stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            self.kept += chunk
            if middle := bytes(self.kept[self._head : -self._tail]):
                self._left_out += len(middle)
                self._last_left_out = (self._last_left_out + middle)[-LONGEST_CREDENTIAL:]
                del self.kept[self._head : -self._tail]

    def text(self) -> str:
        data = bytes(self.kept)
        if not self._left_out:
            return _masked(data).rstrip()
        head, tail = data[: self._head], data[self._head :]
        # The tail may start inside a credential, so it is masked together with the text before it.
        lead = (head + self._last_left_out)[-LONGEST_CREDENTIAL:]
        before, both = _masked(lead), _masked(lead + tail)
        same = takewhile(bool, map(operator.eq, before, both))
        end = both[sum(same) :]
        # The words next to the cut are dropped, because half a credential would not be masked.
        start = map(_masked, head.rsplit(None, 1)[:1])
        cut = f"[cut: {self._left_out} bytes left out]"
        return "\n".join([*start, cut, *end.split(None, 1)[-1:]]).rstrip()


def _masked(data: bytes) -> str:
    return masked(data.decode(errors="replace").replace("\r\n", "\n"))


@asynccontextmanager
async def _watcher() -> AsyncIterator[Callable[[int], None]]:
    """Starts a watchdog shell that kills a command's processes if the daemon itself is killed.

    The shell waits for its pipe from the daemon to close. Pass the command's process id to the
    yielded function.
    """
    if sys.platform == "win32":
        yield lambda _: None
        return
    watcher = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", _WATCHER, sys.executable, _KILL_SESSION],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )
    pipe = watcher.stdin
    assert isinstance(pipe, trio.lowlevel.FdStream)

    def watch(leader: int) -> None:
        with suppress(OSError):
            os.write(pipe.fileno(), b"%d\n" % leader)

    try:
        yield watch
    finally:
        watcher.kill()
        with trio.CancelScope(shield=True):
            await watcher.wait()
            await pipe.aclose()


async def _kill_all(leader: int) -> None:
    if sys.platform == "win32":
        quiet = subprocess.DEVNULL
        command = ["taskkill", "/F", "/T", "/PID", str(leader)]
        with trio.move_on_after(_KILL_SECONDS, shield=True):
            await trio.run_process(command, stdin=b"", stdout=quiet, stderr=quiet, check=False)
    else:
        kill_session(leader)


def kill_session(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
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
    try:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    except OSError:
        import psutil  # It is slow to import, and needed only where there is no /proc.

        return set(psutil.pids())


_KEPT_BYTES = 600_000
# Windows' cmd limits a command line to 8,191 characters.
_NAME_CHARS_AT_ONCE = 6000 if sys.platform == "win32" else 30_000


async def run_command(
    command: str, files: Sequence[str], root: Path, hidden_env: frozenset[str]
) -> Finished:
    """Runs a project's command on the files, in batches if they do not fit on one command line.

    The result has the output of every batch that failed.
    """
    failed = []
    for batch in _batches(files):
        line, names = command_line(command, batch, windows=sys.platform == "win32")
        finished = await run_process(
            line if sys.platform == "win32" else [shutil.which("bash") or "/bin/sh", "-c", line],
            cwd=root,
            hidden_env=hidden_env,
            env={"NO_COLOR": "1", **names},
            kept_bytes=_KEPT_BYTES,
        )
        if finished.exit_code:
            failed.append(finished)
    return Finished("\n".join(each.output for each in failed), (failed or [finished])[0].exit_code)


def could_not_start(finished: Finished) -> bool:
    if sys.platform == "win32":
        # Windows' cmd exits with 9009 for an unknown command only inside a batch file.
        return finished.exit_code == 9009 or "is not recognized as an internal" in finished.output
    return finished.exit_code in (126, 127)


def command_line(
    command: str, files: Sequence[str], *, windows: bool
) -> tuple[str, dict[str, str]]:
    """Returns the shell line for the files, and the environment variables that it needs."""
    # File names are passed in variables, so that no shell can read a name as syntax.
    names = {f"SHADOWD_FILE_{number}": as_argument(name) for number, name in enumerate(files)}
    words = " ".join(f'"%{name}%"' if windows else f'"${name}"' for name in names)
    return command.replace(FILES, words), names


def as_argument(name: str) -> str:
    """Puts `./` before a name such as `-x`, `@x` or `+x`, which programs read as an option."""
    return name if name[0].isalnum() or name[0] in "._" else f"./{name}"


def _batches(files: Sequence[str]) -> list[list[str]]:
    batches: list[list[str]] = [[]]
    size = 0
    for name in files:
        size += len(name) + len('"%SHADOWD_FILE_000%" ')
        if size > _NAME_CHARS_AT_ONCE and batches[-1]:
            batches.append([])
            size = len(name)
        batches[-1].append(name)
    return batches
