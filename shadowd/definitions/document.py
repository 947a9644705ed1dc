"""Parses JSON files, and keeps the line number of each key for error messages."""

import json
import re
from collections.abc import Mapping
from dataclasses import field
from typing import TypeAlias

from shadowd.definitions.source import Source, UnreadableError
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError, Problem, ProblemCode
from shadowd.domain.types import JsonObject, frozen

Key: TypeAlias = tuple[str, ...]

MAX_DEPTH = 32
MAX_FIELD_CHARS = 64 * 1024
MAX_VALUES = 2000
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[\[\]{}]')


@frozen
class FieldProblem(Problem):
    field: str = ""


@frozen
class Document:
    path: str
    data: JsonObject = field(repr=False)
    lines: Mapping[Key, int] = field(default_factory=dict)

    def problem(
        self, level: Level, key: Key, message: str, code: ProblemCode | None = None
    ) -> FieldProblem:
        places = (self.lines.get(key[:length]) for length in range(len(key), 0, -1))
        name = ".".join(key).encode(errors="replace").decode()[:120]
        return FieldProblem(
            level, f"{name}: {message}", self.path, next(filter(None, places), 1), name, code=code
        )


def parse_json(source: Source) -> Document:
    """Parse a JSON object. Errors never quote the file, because it may hold secrets."""
    text = source.text()
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        advice = (
            "check the quotes and commas (JSON allows no comment, trailing comma or ``` line)"
            if text.strip()
            else "an empty file should hold {}"
        )
        message = f"not valid JSON at column {error.colno} ({error.msg}); {advice}"
        raise UnreadableError(source.path, message, error.lineno) from None
    except (RecursionError, ValueError):
        message = "a value is too deeply nested or too long; simplify it"
        raise UnreadableError(source.path, message, 1) from None
    if not isinstance(data, dict):
        raise UnreadableError(source.path, 'must hold one object: {"key": value}', 1)
    return Document(source.path, data, _key_lines(source.path, text))


def request_document(fields: JsonObject) -> Document:
    """Wrap the fields of a request, after checking them against the size limits for a file."""
    text = json.dumps(fields, ensure_ascii=False)
    if len(text) > MAX_FIELD_CHARS or text.count(",") > MAX_VALUES:
        raise InvalidInputError("the fields are too large; move prose into the body", "fields")
    try:
        _key_lines("", text)
    except UnreadableError as error:
        raise InvalidInputError(error.problem.message, "fields") from None
    return Document("", fields)


def _key_lines(path: str, text: str) -> dict[Key, int]:
    lines: dict[Key, int] = {}
    trail: list[str] = []
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line, position = line + text.count("\n", position, token.start()), token.start()
        if token[0] in "[{":
            # The offset is a placeholder key, so that two objects in one array do not share keys.
            trail.append(str(position))
            if len(trail) > MAX_DEPTH:
                raise UnreadableError(path, "nested too deeply; simplify it", line)
        elif token[0] in "]}":
            trail.pop()
            if trail:
                trail[-1] = str(position)
        elif token[2]:
            trail[-1] = json.loads(token[1])
            if (first := lines.get(tuple(trail))) and trail[-1] != "//":
                message = f"{trail[-1]!r} was already given on line {first}; keep one of the two"
                raise UnreadableError(path, message, line)
            lines[tuple(trail)] = line
    return lines


def errors(problems: tuple[Problem, ...] | list[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.level is Level.ERROR]
