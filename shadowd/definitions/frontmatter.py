"""Splits a definition file into its YAML front matter and its body, and parses the YAML."""

import re
import warnings
from itertools import count
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from shadowd.definitions.document import MAX_DEPTH, MAX_FIELD_CHARS, MAX_VALUES, Document, Key
from shadowd.definitions.source import Source, UnreadableError
from shadowd.domain.types import frozen

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"^---[^\S\n]*(?:\n|\Z)", re.MULTILINE)
_LINE_START = re.compile(r"^[ \xa0-]*+(?:\w+:[ \xa0]+)?", re.MULTILINE)
_STRAY_FIELDS = re.compile(r"\w+:(?s:.*)^---[^\S\n]*$", re.MULTILINE)
# The YAML scanner is quadratic in open brackets, and looks ahead before it yields an event.
_MAX_BRACKETS = 300
_TOO_COMPLEX = "the front matter is too large or too deeply nested; move prose into the body"
_STANDARD_TAG = "tag:yaml.org,2002:"


@frozen
class Parts:
    """The pieces of a definition file. Joined in this order, they give the file's text."""

    opening: str
    yaml: str
    closing: str
    body: str


def split(source: Source) -> Parts:
    text = source.text()
    opening = _OPENING.match(text)
    if opening is None:
        message = "no front matter; start the file with a line `---`, the fields, and another `---`"
        raise UnreadableError(source.path, message, 1)
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        message = "the front matter never ends; add a line `---` after the fields"
        raise UnreadableError(source.path, message, opening[0].count("\n"))
    if closing.start() == opening.end() and _STRAY_FIELDS.match(text, closing.end()):
        message = "a second `---` ends the front matter before its fields; remove this line"
        raise UnreadableError(source.path, message, opening[0].count("\n") + 1)
    return Parts(
        opening[0], text[opening.end() : closing.start()], closing[0], text[closing.end() :]
    )


class FrontMatter:
    """Parsed front matter. Top-level scalars stay text, so that `id: 1.10` does not become 1.1."""

    def __init__(self, source: Source) -> None:
        self.parts = split(source)
        self._path = source.path
        self._first_line = self.parts.opening.count("\n") + 1
        self._yaml = YAML(typ="safe", pure=True)
        self._lines: dict[Key, int] = {}
        self._values = count()
        root = self._compose()
        if root is not None and not isinstance(root, MappingNode):
            raise self._error("the front matter must be lines of `field: value`", root.start_mark)
        self.entries: list[tuple[Node, Node]] = root.value if root else []
        data = self._mapping(root, (), 0) if root else {}
        self.document = Document(source.path, data, self._lines)

    def _compose(self) -> Node | None:
        # Text copied from a web page is indented with no-break spaces.
        text = _LINE_START.sub(lambda start: start[0].replace("\xa0", " "), self.parts.yaml)
        if len(text) > MAX_FIELD_CHARS or text.count("[") + text.count("{") > _MAX_BRACKETS:
            raise self._error(_TOO_COMPLEX)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._measure(text)
                root: Node | None = self._yaml.compose(text)
        except MarkedYAMLError as error:
            advice = (
                "indent with spaces, not tabs"
                if "'\\t'" in str(error.problem)
                else "check the indentation and brackets, and put a value in single quotes if it "
                "holds `: ` or starts with a symbol such as `*`"
            )
            # An unclosed bracket or quote is noticed far from where it was opened.
            unclosed = re.search("flow|quoted|simple key", str(error.context))
            mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
            raise self._error(f"not valid YAML ({error.problem}); {advice}", mark) from None
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            line = self._first_line + text.count("\n", 0, getattr(error, "position", 0))
            message = "not valid YAML; remove control characters, directives and unknown escapes"
            raise UnreadableError(self._path, message, line) from None
        return root

    def _measure(self, text: str) -> None:
        """Refuse YAML that is so large or deep that parsing it would block the event loop."""
        depth = 0
        for number, event in enumerate(YAML(typ="safe", pure=True).parse(text)):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if number > MAX_VALUES or depth > MAX_DEPTH:
                raise self._error(_TOO_COMPLEX, event.start_mark)

    def _mapping(self, node: MappingNode, key: Key, depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for name, value in node.value:
            if not isinstance(name, ScalarNode):
                raise self._error("a key must be plain text; quote it", name.start_mark)
            inner = (*key, name.value)
            if name.value in data:
                first = self._lines[inner]
                message = f"{name.value!r} was already given on line {first}; keep one of the two"
                raise self._error(message, name.start_mark)
            self._lines[inner] = self._first_line + name.start_mark.line
            data[name.value] = self._value(value, inner, depth + 1)
        return data

    def _value(self, node: Node, key: Key, depth: int) -> Any:
        # `_measure` counted an alias as one value, but it may expand to millions.
        if next(self._values) > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(_TOO_COMPLEX, node.start_mark)
        kind = str(node.tag).removeprefix(_STANDARD_TAG)
        if isinstance(node, MappingNode) and kind == "map":
            return self._mapping(node, key, depth)
        if isinstance(node, SequenceNode) and kind == "seq":
            return [self._value(item, key, depth + 1) for item in node.value]
        if isinstance(node, ScalarNode):
            if kind == "null":
                return None
            if kind in ("bool", "int", "float") and len(key) > 1:
                try:
                    return self._yaml.constructor.construct_object(node)
                except (ValueError, LookupError):
                    return node.value
            if kind in ("str", "bool", "int", "float", "timestamp", "value", "merge"):
                return node.value
        message = "YAML tags are not supported; put a value that starts with `!` in single quotes"
        raise self._error(message, node.start_mark)

    def _error(self, message: str, mark: Any = None) -> UnreadableError:
        return UnreadableError(self._path, message, self._first_line + (mark.line if mark else 0))
