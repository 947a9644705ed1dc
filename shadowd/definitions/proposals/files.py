"""Reads a project's manifests. One that cannot be read counts as empty, and the person is told."""

import configparser
import os
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from shadowd.definitions.document import parse_json
from shadowd.definitions.source import Source, UnreadableError, read_source
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem
from shadowd.domain.types import JsonObject


class ProjectFiles:
    def __init__(self, root: str) -> None:
        self.root = root
        self.problems: dict[str, Problem] = {}

    def first(self, *names: str) -> str | None:
        return next((name for name in names if os.path.exists(self.path(name))), None)

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def text(self, name: str | None) -> str:
        return self._read(name, Source.text) or ""

    def data(self, name: str | None) -> JsonObject:
        """JSON, TOML, YAML or INI, by the name's ending."""
        return table(self._read(name, _parse))

    def _read(self, name: str | None, parse: Callable[[Source], Any]) -> Any:
        source = read_source(self.path(name)) if name else None
        if source is None:
            return None
        try:
            return parse(source)
        except UnreadableError as error:
            cause, line = error.problem.message, error.problem.line
        except (ValueError, YAMLError, configparser.Error, RecursionError) as error:
            cause, line = " ".join(str(error).split())[:200], None
        message = f"nothing is proposed from this file: {cause}"
        self.problems[source.path] = Problem(Level.WARNING, message, source.path, line)
        return None


def table(value: Any, *keys: str) -> JsonObject:
    """The mapping under these keys, or an empty one."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, Mapping) else {}


def _parse(source: Source) -> Any:
    match os.path.splitext(source.name)[1]:
        case ".json":
            return parse_json(source).data
        case ".toml":
            return tomllib.loads(source.text())
        case ".yml" | ".yaml":
            return YAML(typ="safe", pure=True).load(source.text())
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    parser.read_string(source.text(), source.name)
    return {name: dict(section) for name, section in parser.items()}
