"""Failures that a person or a host can act on, and the log for bugs.

Each failure's message names the cause and the fix. The log goes to stderr, since stdout carries
the protocol.
"""

import sys
import traceback
from dataclasses import field
from enum import Enum, auto
from typing import TYPE_CHECKING

from shadowd.domain.codes import Level, Reason
from shadowd.domain.types import frozen

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


class ShadowdError(Exception):
    """A failure whose message is fit to show: no traceback and no secret."""


class InvalidInputError(ShadowdError):
    """A value or a file that cannot be used."""

    def __init__(self, problem: str, field: str = "") -> None:
        super().__init__(problem)
        self.field = field


class NotFoundError(ShadowdError):
    """Nothing has the id that was asked for."""


class ConflictError(ShadowdError):
    """The request cannot be carried out in the present state."""


class LimitError(ShadowdError):
    """The request exceeds a documented limit."""


class UnavailableError(ShadowdError):
    """Something that the request needs is switched off or out of reach."""


class ToolError(ShadowdError):
    """One tool call failed. The run goes on, and the model is told so that it can try again."""


class RunError(ShadowdError):
    """Ends a run, or a single model request, as failed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ProblemCode(Enum):
    """Identifies a problem that other code acts on, so that no code has to parse a message."""

    NEEDS_TRUST = auto()
    OFF_HERE = auto()
    UNKNOWN_KEY = auto()


@frozen
class Problem:
    """A message for the person. If it is about a file, `path` and `line` say where."""

    level: Level
    message: str
    path: str | None = None
    line: int | None = None
    code: ProblemCode | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


def log() -> "FilteringBoundLogger":
    """The logger. structlog is imported here on first use, because it is slow to load."""
    import structlog

    logger: FilteringBoundLogger = structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "event"]),
        ],
    )
    return logger


def log_bug(error: Exception) -> None:
    """Log an exception's type and traceback. Its message is left out, since it may hold a key."""
    place = "".join(traceback.format_tb(error.__traceback__))
    log().error("Internal error", error=type(error).__name__, place=place)
