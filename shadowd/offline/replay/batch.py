"""Replays many transcripts side by side, and hands over their results in the order given."""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, TypeAlias, cast

import trio

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.offline.replay.driver import Replayed, ReplayPlan, replay
from shadowd.offline.replay.inputs import TranscriptFile
from shadowd.offline.replay.models import Estimate, ReplyCache, metered
from shadowd.protocol.framing import encode
from shadowd.views.progress import progress_bar

Result: TypeAlias = Replayed | InvalidInputError
# Each file has up to `max_parallel_shadows` runs at once, and providers limit the request rate.
_FILES_AT_ONCE = 4
# Results wait in memory for a slow earlier file, so only this many files may get ahead of it.
_FILES_AHEAD = 64


class _Printer:
    """Prints the notifications of `replay --json`."""

    def __init__(self, output: IO[str]) -> None:
        self._output = output
        self._failure: OSError | None = None

    def notify(self, method: str, params: JsonObject) -> None:
        """An error is kept for `check`, because the daemon would log it as a bug and go on."""
        line = encode({"jsonrpc": "2.0", "method": method, "params": params}).decode()
        try:
            if not self._failure:
                self._output.write(f"{line}\n")
                self._output.flush()
        except OSError as error:
            self._failure = error

    def check(self) -> None:
        """Raise the error that `notify` met, such as a closed pipe."""
        if self._failure:
            raise self._failure


def replay_all(
    sources: Sequence[TranscriptFile],
    plan: ReplayPlan,
    on_result: Callable[[TranscriptFile, Result], None],
    *,
    activity: str = "Replaying",
    prints_notifications: bool = False,
) -> None:
    """Call `on_result` for each file in order, after printing that file's notifications."""
    waits = (plan.needs_model or plan.speed is not None) and not plan.in_turn
    ahead = trio.Semaphore(_FILES_AHEAD if waits else 1)
    running = trio.CapacityLimiter(_FILES_AT_ONCE)

    async def play(source: TranscriptFile, previous: trio.Event, done: trio.Event) -> None:
        with ExitStack() as stack:
            held = None
            if prints_notifications and not previous.is_set():
                held = stack.enter_context(TemporaryFile("w+", encoding="ascii"))
            printer = _Printer(held or sys.stdout)
            notify = printer.notify if prints_notifications else None

            def on_turn() -> None:
                printer.check()
                bar.count_turn()

            result: Result
            try:
                async with running:
                    result = await replay(source, plan, notify, on_turn)
            except* InvalidInputError as errors:
                result = cast(InvalidInputError, _first(errors))
            finally:
                printer.check()
            bar.count_file()
            await previous.wait()
            with bar.hidden():
                if held:
                    held.seek(0)
                    shutil.copyfileobj(held, sys.stdout)
                on_result(source, result)
        done.set()
        ahead.release()

    async def play_all() -> None:
        previous = trio.Event()
        previous.set()
        async with trio.open_nursery() as nursery:
            for source in sources:
                await ahead.acquire()
                done = trio.Event()
                nursery.start_soon(play, source, previous, done)
                previous = done

    shown = sys.stderr.isatty() and not (prints_notifications and sys.stdout.isatty())
    with progress_bar(activity, len(sources), shown=shown) as bar:
        try:
            trio.run(play_all)
        except BaseExceptionGroup as group:
            raise _first(group) from None


def estimate_cost(
    sources: Sequence[TranscriptFile], plan: ReplayPlan, cache: ReplyCache | None
) -> Estimate:
    """Make a dry run, in which triggers, rolls and budgets work as they will in the real one."""
    estimate = Estimate()
    dry = plan.dry_run(metered(plan.catalog.config, estimate, cache))
    dry = replace(dry, speed=None, keeps_everything=False)
    replay_all(sources, dry, lambda _source, _result: None, activity="Estimating")
    return estimate


def _first(error: BaseException) -> BaseException:
    """Unwrap a nursery's exception group, so that callers can catch Ctrl-C or a closed pipe."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
