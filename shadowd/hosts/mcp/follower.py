"""What the bridge needs from each host whose hooks it serves."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import trio

from shadowd.domain.types import JsonObject
from shadowd.hosts.bridge.session import Advice, Session
from shadowd.hosts.mcp.hooks import Hook
from shadowd.hosts.mcp.tail import Tail
from shadowd.transcripts.readers.base import Reader
from shadowd.transcripts.readers.turns import Event


class Follower(ABC):
    """Turns one session's hooks and transcript into protocol events."""

    steering_hook: ClassVar[str]
    """The hook whose added context reaches the agent's next model call."""
    reader_type: ClassVar[type[Reader]]
    mcp_client: ClassVar[str]
    """What the host calls itself to an MCP server."""
    model_program: ClassVar[str | None] = None
    """The program through which Shadows reach the agent's model, unless they name another."""

    def __init__(self, session: Session, transcript: str) -> None:
        self.session = session
        self.headless = False
        """Whether the host ends after this prompt, and prints only the last answer."""
        self.lock = trio.Lock()
        self._tail = Tail(transcript, self.session_folder())
        self._reader = self.reader_type()
        self._is_new = True

    @staticmethod
    @abstractmethod
    def token_file() -> Path: ...

    @staticmethod
    @abstractmethod
    def session_folder() -> Path: ...

    @abstractmethod
    async def hear(self, hook: Hook) -> bool:
        """Tells the daemon all but an answer's `turn_end`. False for a session not followed."""

    @abstractmethod
    async def look(self) -> None:
        """Called twice a second, for what no hook announces."""

    @abstractmethod
    def follow_up(self, text: str) -> JsonObject:
        """The Stop hook's output that gives the agent `text` and one more turn."""

    @abstractmethod
    def injected(self, advice: Advice) -> None: ...

    @abstractmethod
    def _notice(self, record: JsonObject) -> None:
        """Takes from a row what the reader leaves out."""

    async def _read(self) -> list[Event]:
        def read() -> list[Event]:
            events = []
            for record in self._tail.records():
                self._notice(record)
                events += self._reader.feed(record)
            return events

        return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


def added_context(hook_name: str, text: str) -> JsonObject:
    return {"hookSpecificOutput": {"hookEventName": hook_name, "additionalContext": text}}
