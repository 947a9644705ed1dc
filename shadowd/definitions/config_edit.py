"""Turns a request to set keys into the new text of a `config.json`."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shadowd.definitions import dialects
from shadowd.definitions.document import Document, Key, errors, parse_json, request_document
from shadowd.definitions.schema import refuse, to_json, unknown
from shadowd.definitions.settings import (
    GUARDED,
    check_settings,
    leaves,
    our_key,
    read_settings,
    without_secrets,
)
from shadowd.definitions.source import Source
from shadowd.domain.config import Config
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject

BLANK = b"{}\n"


def updated_config(
    source: Source, fields: JsonObject, unset: Sequence[str], *, project: bool
) -> Source:
    """Return the edited config. A key in a section may be nested or dotted: `discovery.model`."""
    for name in (*fields, *unset):
        if name.split(".")[0] in GUARDED:
            raise InvalidInputError(
                f"{name} decides where keys and code are sent, so no request can change it; "
                "edit the home's config.json yourself",
                name,
            )
    before = parse_json(source).data
    data = copy.deepcopy(dict(before))
    requested: dict[str, Any] = {}
    for name, value in request_document(fields).data.items():
        for key, leaf in leaves(_nest(name.split("."), value)):
            if leaf is not None:
                _put(requested, key, leaf)
    checked = check_settings(Document("", requested), project=project)
    refuse(checked.problems)

    for name in unset:
        _unset(data, name, checked.values)
    for ours, value in checked.values.items():
        spelt = next((key for key, _ in leaves(data) if our_key(key) == ours), ours)
        if not _can_hold(spelt, data):
            _remove(data, spelt)
            spelt = ours
        _put(data, spelt, to_json(value))
    if json.dumps(data) == json.dumps(before):
        return source
    edited = source.rewritten(_dump(data, source))
    refuse(errors(read_settings(edited, project=project).problems))
    return edited


def shown_text(source: Source) -> str:
    """Return the file's text with secrets hidden, for use in a diff."""
    return _dump(without_secrets(parse_json(source).data), source)


def _unset(data: dict[str, Any], name: str, being_set: Mapping[Key, Any]) -> None:
    target = our_key(tuple(name.split(".")))

    def is_covered(key: Key) -> bool:
        return target in (key[: len(target)], our_key(key)[: len(target)])

    if any(map(is_covered, being_set)):
        raise InvalidInputError(f"{name} is both set and unset; choose one", name)
    known = [key for key, _ in leaves(to_json(Config()))]
    written = [key for key, _ in leaves(data) if is_covered(key)]
    if not written and not any(map(is_covered, known)):
        raise InvalidInputError(f"{name}: {unknown(name, map('.'.join, known))}", name)
    for key in written:
        _remove(data, key)


def _can_hold(key: Key, data: JsonObject) -> bool:
    """Whether a value can be stored under another tool's name for a key and read back unchanged."""
    section, provider = dialects.DISCOVERY_PROVIDER
    if key == (section, "model"):
        return provider not in data[section]
    return key[-1] not in dialects.DIVISORS


def _nest(key: Sequence[str], value: Any) -> Any:
    for name in reversed(key):
        value = {name: value}
    return value


def _put(data: dict[str, Any], key: Key, value: Any) -> None:
    for name in key[:-1]:
        if not isinstance(data.get(name), dict):
            data[name] = {}
        data = data[name]
    data[key[-1]] = value


def _remove(data: dict[str, Any], key: Key) -> None:
    if len(key) > 1:
        _remove(data[key[0]], key[1:])
    if len(key) == 1 or not data[key[0]]:
        del data[key[0]]


def _dump(data: JsonObject, like: Source) -> str:
    indent = re.search(r'^[ \t]+(?=")', like.text(), re.MULTILINE)
    return json.dumps(data, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
