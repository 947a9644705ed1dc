"""Finds the instruction files that a project keeps for coding agents, such as AGENTS.md.

Paths have forward slashes and are relative to the project's root. Everything here blocks.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Protocol

from shadowd.domain.errors import InvalidInputError, ToolError
from shadowd.domain.paths import path_matcher
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.masking.text import masked
from shadowd.project.access import Project
from shadowd.project.files import read_text
from shadowd.project.ignores import Ignores

MAX_FILE_BYTES = 100_000
_MAX_FILES = 40
_MAX_FOLDERS = 200
_MAX_LISTED = 200
_MAX_IMPORTS = 50
_IMPORT_DEPTH = 4

_IN_ANY_FOLDER = (
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
)
_FALLBACK = "CONTEXT.md"
_REVIEW = "REVIEW.md"
_AT_THE_ROOT = (".github/copilot-instructions.md", ".cursorrules")
_RULE_ENDINGS = (".md", ".mdc", ".cursorrules")

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_GLOB = re.compile(r"""(?:\{[^{}\n]*\}|\[[\w!-]+\]|[^\s,"'\[\]])+""")
_CODE = re.compile(r"^ *```.*?^ *```|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(])@([\w./-]*\w)")


@frozen
class _RuleFolder:
    """A folder of rules, each of which may name the files that it is for."""

    path: str
    ending: str
    scope_field: str
    applies_unscoped: bool


_RULE_FOLDERS = (
    _RuleFolder(".claude/rules", ".md", "paths", applies_unscoped=True),
    _RuleFolder(".github/instructions", ".instructions.md", "applyTo", applies_unscoped=False),
    _RuleFolder(".cursor/rules", ".mdc", "globs", applies_unscoped=False),
)


@frozen
class RuleFile:
    path: str
    text: str
    """The file's text, with credentials masked."""
    is_general: bool = True
    """False if the rule was included only because it applies to a changed file."""


class RuleSource(Protocol):
    """Where the files are read from: the disk, or a commit."""

    def read(self, path: str) -> str | None:
        """Reads up to `MAX_FILE_BYTES` of text without a BOM or CRLF. None if it is unavailable."""

    def files_under(self, folder: str) -> Iterable[str]:
        """The paths of the files at any depth in the folder, always in the same order."""


class DiskSource:
    """A `RuleSource` for the files on disk."""

    def __init__(self, root: str, shadow_folders: tuple[Path, ...] = ()) -> None:
        self._root = Path(os.path.realpath(root))
        self._project = Project(root, shadow_folders)
        self._is_filtered: dict[Path, bool] = {}

    def read(self, path: str) -> str | None:
        if not os.path.isfile(self._root / path):
            return None
        try:
            target = self._project.resolve(path)
            # A rule file is read even if git ignores it, as personal ones often are. Any other file
            # that a rule imports must pass the same checks as for a tool.
            if not target.name.endswith(_RULE_ENDINGS) or self._project.is_secret(target):
                target = self._project.readable(path)
            self._look_up_filters([target])
            return None if self._is_filtered[target] else read_text(target, MAX_FILE_BYTES).text
        except (OSError, ToolError):
            return None

    def files_under(self, folder: str) -> Iterator[str]:
        try:
            top = self._project.resolve(folder)
        except (OSError, ToolError):
            return
        for inner, folders, names in islice(os.walk(top), _MAX_FOLDERS):
            folders.sort()
            with suppress(OSError, ToolError):
                self._look_up_filters([Path(inner, name) for name in names])
            below = Path(inner).relative_to(top).as_posix()
            yield from (posixpath.normpath(f"{folder}/{below}/{name}") for name in sorted(names))

    def _look_up_filters(self, files: list[Path]) -> None:
        """Records which files have a git filter. One call for many files saves git processes."""
        if new := [file for file in files if file not in self._is_filtered]:
            with Ignores(self._root) as ignores:
                filtered = ignores.filtered(new)
            self._is_filtered |= {file: file in filtered for file in new}


def find_rules(source: RuleSource, folder: str, changed: Sequence[str]) -> list[RuleFile]:
    """The rule files that apply in `folder`, followed by those that apply to the changed files."""
    changed = [path for path in changed if _is_inside(path)]
    rules = _Collection(source)
    rules.add(_REVIEW, is_general=True, depth=_IMPORT_DEPTH)
    general = _folders_above([posixpath.join(folder if _is_inside(folder) else "", _REVIEW)])
    for each in general:
        rules.add_folder(each, is_general=True)
    for path in _AT_THE_ROOT:
        rules.add(path, is_general=True)
    scoped = list(_scoped(source))
    for path, globs in scoped:
        if not globs:
            rules.add(path, is_general=True)
    for each in _folders_above(changed)[:_MAX_FOLDERS]:
        if each not in general:
            rules.add_folder(each, is_general=False)
    for path, globs in scoped:
        if globs and _matches(globs, changed):
            rules.add(path, is_general=False)
    return rules.files


class _Collection:
    def __init__(self, source: RuleSource) -> None:
        self.files: list[RuleFile] = []
        self._source = source
        self._exists: dict[str, bool] = {}

    def add_folder(self, folder: str, *, is_general: bool) -> None:
        paths = (posixpath.join(folder, name) for name in _IN_ANY_FOLDER)
        found = [self.add(path, is_general=is_general) for path in paths]
        if not any(found):
            self.add(posixpath.join(folder, _FALLBACK), is_general=is_general)

    def add(self, path: str, *, is_general: bool, depth: int = 0) -> bool:
        """Adds a rule file and the files that it imports with `@`. Returns whether it exists."""
        if path in self._exists:
            return self._exists[path]
        if len(self.files) >= _MAX_FILES or is_credential(PurePosixPath(path)):
            return False
        raw = self._source.read(path)
        self._exists[path] = raw is not None
        text = masked(_FRONT_MATTER.sub("", raw or "")).strip()
        if text and all(text != file.text for file in self.files):
            self.files.append(RuleFile(path, text, is_general))
            for imported in _imports(path, text) if depth < _IMPORT_DEPTH else ():
                self.add(imported, is_general=is_general, depth=depth + 1)
        return raw is not None


def _imports(path: str, text: str) -> Iterator[str]:
    for name in _IMPORT.findall(_CODE.sub("", text))[:_MAX_IMPORTS]:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if _is_inside(target):
            yield target


def _scoped(source: RuleSource) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields (path, globs) for each rule in the rule folders. No globs means it always applies."""
    for folder in _RULE_FOLDERS:
        paths = (path for path in source.files_under(folder.path) if path.endswith(folder.ending))
        for path in islice(paths, _MAX_LISTED):
            front = _FRONT_MATTER.match(source.read(path) or "")
            fields = front[1] if front else ""
            globs = _values(fields, folder.scope_field)
            if _values(fields, "alwaysApply") == ("true",):
                yield path, ()
            elif globs or folder.applies_unscoped:
                yield path, globs


def _values(fields: str, name: str) -> tuple[str, ...]:
    """The values of a front matter field."""
    # This is not parsed as YAML, because Cursor writes `globs: *.ts,*.tsx`, which is invalid YAML.
    found = re.search(rf"^{name}:(.*(?:\n(?:[ \t\]-].*)?)*)", fields, re.MULTILINE)
    listed = re.sub(r"(?<!\S)#.*", "", found[1]) if found else ""
    return tuple(value for value in _GLOB.findall(listed) if value not in ("-", "null"))


def _matches(globs: tuple[str, ...], paths: Sequence[str]) -> bool:
    try:
        return any(map(path_matcher(globs), paths))
    except InvalidInputError:
        return False


def _folders_above(paths: Iterable[str]) -> list[str]:
    """All folders that contain the paths, outermost first. The root is the empty string."""
    folders = {parent.parts for path in paths for parent in PurePosixPath(path).parents}
    return ["/".join(parts) for parts in sorted(folders, key=lambda parts: (len(parts), parts))]


def _is_inside(path: str) -> bool:
    return not (os.path.isabs(path) or path.startswith("/") or ".." in path.split("/"))
