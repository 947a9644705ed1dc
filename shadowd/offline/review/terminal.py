"""Prints a review in the terminal, with each finding beside its code, and shows its progress."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.text import Text

from shadowd.domain.changes import Sign
from shadowd.domain.text import escaped_line
from shadowd.offline.review import words
from shadowd.offline.review.result import Remark, Review, Status
from shadowd.views.terminal import make_console

_WIDTH = 100
_SIGNS = {Sign.ADDED: "green", Sign.REMOVED: "red", Sign.KEPT: ""}
_STATUSES = {Status.CLEAN: "green", Status.FINDINGS: "yellow", Status.INCOMPLETE: "red"}


def show(review: Review, file: TextIO) -> None:
    console = make_console()
    console.file = file
    for remark in review.findings:
        _show_remark(console, remark)
    for hint in review.hints:
        _print_wrapped(console, words.hint_text(hint), "cyan")
    for warning in review.warnings:
        _print_wrapped(console, f"Warning: {warning}", "yellow")
    for line in words.accounts(review):
        _print_wrapped(console, line, "dim")
    _print_wrapped(console, words.headline(review), f"bold {_STATUSES[review.status]}")
    for gap in review.gaps:
        _print_wrapped(console, words.gap_text(gap), "red", margin="  ")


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


def _show_remark(console: Console, remark: Remark) -> None:
    place = f"{remark.places[0]}  " if remark.places else ""
    name = remark.id or remark.report_id or ""
    _print(console, f"{place}[{remark.shadow.name}]  {name}".rstrip(), "bold")
    _print_wrapped(console, words.title(remark), "bold", margin="  ")
    # Models often start with the location, which the heading has just shown.
    opening = f"{remark.places[0]}: " if remark.places else ""
    _print_wrapped(console, remark.text.removeprefix(opening), "", margin="  ")
    for line in remark.output.splitlines():
        _print(console, f"  | {line}", "dim")
    for at, each in enumerate(remark.places):
        if each.excerpt:
            console.print()
        if at:
            _print(console, f"  {each}", "bold")
        for line, sign, is_quoted in words.code_lines(each):
            style = f"{_SIGNS[sign]} {'bold' if is_quoted else 'dim'}"
            _print(console, f"  {'>' if is_quoted else ' '} {line}", style)
    for quote in remark.quotes:
        _print_wrapped(console, quote, "italic", margin="  | ")
    console.print()


def _print_wrapped(console: Console, text: str, style: str, margin: str = "") -> None:
    """Print text, wrapped only on a terminal, so that lines in a log stay whole for searching."""
    width = min(console.width, _WIDTH) - len(margin)
    for line in text.splitlines():
        rows = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
        for row in rows if console.is_terminal and rows else [line]:
            _print(console, margin + row, style)


def _print(console: Console, line: str, style: str) -> None:
    # A CI runner reads `::name::` at the start of a line, and `##[name]` anywhere, as a command.
    line = escaped_line(line).replace("##[", "## [")
    line = line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line
    console.print(Text(line, style), soft_wrap=True)
