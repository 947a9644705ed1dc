"""Findings, a timeline's reports and hints, and the totals by Shadow, for a terminal."""

import textwrap
from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shadowd.domain.entries import Entry
from shadowd.domain.text import count, escaped_line, plain
from shadowd.store.totals import Totals, together
from shadowd.views import words
from shadowd.views.findings import Row
from shadowd.views.timeline import RunCard, Timeline, clip

_READABLE_WIDTH = 110
_PROSE_WIDTH = 100


def make_console() -> Console:
    """Make a console that prints text as it is, without interpreting markup or emoji codes."""
    return Console(markup=False, emoji=False, highlight=False)


def new_table(*headings: str, figures: int) -> Table:
    """Make a table in which the `figures` columns after the first are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if 0 < index <= figures else "left")
    return table


def print_rows(console: Console, rows: Iterable[Row]) -> None:
    """Print rows. Prose is wrapped only on a terminal, so that lines in a log stay searchable."""
    for row in rows:
        width = max(min(console.width, _PROSE_WIDTH) - len(row.margin), 1)
        for line in row.text.splitlines() if row.is_prose else [row.text]:
            parts = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
            for part in parts if row.is_prose and console.is_terminal and parts else [line]:
                console.print(Text(_inert(row.margin + part), row.style), soft_wrap=True)


def _inert(line: str) -> str:
    """Break up `::name::` and `##[name]`, which a CI runner would execute as commands."""
    line = escaped_line(line).replace("##[", "## [")
    return line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line


def show_timeline(console: Console, timeline: Timeline, *, replayed: bool) -> None:
    console.print(plain(timeline.title), style="bold", soft_wrap=True)
    console.print(plain(" · ".join(timeline.details)), style="dim", soft_wrap=True)
    cards = timeline.reporting_cards()
    prompt = None
    for card in cards:
        if card.prompt and card.prompt is not prompt:
            prompt = card.prompt
            console.print()
            _print_indented(console, _entry_line(prompt, "cyan"), 2)
        _show_card(console, timeline, card, replayed)
    shortfalls = list(words.shortfalls(timeline.tallies.values()))
    if not cards and not shortfalls:
        console.print("  No reports.")
    for line in shortfalls:
        console.print(plain(f"  {line}"), style="red", soft_wrap=True)
    _show_hints(console, timeline)
    console.print()


def show_totals(console: Console, tallies: Mapping[str, Totals]) -> None:
    total = together(tallies.values())
    headings = (*words.counts(total, total), "Tokens", "Cost")
    table = new_table("Shadow", *headings, figures=len(headings))
    for totals in (*tallies.values(), *([total] if len(tallies) > 1 else [])):
        counts = (f"{number:,}" for number in words.counts(totals, total).values())
        style = "bold" if totals is total else None
        table.add_row(
            plain(totals.name), *counts, words.tokens(totals), words.cost(totals), style=style
        )
    console.print(table)
    for totals in tallies.values():
        if not totals.runs and (cause := words.why_not_run(totals)):
            console.print(plain(f"{totals.name} never ran: {cause}."), style="dim", soft_wrap=True)
    show_failures(console, tallies)


def show_failures(console: Console, tallies: Mapping[str, Totals]) -> None:
    for totals in tallies.values():
        for error, times in totals.failures.most_common(3):
            line = f"{totals.name} failed {count(times, 'time')}: {error}"
            console.print(plain(line), style="red", soft_wrap=True)


def _show_card(console: Console, timeline: Timeline, card: RunCard, replayed: bool) -> None:
    place = _place(timeline, card.run.captured_through_seq)
    for shown in card.reports:
        colour = "yellow" if shown.was_sent else "blue"
        heading = Text.assemble(
            (plain(f"● {card.run.name}"), f"bold {colour}"),
            (f" at {place} · ", "dim"),
            (shown.fate(replayed), colour),
        )
        console.print()
        _print_indented(console, heading, 2)
        finding = shown.report.advice
        lines = [Text(plain(finding.content))]
        lines += [
            _entry_line(timeline.entries[n], "dim") for n in finding.refs if n in timeline.entries
        ]
        for line in lines:
            _print_indented(console, line, 4)


def _show_hints(console: Console, timeline: Timeline) -> None:
    if timeline.hints:
        console.print()
        console.print("  Hints, which never reach the agent:", style="dim")
    for given in timeline.hints:
        line = f"○ {given.name} at {_place(timeline, given.seq)} · {given.hint.text}"
        _print_indented(console, Text(plain(line), "dim"), 2)


def _place(timeline: Timeline, seq: int) -> str:
    turn = timeline.turn_at(seq)
    return f"turn {turn}" if turn else f"#{seq}"


def _print_indented(console: Console, text: Text, indent: int) -> None:
    """Print indented text. Long lines are wrapped in a terminal, and left whole in a pipe."""
    width = min(console.width, _READABLE_WIDTH) - indent
    for line in text.wrap(console, max(width, 1)) if console.is_terminal else text.split():
        line.rstrip()
        console.print(Text(" " * indent) + line, soft_wrap=True)


def _entry_line(entry: Entry, style: str) -> Text:
    if entry.call:
        result = entry.result.summary if entry.result else "no result"
        said = f"{entry.call.name} {words.gist(entry.call, 60)} → {result}"
    else:
        said = f"{words.SPEAKERS[entry.kind]}: {clip(' '.join(entry.text.split()), 140)}"
    return Text(plain(f"#{entry.seq} {said}"), style)
