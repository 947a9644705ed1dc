"""Splits a failed command's output into failures that can be compared with another run's.

`failures.toml` has the formats of the common tools. Any other output is compared line by line.
"""

import re
import tomllib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache
from pathlib import Path

from shadowd.domain.text import compiled
from shadowd.domain.types import frozen
from shadowd.intake.key_lines import TROUBLE, is_irrelevant, without_escapes

_WIDEST = 1000
_DETAIL_CHARS = 20_000
_PLACE = r"""(?P<path>(?:\b\w:)?[^\s:"'()]++)(?::|", line |\()(?P<line>\d{1,9})\b"""
_END_OF_DETAIL = r"\n(?:={3,} |-{20,}\nRan |Test Suites: |failures:\n|Found \d|✖ \d|FAIL\n)"
# This matches output that differs between two runs of the same failure, such as timings.
_INCIDENTAL = r"""(?x)\d[\d.]{0,20}\ ?(?:[mnµ]?s|sec\w{0,4}|min\w{0,4}|[KMG]i?B)\b | \[\ *\d+%\]
    | \(cached\) | \d{4}[-/]\d\d[-/]\d\d | \d\d?(?::\d\d){1,2}(?:\.\d+)?  # dates and times
    | (?<=\w):\d+ | ^\W*\d+\ ?[:|)] | \bline\ \d+ | \(\d+,\d+\)  # line numbers
    | 0x[0-9a-f]+ | (?:/tmp|/var/folders)/\S* | (?i:seed|pid)\W{0,3}\d+ | [=_-]{3,}"""
_TOTALS = (
    r"(?i)\b\d+ (?:pass|fail|error|problem|warning|test|example|offense|issue|total|file)"
    r"|\b(?:ran|checked|tests run:|failures:|failed:|passed:) +\d"
)
_SUCCESS = r"(?i)\b(?:ok|pass(?:ed)?)\b"


class FailureKind(Enum):
    TEST = auto()
    MESSAGE = auto()
    """What a linter or a compiler says about one place."""
    LINE = auto()
    """One line of an output whose format is unknown."""


@frozen
class CommandFailure:
    kind: FailureKind
    name: str
    identity: str
    """A key that stays the same from run to run. Two messages in one file may have the same key."""
    text: str
    path: str | None = None
    line: int | None = None


def read_failures(output: str, find_file: Callable[[str], str | None]) -> list[CommandFailure]:
    """Splits output into failures. `find_file` maps a printed path to a project file, if any."""
    text = "\n".join(line[:_WIDEST].rstrip() for line in without_escapes(output).split("\n"))
    found = sorted(
        (each for form in _formats() for each in _matches(form, text)), key=lambda each: each[0]
    )
    ends = [start for start, _, _ in found[1:]] + [len(text)]
    failures: dict[tuple[str, str], CommandFailure] = {}
    for (start, groups, detail), end in zip(found, ends, strict=False):
        block = compiled(_END_OF_DETAIL).split(f"{detail}{text[start:end]}"[:_DETAIL_CHARS])[0]
        failure = _failure(groups, block.strip("\n="), find_file)
        # Some tools print a failure twice, as in a summary or for a second build target.
        failures.setdefault((failure.identity, groups.get("line", "")), failure)
    return list(failures.values()) or _by_line(text, find_file)


@cache
def _formats() -> list[dict[str, re.Pattern[str]]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return [
        {role: re.compile(pattern, re.MULTILINE) for role, pattern in form.items()}
        for form in table.values()
    ]


def _matches(
    form: dict[str, re.Pattern[str]], text: str
) -> Iterator[tuple[int, dict[str, str], str]]:
    """Yield each failure's position, its groups, and any detail that is printed apart."""
    if not (matches := list(form["failure"].finditer(text))):
        return
    context = form.get("above") or form.get("below")
    around = list(context.finditer(text)) if context else []
    details = {}
    if "detail" in form:
        parts = form["detail"].split(text)[1:]
        for name, detail in zip(parts[::2], parts[1::2], strict=True):
            details[name] = compiled(_END_OF_DETAIL).split(detail)[0][-_DETAIL_CHARS // 2 :] + "\n"
    for match in matches:
        groups = match.groupdict()
        if context:
            at = bisect_right(around, match.start(), key=re.Match.start) - ("above" in form)
            if not 0 <= at < len(around):
                continue
            groups |= around[at].groupdict()
        heading = groups.get("test", "").split("::", 1)[-1].replace("::", ".")
        given = {name: value for name, value in groups.items() if value}
        yield match.start(), given, details.get(heading, "")


def _failure(
    groups: dict[str, str], text: str, find_file: Callable[[str], str | None]
) -> CommandFailure:
    printed = groups.get("path", "")
    path = find_file(printed) if printed else None
    line = int(groups["line"][:9]) if "line" in groups else None
    name = " ".join((groups.get("test") or groups["message"]).split())
    scope = f"{groups.get('suite', '')} {path or printed}"
    if "message" in groups:
        return CommandFailure(
            FailureKind.MESSAGE, name, f"{scope} {_lasting(name)}", text, path, line
        )
    if line is None:
        places = (place for place in _places(text, find_file) if path in (None, place[0]))
        path, line = next(places, (path, None))
    return CommandFailure(FailureKind.TEST, name, f"{scope} {name}", text, path, line)


def _by_line(text: str, find_file: Callable[[str], str | None]) -> list[CommandFailure]:
    lines = [line for line in text.split("\n") if compiled(r"\w").search(_lasting(line))]
    # Lines with totals or passing tests are left out. They change whenever a test is added or
    # fixed, and would look like new failures.
    unusual = [line for line in lines if not _is_routine(line)] or lines
    return [
        CommandFailure(
            FailureKind.LINE,
            line.strip(),
            _lasting(line),
            line,
            *next(_places(line, find_file), (None, None)),
        )
        for line in unusual
    ]


def _is_routine(line: str) -> bool:
    if compiled(_PLACE).match(line):
        return False
    is_success = is_irrelevant(line) or compiled(_SUCCESS).search(line)
    return bool(
        compiled(_TOTALS).search(line) or (is_success and not compiled(TROUBLE).search(line))
    )


def _places(text: str, find_file: Callable[[str], str | None]) -> Iterator[tuple[str, int]]:
    for place in compiled(rf"""(?<![^\s"'(]){_PLACE}""").finditer(text):
        if path := find_file(place["path"]):
            yield path, int(place["line"])


def _lasting(line: str) -> str:
    return " ".join(compiled(_INCIDENTAL).sub("", line).split())
