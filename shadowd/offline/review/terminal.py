"""Prints a review in the terminal, with each finding beside its code, and shows its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console

from shadowd.domain.findings import Evidence, Finding
from shadowd.domain.text import escaped_line
from shadowd.offline.review import words
from shadowd.offline.review.result import Remark, Review, Status
from shadowd.views.findings import Row, rows
from shadowd.views.terminal import make_console, print_rows

_STATUSES = {Status.CLEAN: "green", Status.FINDINGS: "yellow", Status.INCOMPLETE: "red"}


def show(review: Review, file: TextIO) -> None:
    console = make_console()
    console.file = file
    for remark in review.findings:
        print_rows(console, rows(_as_finding(remark)))
        console.print()
    print_rows(console, _summary(review))


def _summary(review: Review) -> Iterator[Row]:
    for hint in review.hints:
        yield Row(words.hint_text(hint), "cyan", margin="")
    for warning in review.warnings:
        yield Row(f"Warning: {warning}", "yellow", margin="")
    for line in words.accounts(review):
        yield Row(line, "dim", margin="")
    yield Row(words.headline(review), f"bold {_STATUSES[review.status]}", margin="")
    for gap in review.gaps:
        yield Row(words.gap_text(gap, review), "red")


@contextmanager
def progress() -> Iterator[Callable[[int, int, list[str]], None]]:
    """Show a spinner on stderr, if it is a terminal. Yield the function that updates it."""
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    with Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.file.isatty(),
    ) as bar:
        task = bar.add_task("Reviewing")

        def update(done: int, total: int, running: list[str]) -> None:
            names = escaped_line(", ".join(running))
            bar.update(task, description=f"Reviewing, {done} of {total} runs done: {names}")

        yield update


def _as_finding(remark: Remark) -> Finding:
    return Finding(
        remark.text,
        title=words.title(remark),
        output=remark.output,
        locations=remark.places,
        evidence=tuple(map(Evidence, remark.quotes)),
        id=remark.id or remark.report_id or "",
        name=remark.shadow.name,
    )
