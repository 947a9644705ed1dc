"""Imports heavy libraries in a thread without stalling the event loop."""

import gc
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

import trio

_T = TypeVar("_T")
_SWITCH_SECONDS = 0.0005
_one_at_a_time = threading.Lock()


async def load(work: Callable[[], _T]) -> _T:
    """Cancelling returns at once, and leaves the thread to finish for whoever asks next."""
    return await trio.to_thread.run_sync(_politely, work, abandon_on_cancel=True)


def _politely(work: Callable[[], _T]) -> _T:
    """A collection holds the GIL throughout, and an SDK's many classes make each one long."""
    with _one_at_a_time:
        interval, collecting, modules = sys.getswitchinterval(), gc.isenabled(), len(sys.modules)
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.disable()
        try:
            return work()
        finally:
            if len(sys.modules) > modules:
                gc.freeze()
            if collecting:
                gc.enable()
            sys.setswitchinterval(interval)
