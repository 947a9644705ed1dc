"""Building a form from a Shadow or the config, and reading the edit from a submitted form.

Only the fields that the person changed are written. To detect a change, each field carries a digest
of the value that it first showed. The digest also reveals if someone has since changed that value
in the file.
"""

import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass
from enum import Enum, StrEnum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from starlette.datastructures import QueryParams

from shadowd.definitions.schema import field_types, to_json
from shadowd.definitions.settings import GUARDED
from shadowd.domain.codes import Trigger
from shadowd.domain.shadow import Shadow
from shadowd.domain.text import plain
from shadowd.domain.types import frozen

_CHANGED_MEANWHILE = (
    "This was changed in the file after you began. Nothing was saved: copy your version, and "
    "reload the page to see the file's."
)
_MERGED = "trigger_instructions"
"""This field is merged key by key with what the files hold, so only null removes a key."""


class Control(StrEnum):
    SWITCH = auto()
    CHOICE = auto()
    CHOICES = auto()
    NUMBER = auto()
    TEXT = auto()
    PROSE = auto()
    LINES = auto()
    JSON = auto()


@frozen(kw_only=True)
class FormField:
    name: str
    control: Control
    options: Sequence[str]
    values: Sequence[str]
    """The field's current values, in the form in which a browser submits them."""
    label: str
    hint: str

    @property
    def digest(self) -> str:
        return _digest(self.values)


@frozen
class FieldGroup:
    title: str
    fields: Sequence[FormField]


@dataclass(slots=True)
class FormEdit:
    given: dict[str, Any] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The fields that the person has changed."""
        return [*self.given, *self.unset, *self.errors]


def groups(record: object) -> list[FieldGroup]:
    """Build the form's fields. A field that is not in fields.toml goes in the last group."""
    leaves = {name: (kind, value) for name, kind, value in _leaves(record)}
    found = []
    for title, described in _descriptions()[type(record).__name__].items():
        fields = [_field(name, *leaves.pop(name), *texts) for name, texts in described.items()]
        found.append(FieldGroup(title, fields))
    rest = [_field(name, *leaf, name, "") for name, leaf in leaves.items()]
    return [*found[:-1], FieldGroup(found[-1].title, [*found[-1].fields, *rest])]


def read_edit(record: object, form: QueryParams, inherited: object = None) -> FormEdit:
    """Work out what a submitted form changes. `record` holds the files' current values.

    A field that is set back to its value in `inherited` is unset, so that it is inherited again.
    """
    edit, below = FormEdit(), _digests(inherited) if inherited else {}
    for each in (each for group in groups(record) for each in group.fields):
        first = form.get(f"was.{each.name}")
        values = [text for value in form.getlist(each.name) if (text := _shown(value))]
        if first is None or _digest(values) in (first, each.digest):
            continue
        if first != each.digest:
            edit.errors[each.name] = _CHANGED_MEANWHILE
        elif _digest(values) == below.get(each.name) or not (values or _can_be_empty(each)):
            edit.unset.append(each.name)
        else:
            try:
                edit.given[each.name] = _value(each, values)
            except (ValueError, RecursionError) as error:
                edit.errors[each.name] = f"This is not valid JSON: {error}."
    return edit


def same_fields(one: object, other: object) -> set[str]:
    """The names of the fields that a form would show alike for both records."""
    return {name for name, _ in _digests(one).items() & _digests(other).items()}


def _digests(record: object) -> dict[str, str]:
    return {each.name: each.digest for group in groups(record) for each in group.fields}


def _can_be_empty(each: FormField) -> bool:
    """Whether the field can be saved as empty. Emptying any other field restores its default."""
    return each.control in (Control.SWITCH, Control.CHOICES, Control.LINES) or each.name == _MERGED


def _value(each: FormField, values: list[str]) -> Any:
    """Convert a field's text to its value. Numbers stay text, for the definitions' validation."""
    match each.control:
        case Control.SWITCH:
            return bool(values)
        case Control.CHOICES:
            return values
        case Control.LINES:
            return [line.strip() for text in values for line in text.split("\n") if line.strip()]
        case Control.JSON:
            value = json.loads(values[0]) if values else {}
            if each.name == _MERGED and each.values and isinstance(value, dict):
                return dict.fromkeys(json.loads(each.values[0])) | value
            return value
    return values[0]


@cache
def _descriptions() -> dict[str, dict[str, dict[str, list[str]]]]:
    return tomllib.loads(Path(__file__).with_name("fields.toml").read_text("utf-8"))


def _leaves(record: object, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    record_type: type = type(record)
    for name, kind in field_types(record_type).items():
        value = record.as_fields()[name] if isinstance(record, Shadow) else getattr(record, name)
        if name in (*GUARDED, "id"):
            continue
        if is_dataclass(value):
            yield from _leaves(value, f"{name}.")
        else:
            yield prefix + name, kind, to_json(value)


def _field(name: str, kind: Any, value: Any, label: str, hint: str) -> FormField:
    control, options = _control(kind)
    if control is Control.TEXT and (name == "body" or "\n" in (value or "")):
        control = Control.PROSE
    match control:
        case Control.SWITCH:
            values = ["on"] if value else []
        case Control.CHOICES:
            values = [option for option in options if option in value]
            options = [o for o in options if o != Trigger.MANUAL or o in value]
        case Control.LINES:
            values = ["\n".join(value)]
        case Control.JSON:
            values = [json.dumps(value, indent=2, ensure_ascii=False)] if value else []
        case _ if value is None:
            values = []
        case _:
            values = [f"{value:.6g}" if isinstance(value, float) else str(value)]
    shown = [text for each in values if (text := _shown(each))]
    return FormField(
        name=name, control=control, options=options, values=shown, label=label, hint=hint
    )


def _control(kind: Any) -> tuple[Control, list[str]]:
    is_optional = type(None) in get_args(kind)
    if is_optional:
        kind = get_args(kind)[0]
    if get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    if get_origin(kind) is tuple:
        member = get_args(kind)[0]
        return (Control.LINES, []) if member is str else (Control.CHOICES, list(map(str, member)))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return Control.CHOICE, ["", *map(str, kind)] if is_optional else list(map(str, kind))
    simple = {bool: Control.SWITCH, int: Control.NUMBER, float: Control.NUMBER, str: Control.TEXT}
    return simple.get(kind, Control.JSON), []


def _shown(text: str) -> str:
    return plain(text).strip()


def _digest(values: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]
