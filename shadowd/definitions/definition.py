"""Reads the fields of one definition file, before it is merged with other files and defaults."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

from shadowd.definitions import dialects
from shadowd.definitions.document import Document, FieldProblem, errors
from shadowd.definitions.frontmatter import FrontMatter, split
from shadowd.definitions.schema import FieldReader, as_list
from shadowd.definitions.source import Source, UnreadableError
from shadowd.domain.codes import Level, Thinking, Trigger
from shadowd.domain.errors import Problem
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject, frozen

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
ID_RULE = "an id is up to 64 letters, digits, `.`, `_` and `-`, and starts with a letter or digit"


@frozen
class Definition:
    id: str
    source: Source
    fields: JsonObject = field(default_factory=dict)
    """The valid fields under shadowd's own names, with `body` if there is one."""
    lines: Mapping[str, int] = field(default_factory=dict)
    is_square: bool = False
    problems: tuple[Problem, ...] = ()

    @property
    def is_valid(self) -> bool:
        return not errors(self.problems)

    def may_define(self, shadow_id: str) -> bool:
        """Whether this file might define that Shadow. A damaged file may hide an `id` field."""
        if self.is_valid or self.id == shadow_id:
            return self.id == shadow_id
        try:
            front = split(self.source).yaml
        except UnreadableError:
            return True
        return bool(re.search(rf"(?i)\bid\W+{re.escape(shadow_id)}(?![\w.-])", front))

    def error(self, name: str, message: str) -> Problem:
        line = self.lines.get(name, 1)
        return FieldProblem(Level.ERROR, f"{name}: {message}", self.source.path, line, name)

    def warning(self, name: str, message: str) -> Problem:
        return replace(self.error(name, message), level=Level.WARNING)


@functools.lru_cache(maxsize=2048)
def read_definition(source: Source) -> Definition:
    """Parse a definition file. Errors are returned in `problems` and never raised."""
    stem = os.path.splitext(source.name)[0]
    try:
        front = FrontMatter(source)
    except UnreadableError as error:
        return Definition(stem, source, problems=(error.problem,))
    document, parts = front.document, front.parts
    reader = FieldReader(document)
    fields = read_fields(document, reader)
    shadow_id = fields.pop("id", stem)
    if not ID.fullmatch(shadow_id):
        fix = "change it" if "id" in document.data else "rename the file, or add an `id` field"
        reader.error(("id",), f"{ID_RULE}; {fix}")
    if parts.body.strip():
        fields["body"] = parts.body.strip()
    lines = {our_field(key[0]): line for key, line in document.lines.items() if len(key) == 1}
    lines["body"] = (parts.opening + parts.yaml).count("\n") + 1
    is_square = dialects.SQUARE_MARKER in document.data
    return Definition(shadow_id, source, fields, lines, is_square, tuple(reader.problems))


def our_field(name: str) -> str:
    return dialects.FIELD_NAMES.get(name, name)


def read_fields(document: Document, reader: FieldReader) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    for written, value in document.data.items():
        name, key = our_field(written), (written,)
        if spelt.setdefault(name, written) != written:
            reader.error(key, f"means the same as `{spelt[name]}`; keep one of the two")
        elif written == dialects.SQUARE_MARKER:
            if str(value) != "1":
                reader.error(key, "only version 1 is known; write 1")
        elif name == "body":
            reader.error(key, "is not a field; write the body below the closing `---`")
        elif name == "pattern" and isinstance(value, str):
            # Spaces at either end of a regular expression are significant, so they are kept.
            fields[name] = value.removesuffix("\n")
        elif name == "trigger_instructions" and isinstance(value, Mapping):
            fields[name] = _instructions(value, written, reader)
        elif written == "reasoning_effort" and value not in (None, *Thinking):
            fields |= _foreign_effort(value, reader)
        elif written not in dialects.IDLE_FIELDS:
            fields |= reader.field(Shadow, name, _normalized(name, value), key)
    return fields


def _normalized(name: str, value: Any) -> Any:
    if name in ("name", "description") and isinstance(value, str):
        return " ".join(value.split()) or None
    items = as_list(value)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return value
    items = [item.strip() for item in items]
    if name == "triggers":
        return [dialects.TRIGGER_NAMES.get(item, item) for item in items if item != Trigger.MANUAL]
    if name in ("tools", "required_tools"):
        return [dialects.TOOL_NAMES.get(item, item) for item in items]
    return value


def _instructions(
    given: JsonObject, written: str, reader: FieldReader
) -> dict[Trigger, str | None]:
    """Read `trigger_instructions`. None removes an instruction set by the file being overridden."""
    instructions: dict[Trigger, str | None] = {}
    for word, text in given.items():
        entry = {dialects.TRIGGER_NAMES.get(word, word): "" if text is None else text}
        checked = reader.field(Shadow, "trigger_instructions", entry, (written, word))
        for trigger, instruction in checked.get("trigger_instructions", {}).items():
            instructions[trigger] = instruction or None
    return instructions


def _foreign_effort(value: Any, reader: FieldReader) -> JsonObject:
    """Read a `reasoning_effort` that is not a known level. The dsh dialect allows any value, so an
    unknown one only gets a warning."""
    if value == "none":
        return {"thinking_level": Thinking.OFF}
    reader.warn(("reasoning_effort",), f"has no effect; write one of {', '.join(Thinking)}")
    return {}
