"""Starts the ACP agent, and relays lines between it and the editor."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence

import trio

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.hosts.acp.conversation import Peer, Peers
from shadowd.hosts.acp.observer import Observer
from shadowd.hosts.bridge.daemon import Supervisor, cancel_on_signal
from shadowd.hosts.bridge.session import contained
from shadowd.protocol import framing
from shadowd.protocol.jsonrpc import RpcError
from shadowd.protocol.streams import Input, Output, claim_stdio

_MAX_BACKLOG = 16 * 1024 * 1024
_EXIT_SECONDS = 5
_TERMINATE_SECONDS = 1

_Intercept = Callable[[JsonObject, bytes], Awaitable[bool]]


def run_proxy(agent_argv: Sequence[str], daemon_argv: Sequence[str]) -> int:
    """Run the proxy. Return the agent's exit code, or 0 if the proxy had to stop the agent."""
    with _start(agent_argv) as agent:
        try:
            code = trio.run(_proxy, agent, daemon_argv)
        finally:
            _end(agent)
    return 0 if code is None else code if code >= 0 else 128 - code


def _start(argv: Sequence[str]) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            [shutil.which(argv[0]) or argv[0], *argv[1:]],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Agents often start through a wrapper, so the whole process group must be stopped.
            start_new_session=True,
        )
    except OSError as error:
        raise InvalidInputError(
            f"The agent `{argv[0]}` cannot be started ({error.strerror}). "
            "An editor may have another PATH than your shell, so try its full path."
        ) from None


def _end(agent: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(agent.pid)], capture_output=True)
        return
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(agent.pid, signal.SIGTERM)
        agent.wait(_TERMINATE_SECONDS)
    with contextlib.suppress(OSError):
        os.killpg(agent.pid, signal.SIGKILL)


async def _proxy(agent: "subprocess.Popen[bytes]", daemon_argv: Sequence[str]) -> int | None:
    assert agent.stdin is not None
    assert agent.stdout is not None
    agent_stdin = agent.stdin
    from_agent, to_agent = Input(agent.stdout.fileno()), Output(agent_stdin.fileno())
    agent_done = trio.Event()

    async def editor_side(observer: Observer) -> None:
        async with trio.open_nursery() as writing:
            writing.start_soon(to_agent.pump)
            await _relay(from_editor, to_agent, observer.intercept_from_editor)
            observer.release_all()
            waiting.relative_deadline = _EXIT_SECONDS
            await to_agent.wait_below(1)
            writing.cancel_scope.cancel()
        to_agent.gone.set()
        agent_stdin.close()

    async def agent_side(observer: Observer) -> None:
        await _relay(from_agent, to_editor, observer.intercept_from_agent)
        agent_done.set()

    with claim_stdio() as (from_editor, to_editor):
        async with trio.open_nursery() as nursery:
            link = Peers(nursery, Peer(to_editor), Peer(to_agent))
            observer = Observer(link, Supervisor(nursery, daemon_argv, "acp"))
            nursery.start_soon(cancel_on_signal, nursery.cancel_scope)
            nursery.start_soon(to_editor.pump)
            nursery.start_soon(editor_side, observer)
            nursery.start_soon(agent_side, observer)
            with trio.CancelScope() as waiting:
                await trio.to_thread.run_sync(agent.wait, abandon_on_cancel=True)
            # A child of the agent may keep its output open for ever.
            with trio.move_on_after(_TERMINATE_SECONDS):
                await agent_done.wait()
            observer.release_all()
            with trio.move_on_after(_EXIT_SECONDS):
                await to_editor.wait_below(1)
            nursery.cancel_scope.cancel()
    return agent.returncode


async def _relay(source: Input, sink: Output, intercept: _Intercept) -> None:
    """Copy whole lines to `sink`, so that a message from the proxy never lands inside another."""
    pending = bytearray()
    while data := await source.read():
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = b"".join((pending, end, b"\n"))
            pending.clear()
            if not await _is_intercepted(line, intercept):
                sink.write(line)
        pending += rest
        await sink.wait_below(_MAX_BACKLOG)
    if pending:
        sink.write(bytes(pending))


async def _is_intercepted(line: bytes, intercept: _Intercept) -> bool:
    """Say whether the observer has taken over this line. A line that cannot be parsed passes."""
    with contained(), contextlib.suppress(RpcError):
        message = framing.decode(line)
        return isinstance(message, dict) and await intercept(message, line)
    return False
