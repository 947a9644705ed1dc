"""Replays many transcripts side by side, and hands over their results in the order given."""

import gc
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO, TypeAlias, cast

import trio

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.offline.replay.driver import Replayed, ReplayPlan, replay
from shadowd.offline.replay.inputs import TranscriptFile
from shadowd.protocol.framing import encode
from shadowd.transcripts.transcript import is_live
from shadowd.views.progress import progress_bar

_HELD = 500


class Printer:
    """Unless someone follows the output, it encodes many at a time, which is much faster."""

    def __init__(self, output: IO[str], *, is_followed: bool) -> None:
        self._output = output
        self._most_held = 1 if is_followed else _HELD
        self._held: list[JsonObject] = []
        self._failure: OSError | None = None

    def notify(self, method: str, params: JsonObject) -> None:
        """Never raises: the daemon would drop the rest of its step, and then wait for it."""
        if self._failure:
            return
        self._held.append({"jsonrpc": "2.0", "method": method, "params": params})
        if len(self._held) >= self._most_held:
            try:
                self.flush()
            except OSError as error:
                self._failure = error

    def check(self) -> None:
        """Raises what `notify` met, such as a closed pipe."""
        if self._failure:
            raise self._failure

    def flush(self) -> None:
        self.check()
        held, self._held = self._held, []
        if held:
            self._output.write(b"\n".join(map(encode, held)).decode() + "\n")
            self._output.flush()


Result: TypeAlias = Replayed | InvalidInputError
# Each runs up to `max_parallel_shadows` at once, and providers limit the rate.
_FILES_AT_ONCE = 4
# How far the others may get ahead of a slow file, since each holds a result until its turn.
_FILES_AHEAD = 64
_OBJECTS_PER_COLLECTION = 20_000


def replay_all(
    sources: Sequence[TranscriptFile],
    plan: ReplayPlan,
    on_result: Callable[[TranscriptFile, Result], None],
    *,
    activity: str = "Replaying",
    prints_notifications: bool = False,
) -> None:
    """A file's notifications are printed together, just before its result is handed over."""
    waits = (plan.needs_model or plan.speed is not None) and not plan.in_turn
    ahead = trio.Semaphore(_FILES_AHEAD if waits else 1)
    running = trio.CapacityLimiter(_FILES_AT_ONCE)

    async def play(source: TranscriptFile, previous: trio.Event, done: trio.Event) -> None:
        with ExitStack() as stack:
            held = None
            if prints_notifications and not previous.is_set():
                held = stack.enter_context(TemporaryFile("w+", encoding="ascii"))
            printer = Printer(held or sys.stdout, is_followed=waits or is_live(source.path))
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
                printer.flush()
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
            with _rare_collections():
                trio.run(play_all)
        except BaseExceptionGroup as group:
            raise _first(group) from None


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A stretch of events would outlive several collections, and be walked by each in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _first(error: BaseException) -> BaseException:
    """Nurseries wrap errors, and Ctrl-C or a closed pipe must come out as itself."""
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
