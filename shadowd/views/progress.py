"""A progress bar on stderr, which is gone when the work is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBar:
    """Counts replayed files and turns. Without a `Progress`, it shows nothing."""

    def __init__(self, progress: "Progress | None") -> None:
        self._progress = progress
        self._turns = 0

    def count_turn(self) -> None:
        self._turns += 1
        if self._progress:
            self._progress.update(self._progress.task_ids[0], turns=self._turns)

    def count_file(self) -> None:
        if self._progress:
            self._progress.advance(self._progress.task_ids[0])

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Hide the bar while something else is printed."""
        if self._progress:
            self._progress.stop()
        yield
        if self._progress:
            self._progress.start()


@contextmanager
def progress_bar(activity: str, files: int, *, shown: bool) -> Iterator[ProgressBar]:
    if not shown:
        yield ProgressBar(None)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    with Progress(
        SpinnerColumn(),
        activity,
        BarColumn(),
        "{task.completed:.0f}/{task.total:.0f} files, {task.fields[turns]:,} turns",
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as progress:
        progress.add_task(activity, total=files, turns=0)
        yield ProgressBar(progress)
