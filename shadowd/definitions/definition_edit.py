"""Edits the fields of a definition file, and leaves every other line as it was.

The new values are spliced into the text. A round trip through ruamel.yaml would reformat untouched
lines, and drop the comments that follow a replaced list or a removed field.
"""

import io
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from itertools import pairwise
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.nodes import Node, ScalarNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from shadowd.definitions import dialects
from shadowd.definitions.definition import our_field, read_fields
from shadowd.definitions.document import request_document
from shadowd.definitions.frontmatter import FrontMatter
from shadowd.definitions.schema import FieldReader, field_types, refuse, to_json, unknown
from shadowd.definitions.source import Source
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
    """Validate the fields of a request. What would be a warning in a file is refused here."""
    if "body" in fields:
        raise InvalidInputError("the body is not a field; give it as `body`", "body")
    document = request_document(fields)
    reader = FieldReader(document)
    checked: dict[str, Any] = to_json(read_fields(document, reader))
    refuse(reader.problems)
    return checked


BLANK = b"---\n---\n"
_COMMENT = re.compile(r"#.*")


def edit_definition(
    source: Source, fields: JsonObject, unset: Collection[str], body: str | None
) -> Source:
    """Return the edited file. `fields` and `unset` use the field names of the file's dialect."""
    front = FrontMatter(source)
    parts, text = front.parts, front.parts.yaml
    indent = " " * (front.entries[0][0].start_mark.column if front.entries else 0)
    for key, value in reversed(front.entries):
        if key.value in fields or key.value in unset:
            text = _splice(text, key, value, fields, indent)
    for name, value in fields.items():
        if name not in front.document.data:
            text += textwrap.indent(_dump(name, value), indent) + "\n"
    parts = replace(parts, yaml=text)
    if body is not None and body.strip() != parts.body.strip():
        parts = replace(parts, closing="---\n", body=f"\n{body.strip()}\n" if body.strip() else "")
    edited = source.rewritten("".join(astuple(parts)))
    _verify(front, edited, {*fields, *unset})
    return edited


def _splice(text: str, key: Node, value: Node, fields: JsonObject, indent: str) -> str:
    start = key.start_mark.index
    spans = [*_spans(key), *_spans(value)]
    last = max([text.find(":", key.end_mark.index) + 1, *(end for _, end in spans)])
    if not isinstance(value, ScalarNode):
        last = max(last, _end(value))
    end = len(text[:last].rstrip())
    # Comments inside the old value move to the lines above the new one.
    gaps = [(left, right) for (_, left), (right, _) in pairwise([*spans, (end, end)])]
    comments = [found for left, right in gaps for found in _COMMENT.findall(text[left:right])]
    before = text[:start] + "".join(f"{comment}\n{indent}" for comment in comments)
    if key.value in fields:
        entry = textwrap.indent(_dump(key.value, fields[key.value]), indent).lstrip()
        return before + entry + text[end:]
    rest = text[end:].lstrip(" \t")
    return before.removesuffix(indent) + rest[1:] if rest.startswith("\n") else before + rest


def _children(node: Node) -> list[Node]:
    return [child for item in node.value for child in (item if isinstance(item, tuple) else [item])]


def _spans(node: Node) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each scalar in a node, skipping values that were left empty."""
    if not isinstance(node, ScalarNode):
        for child in _children(node):
            yield from _spans(child)
    elif node.value or node.style:
        yield node.start_mark.index, node.end_mark.index


def _end(node: Node) -> int:
    """Return where a node's text ends. A block's own end mark would include trailing comments."""
    if isinstance(node, ScalarNode):
        return max((end for _, end in _spans(node)), default=0)
    if getattr(node, "flow_style", False):
        return int(node.end_mark.index)
    return max(map(_end, _children(node)))


def _dump(name: str, value: Any) -> str:
    yaml, out = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump({name: _styled(value)}, out)
    return out.getvalue().rstrip("\n")


def _styled(value: Any) -> Any:
    if isinstance(value, Mapping):
        return CommentedMap({_styled(name): _styled(item) for name, item in value.items()})
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        items.fa.set_flow_style()
        return items
    # Double quotes keep the text on one line, so it cannot be mistaken for the closing `---`.
    if isinstance(value, str) and not value.isprintable():
        return DoubleQuotedScalarString(value)
    return value


def _verify(before: FrontMatter, edited: Source, touched: Collection[str]) -> None:
    def untouched(front: FrontMatter) -> JsonObject:
        return {name: value for name, value in front.document.data.items() if name not in touched}

    if untouched(FrontMatter(edited)) != untouched(before):
        raise InvalidInputError(
            f"{edited.path} uses anchors or braces, which cannot be changed safely; edit it by hand"
        )
