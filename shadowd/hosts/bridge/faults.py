"""A fault of ours, or a message of an unforeseen shape, must not reach the host."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shadowd.domain.errors import ShadowdError, log


@contextmanager
def contained(warn: Callable[[str], None] = lambda text: None) -> Iterator[None]:
    try:
        yield
    except ShadowdError as error:
        warn(str(error))
    except Exception as error:
        # Only the type and the place: the error's own text may quote the conversation.
        kind = type(error).__name__
        log().error(
            "step_skipped", error=kind, at="".join(traceback.format_tb(error.__traceback__))
        )
        warn(f"A step of this session could not be followed ({kind}), so it goes unreviewed.")
