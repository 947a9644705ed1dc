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
    """Run `work` in a thread. If cancelled, the thread still finishes, so the import is kept."""
    return await trio.to_thread.run_sync(_without_hogging_the_gil, work, abandon_on_cancel=True)


def _without_hogging_the_gil(work: Callable[[], _T]) -> _T:
    """Switch threads often, and pause the garbage collector, which an SDK's classes make slow."""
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
