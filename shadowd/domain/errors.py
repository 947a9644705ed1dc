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
    """An id that names nothing."""


class ConflictError(ShadowdError):
    """A request that the present state rules out."""


class LimitError(ShadowdError):
    """A request past a stated limit."""


class UnavailableError(ShadowdError):
    """Something that the request needs is switched off or out of reach."""


class ToolError(ShadowdError):
    """Ends one tool call, and never the run. The model is told, so that it can correct itself."""


class RunError(ShadowdError):
    """Ends a run, or a single model request, as failed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ProblemCode(Enum):
    """For the problems that other code acts on, so that it need not read their messages."""

    NEEDS_TRUST = auto()
    OFF_HERE = auto()
    UNKNOWN_KEY = auto()


@frozen
class Problem:
    """Something to tell the person about, in a file if `path` is set."""

    level: Level
    message: str
    path: str | None = None
    line: int | None = None
    code: ProblemCode | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


def log() -> "FilteringBoundLogger":
    """Imported on first use: structlog pulls in rich, which a quiet daemon never needs."""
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
    """The error's own text may quote a file or a key, so only its type and place are told."""
    place = "".join(traceback.format_tb(error.__traceback__))
    log().error("Internal error", error=type(error).__name__, place=place)
