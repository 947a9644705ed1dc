"""Turns a request to set fields into the new text of a definition file."""

from collections.abc import Sequence
from typing import Any

from shadowd.definitions import dialects
from shadowd.definitions.definition import our_field, read_fields
from shadowd.definitions.document import request_document
from shadowd.definitions.frontmatter import FrontMatter
from shadowd.definitions.schema import FieldReader, field_types, refuse, to_json, unknown
from shadowd.definitions.source import Source
from shadowd.definitions.yaml_edit import edit_definition
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject

_SQUARE_SPELLING = {ours: theirs for theirs, ours in dialects.SQUARE_FIELDS.items()}
_PI_TRIGGERS = {ours: theirs for theirs, ours in dialects.TRIGGER_NAMES.items()}


def updated_definition(
    source: Source, fields: JsonObject, unset: Sequence[str], body: str | None
) -> Source:
    existing = FrontMatter(source).document.data
    checked = _checked(fields)
    removed = [our_field(name) for name in unset]
    for name, ours in zip(unset, removed, strict=True):
        if ours == "id":
            raise InvalidInputError(
                "an id cannot be changed; create a Shadow with the new id", name
            )
        if ours in checked:
            raise InvalidInputError(f"{name} is both set and unset; choose one", name)
        if ours not in field_types(Shadow) and name not in existing:
            raise InvalidInputError(f"{name}: {unknown(name, field_types(Shadow))}", name)

    if dialects.SQUARE_MARKER in fields:
        checked = {dialects.SQUARE_MARKER: 1, **checked}
    is_square = dialects.SQUARE_MARKER in {*existing, *checked}
    spelling = (_SQUARE_SPELLING if is_square else {}) | {our_field(key): key for key in existing}
    written: dict[str, Any] = {}
    for name, value in checked.items():
        key = spelling.get(name, name)
        if key == "trigger":
            value = [_PI_TRIGGERS.get(trigger, trigger) for trigger in value]
        elif name == "trigger_instructions" and isinstance(existing.get(key), dict):
            value = existing[key] | value
        written[key] = value
    dropped = [key for key in existing if our_field(key) in removed]
    return edit_definition(source, written, dropped, "" if "body" in removed else body)


def _checked(fields: JsonObject) -> dict[str, Any]:
    """Stricter than loading: what is merely a warning in a file is a mistake in a request."""
    if "body" in fields:
        raise InvalidInputError("the body is not a field; give it as `body`", "body")
    document = request_document(fields)
    reader = FieldReader(document)
    checked: dict[str, Any] = to_json(read_fields(document, reader))
    refuse(reader.problems)
    return checked
