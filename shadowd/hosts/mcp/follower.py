"""The base class that follows a host's session through its hooks and its transcript."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import trio

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.session import Advice, BridgeSession
from shadowd.hosts.mcp.hooks import Hook
from shadowd.protocol import framing
from shadowd.protocol.jsonrpc import RpcError
from shadowd.transcripts.readers.base import Reader
from shadowd.transcripts.readers.turns import Event


class TranscriptTail:
    def __init__(self, path: str, folder: Path) -> None:
        self._path = Path(path)
        self._folder = folder
        self._offset = 0

    def records(self) -> Iterator[JsonObject]:
        """Yield the complete lines written since the last call, as records. This blocks."""
        path = self._checked_path()
        if not path.is_file():
            return
        with path.open("rb") as file:
            # If the host has shortened the file, continue from its new end.
            self._offset = file.seek(min(self._offset, path.stat().st_size))
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                try:
                    record = framing.decode(line)
                except RpcError:
                    continue
                if isinstance(record, dict):
                    yield record

    def _checked_path(self) -> Path:
        """Resolve the path at every read, since the file could be replaced by a link."""
        path = self._path.resolve()
        if not path.is_relative_to(self._folder.resolve()):
            raise InvalidInputError(
                f"This session is not reviewed, because its transcript is not in {self._folder}."
            )
        return path


class Follower(ABC):
    """Turns one session's hooks and transcript into protocol events."""

    steering_hook: ClassVar[str]
    """The hook whose added context reaches the agent's next model call."""
    reader_type: ClassVar[type[Reader]]
    mcp_client: ClassVar[str]
    """The client name that the host gives in MCP's `initialize`."""

    def __init__(self, session: BridgeSession, transcript: str) -> None:
        self.session = session
        self.headless = False
        """True if the host exits after this prompt, and prints only the last answer."""
        self.is_sub_agent: bool | None = None
        """Whether the whole transcript is a sub-agent's, or None if that is not known."""
        self.lock = trio.Lock()
        self._tail = TranscriptTail(transcript, self.session_folder())
        self._reader = self.reader_type()
        self._is_new = True

    @staticmethod
    @abstractmethod
    def token_file() -> Path: ...

    @staticmethod
    @abstractmethod
    def session_folder() -> Path: ...

    @staticmethod
    def can_ask() -> bool:
        """Whether the host asks the person when a hook answers `ask`. Codex just runs the call."""
        return False

    def call_in(self, hook: Hook) -> JsonObject:
        """Return the params of `before_tool` for a PreToolUse hook."""
        return {
            "id": hook.text("tool_use_id"),
            "name": hook.text("tool_name"),
            "arguments": hook.fields.get("tool_input"),
            "cwd": hook.text("cwd"),
        }

    @abstractmethod
    async def on_hook(self, hook: Hook) -> bool:
        """Send the hook's events, except a final `turn_end`. Return False for a sub-agent."""

    @abstractmethod
    async def poll(self) -> None:
        """Check the transcript for events that have no hook. It is called twice a second."""

    @abstractmethod
    def follow_up(self, text: str) -> JsonObject:
        """Return the Stop hook's output that gives the agent `text` and one more turn."""

    @abstractmethod
    def injected(self, advice: Advice) -> None: ...

    @abstractmethod
    def _inspect_record(self, record: JsonObject) -> None:
        """Note whatever this host needs from a transcript record that the reader ignores."""

    async def _read(self) -> list[Event]:
        def read() -> list[Event]:
            events = []
            for record in self._tail.records():
                self._inspect_record(record)
                events += self._reader.feed(record)
            return events

        return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def added_context(hook_name: str, text: str) -> JsonObject:
    return {"hookSpecificOutput": {"hookEventName": hook_name, "additionalContext": text}}
