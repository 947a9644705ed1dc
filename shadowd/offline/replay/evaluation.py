"""`shadowd eval`: scores how often Shadows disturb passing sessions and flag failing ones."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from pathlib import Path
from statistics import NormalDist

from rich.console import Console

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.domain.types import JsonObject, frozen
from shadowd.protocol.events import estimate_data, usage_data
from shadowd.store.totals import Totals, by_shadow, together
from shadowd.views import words
from shadowd.views.terminal import new_table, show_failures

_DELIMITERS = ",\t;|"
_PASSED = {"pass": True, "passed": True, "fail": False, "failed": False}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@frozen
class Labelled:
    name: str
    path: Path
    passed: bool


def read_labels(table: Path, folder: Path) -> list[Labelled]:
    """Read the table of passed and failed sessions. A bad row raises `InvalidInputError`."""
    labelled: dict[Path, Labelled] = {}
    for line, name, label in _rows(table):
        place = f"{table}:{line}"
        if label.casefold() not in _PASSED:
            raise InvalidInputError(
                f"{place}: the label of {name!r} is {label!r}; write pass or fail"
            )
        path = folder / name.replace("\\", "/")
        if "\0" in name or not path.is_file():
            raise InvalidInputError(f"{place}: there is no file {name!r} in {folder}")
        row = Labelled(name, path, _PASSED[label.casefold()])
        if labelled.setdefault(path, row).passed != row.passed:
            raise InvalidInputError(f"{place}: {name!r} is labelled both pass and fail; keep one")
    if not labelled:
        raise InvalidInputError(f"{table} labels no file; add a row for each session")
    return sorted(labelled.values(), key=lambda row: row.name)


def _rows(table: Path) -> Iterator[tuple[int, str, str]]:
    text = _text(table)
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        columns: tuple[int, int] | None = None
        for line, cells in rows:
            headings = [cell.casefold() for cell in cells]
            if "file" in headings and "label" in headings:
                columns = headings.index("file"), headings.index("label")
            elif columns and any(cells):
                name, label = (cells[at] if at < len(cells) else "" for at in columns)
                yield line, name, label
        if columns:
            return
    raise InvalidInputError(f"{table} has no header row; start it with the line: file,label")


def _text(table: Path) -> str:
    try:
        data = table.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"{table}: {error.strerror}") from None
    if data.startswith(_WORKBOOKS):
        raise InvalidInputError(f"{table} is a workbook; save it as CSV")
    return data.decode(json.detect_encoding(data), "replace")


_Z = NormalDist().inv_cdf(0.975)


@frozen
class Share:
    files: tuple[str, ...]
    of: int

    @property
    def value(self) -> float | None:
        return len(self.files) / self.of if self.of else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval, which stays accurate for shares near 0 and for few files."""
        if (share := self.value) is None:
            return None
        pull = _Z**2 / self.of
        centre = share + pull / 2
        spread = _Z * sqrt((share * (1 - share) + pull / 4) / self.of)
        return max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull))


@frozen
class Score:
    tally: Totals
    disturbed: Share
    flagged: Share

    @property
    def precision(self) -> Share:
        return Share(self.flagged.files, len(self.flagged.files) + len(self.disturbed.files))


@frozen
class Scores:
    shadows: Mapping[str, Score]
    together: Score
    sessions: int


def score(sessions: Sequence[Labelled], results: Sequence[Mapping[str, Totals]]) -> Scores:
    """Score each Shadow. A session is flagged or disturbed if a report would have been sent.

    A session in which every run failed or was refused was never reviewed, so it is left out.
    """

    def share(shadow_ids: Sequence[str], *, passed: bool) -> Share:
        tallies = [
            (session.name, together(result[id_] for id_ in shadow_ids if id_ in result))
            for session, result in zip(sessions, results, strict=True)
            if session.passed == passed
        ]
        group = [(name, tally) for name, tally in tallies if not tally.missed_all]
        return Share(tuple(name for name, tally in group if tally.sent), len(group))

    def scored(tally: Totals, *shadow_ids: str) -> Score:
        return Score(tally, share(shadow_ids, passed=True), share(shadow_ids, passed=False))

    tallies = by_shadow(results)
    return Scores(
        {shadow_id: scored(tally, shadow_id) for shadow_id, tally in tallies.items()},
        scored(together(tallies.values()), *tallies),
        len(sessions),
    )


def show_scores(console: Console, scores: Scores) -> None:
    headings = ("Passing runs\ndisturbed", "Failing runs\nflagged", "Precision")
    table = new_table("Shadow", *headings, "Tokens\na run", "Cost\na run", figures=5)
    rows = [*scores.shadows.values(), *([scores.together] if len(scores.shadows) != 1 else [])]
    for row in rows:
        table.add_row(
            plain(row.tally.name),
            *map(_cell, (row.disturbed, row.flagged, row.precision)),
            words.tokens(row.tally, per=scores.sessions),
            words.cost(row.tally, per=scores.sessions),
            style="bold" if row is scores.together else None,
        )
    console.print(table)
    console.print("In brackets: the 95% Wilson interval.", style="dim")
    for row in scores.shadows.values():
        for what, share in (("disturbed", row.disturbed), ("flagged", row.flagged)):
            if share.files:
                console.print(plain(f"\n{row.tally.name} {what}:"), style="bold")
                console.print("\n".join(plain(f"  {name}") for name in share.files), soft_wrap=True)
    show_failures(console, {shadow_id: row.tally for shadow_id, row in scores.shadows.items()})


def scores_data(scores: Scores) -> JsonObject:
    return {
        "files": scores.sessions,
        "shadows": {
            shadow_id: _score_data(row, scores.sessions)
            for shadow_id, row in scores.shadows.items()
        },
        "all": _score_data(scores.together, scores.sessions),
    }


def _cell(share: Share) -> str:
    if share.value is None or share.interval is None:
        return "–"
    low, high = share.interval
    return f"{len(share.files)}/{share.of} {share.value:.1%}\n({low * 100:.1f}–{high:.1%})"


def _score_data(row: Score, sessions: int) -> JsonObject:
    tally = row.tally
    shares = {"disturbed": row.disturbed, "flagged": row.flagged, "precision": row.precision}
    return {
        **{name: _share_data(share) for name, share in shares.items()},
        "shadow_runs": tally.runs,
        "failed_shadow_runs": tally.failures.total(),
        "usage": usage_data(tally.usage),
        "estimate": estimate_data(tally.usage),
        "tokens_per_file": tally.usage.tokens / sessions,
        "cost_usd_per_file": None
        if tally.unpriced_runs
        else (tally.usage.cost_usd or 0) / sessions,
    }


def _share_data(share: Share) -> JsonObject:
    return {
        "count": len(share.files),
        "of": share.of,
        "share": share.value,
        "interval": share.interval,
        "files": share.files,
    }
