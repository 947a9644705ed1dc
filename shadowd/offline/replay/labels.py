"""The table that says which sessions passed and which failed, as a spreadsheet saves it."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import frozen

_DELIMITERS = ",\t;|"
_PASSED = {"pass": True, "passed": True, "fail": False, "failed": False}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@frozen
class Labelled:
    name: str
    path: Path
    passed: bool


def read_labels(table: Path, folder: Path) -> list[Labelled]:
    """Raises `InvalidInputError`, naming the line, rather than leave a session out."""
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
