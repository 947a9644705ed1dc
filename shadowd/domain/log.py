"""The operator's log. It goes to stderr, since stdout is the protocol's."""

import sys
import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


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
