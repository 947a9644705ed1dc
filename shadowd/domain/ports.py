"""What the inner layers ask of the outside. The daemon hands them the implementations."""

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
        """A project file that is `path` or ends in it, as when an agent leaves out `src/`.

        Returns `path` itself if the project is too large to rule that out.
        """

    def is_ignored(self, path: str) -> bool:
        """Whether git would leave the path out."""

    def read(self, path: str) -> str | None:
        """The masked text of a file that a Shadow may read, else None."""


class Toolbox(Protocol):
    """The tools granted to one run."""

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    async def call(self, use: ToolUse) -> ToolOutput:
        """Never raises: an unknown tool or broken arguments get an error that says what to fix."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """`provider/id`."""

    @property
    def context_window(self) -> int: ...

    def thinking_level(self, wanted: Sequence[Thinking | None]) -> Thinking | None:
        """The first wanted level that the model supports."""

    async def reply(self, request: ModelRequest, on_start: Callable[[], None]) -> Reply:
        """One priced reply, after retries. Calls `on_start` when it begins. Raises `RunError`."""


class RunLog(Protocol):
    """A run's debug log. It never raises and never blocks."""

    def requested(self, model: str, request: ModelRequest) -> None:
        """The run's first request."""

    def replied(self, reply: Reply) -> None: ...

    def responded(self, response: Response) -> None: ...

    def finished(self, result: RunResult) -> None: ...


class Journal(Protocol):
    """Whatever keeps a session's notices: the store, or a replay's timeline."""

    def note(self, session: SessionLabel, notice: Notice) -> None:
        """Never raises and never blocks."""


class HostLink(Protocol):
    """The way back to the host."""

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None: ...

    async def request(self, method: str, params: JsonObject) -> object:
        """The host's result. Cancelling withdraws the request. Raises `ConnectionError`."""
