"""Interfaces that the inner layers use and the outer layers implement."""

from collections.abc import Callable, Sequence
from typing import Protocol

from shadowd.domain.codes import Thinking
from shadowd.domain.conversation import ModelRequest, Reply, Response, ToolOutput, ToolSpec, ToolUse
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import Notice
from shadowd.domain.runs import RunResult
from shadowd.domain.types import JsonObject


class Workspace(Protocol):
    """A project's files, by relative or absolute path. Every method blocks: call it in a thread."""

    def contains(self, path: str) -> bool:
        """Whether the path, with links resolved, lies inside the project."""

    def exists(self, path: str) -> bool: ...

    def locate(self, path: str) -> str | None:
        """Find a project file whose path is `path` or ends in it, since agents often leave out
        `src/`.

        If the project is too large to search, this returns `path` itself.
        """

    def is_ignored(self, path: str) -> bool:
        """Whether git ignores the path."""

    def read(self, path: str) -> str | None:
        """The masked text of a file that a Shadow may read, else None."""


class Toolbox(Protocol):
    """The tools granted to one run."""

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    async def call(self, use: ToolUse) -> ToolOutput:
        """Run a tool. This never raises: a bad call gets an error output that says what to fix."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """The model's name, as `provider/id`."""

    @property
    def context_window(self) -> int: ...

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        """The first wanted level that the model supports."""

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        """Get one reply with its cost, retrying if needed. Raises `RunError` on failure.

        `on_start` is called when the reply begins to arrive.
        """


class RunLog(Protocol):
    """A run's debug log. It never raises and never blocks."""

    def requested(self, model: str, request: ModelRequest) -> None:
        """Log the run's first request."""

    def replied(self, reply: Reply) -> None: ...

    def responded(self, response: Response) -> None: ...

    def finished(self, result: RunResult) -> None: ...


class Journal(Protocol):
    """Keeps a session's notices. The store is one, and so is a replay's timeline."""

    def note(self, session: SessionLabel, notice: Notice) -> None:
        """Keep one notice. This never raises and never blocks."""


class HostLink(Protocol):
    """The connection on which shadowd sends notifications and requests to the host."""

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None: ...

    async def request(self, method: str, params: JsonObject) -> object:
        """Send a request and return its result. Raises `ConnectionError` if the host does not
        answer.

        If the caller is cancelled, the host is told to cancel the request.
        """
