"""Finds the instruction files that a project keeps for coding agents, such as AGENTS.md.

Paths have forward slashes and are relative to the project's root. Everything here blocks.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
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
_LINK_DEPTH = 2

_IN_ANY_FOLDER = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md")
_CLAUDE_SETTINGS = ".claude/settings.json"
_FALLBACK = "CONTEXT.md"
_REVIEW = "REVIEW.md"
_AT_THE_ROOT = (".github/copilot-instructions.md", ".cursorrules")
_RULE_ENDINGS = (".md", ".mdc", ".cursorrules")

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_GLOB = re.compile(r"""(?:\{[^{}\n]*\}|\[[\w!-]+\]|[^\n,"'\[\]])+""")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\\#])+)")
_PLAIN_PATH = re.compile(r"[\w./@+ -]*\w")


@frozen
class _RuleFolder:
    """A folder of rules, each of which may name the files that it is for."""

    path: str
    ending: str
    scope_field: str
    applies_unscoped: bool


_CLAUDE_RULES = _RuleFolder(".claude/rules", ".md", "paths", applies_unscoped=True)
_ROOT_RULE_FOLDERS = (
    _CLAUDE_RULES,
    _RuleFolder(".github/instructions", ".instructions.md", "applyTo", applies_unscoped=True),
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
        """The paths of the files and links at any depth in the folder, in a fixed order."""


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
            names += (name for name in folders if Path(inner, name).is_symlink())
            yield from (posixpath.normpath(f"{folder}/{below}/{name}") for name in sorted(names))

    def _look_up_filters(self, files: list[Path]) -> None:
        """Records which files have a git filter. One call for many files saves git processes."""
        if new := [file for file in files if file not in self._is_filtered]:
            with Ignores(self._root) as ignores:
                filtered = ignores.filtered(new)
            self._is_filtered |= {file: file in filtered for file in new}


def find_rules(
    source: RuleSource, folder: str, changed: Sequence[str], root: str = ""
) -> list[RuleFile]:
    """The rule files that apply in `folder`, followed by those that apply to the changed files.

    `root` is the project's absolute path, which Claude Code's exclusions may name.
    """
    changed = [path for path in changed if _is_inside(path)]
    rules = _Collection(source, root)
    rules.add(_REVIEW, is_general=True, depth=_IMPORT_DEPTH)
    general = _folders_above([posixpath.join(folder if _is_inside(folder) else "", _REVIEW)])
    nested = [each for each in _folders_above(changed)[:_MAX_FOLDERS] if each not in general]
    for each in general:
        rules.add_folder(each, is_general=True)
    for path in _AT_THE_ROOT:
        rules.add(path, is_general=True)
    scoped = [(each, *rule) for each in (*general, *nested) for rule in _scoped(source, each)]
    for owner, path, globs in scoped:
        if not globs and owner in general:
            rules.add(path, is_general=True)
    for each in nested:
        rules.add_folder(each, is_general=False)
    for owner, path, globs in scoped:
        prefix = posixpath.join(owner, "")
        inside = [each.removeprefix(prefix) for each in changed if each.startswith(prefix)]
        if not globs or _matches(globs, inside):
            rules.add(path, is_general=False)
    return rules.files


class _Collection:
    def __init__(self, source: RuleSource, root: str) -> None:
        self.files: list[RuleFile] = []
        self._source = source
        self._root = Path(root).as_posix()
        self._exclusions = _claude_exclusions(source)
        self._has_text: dict[str, bool] = {}

    def add_folder(self, folder: str, *, is_general: bool) -> None:
        def add(name: str) -> bool:
            return self.add(posixpath.join(folder, name), is_general=is_general)

        found = [add("AGENTS.override.md") or add("AGENTS.md"), *map(add, _IN_ANY_FOLDER)]
        if not any(found):
            add(_FALLBACK)

    def add(self, path: str, *, is_general: bool, depth: int = 0) -> bool:
        """Adds a rule file and the files that it imports with `@`. Returns whether it has text."""
        if path in self._has_text:
            return self._has_text[path]
        if len(self.files) >= _MAX_FILES or is_credential(PurePosixPath(path)):
            return False
        raw = None if self._is_excluded(path) else self._source.read(path)
        text, imports = _text_and_imports(masked(_FRONT_MATTER.sub("", raw or "")))
        self._has_text[path] = bool(text)
        if text and all(text != file.text for file in self.files):
            self.files.append(RuleFile(path, text, is_general))
            for name in imports[:_MAX_IMPORTS] if depth < _IMPORT_DEPTH else ():
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                if _is_inside(target):
                    self.add(target, is_general=is_general, depth=depth + 1)
        return bool(text)

    def _is_excluded(self, path: str) -> bool:
        if not self._exclusions or not ("CLAUDE." in path or _CLAUDE_RULES.path in path):
            return False
        return _matches(self._exclusions, [PurePosixPath(self._root, path).as_posix().lstrip("/")])


def _claude_exclusions(source: RuleSource) -> tuple[str, ...]:
    """The globs of the rule files that the project tells Claude Code to leave out."""
    with suppress(ValueError, RecursionError):
        match json.loads(source.read(_CLAUDE_SETTINGS) or "{}"):
            case {"claudeMdExcludes": list(globs)}:
                return tuple(glob for glob in globs if isinstance(glob, str) and "/" in glob)
    return ()


def _text_and_imports(markdown: str) -> tuple[str, list[str]]:
    """The text without its blocks of HTML comment, and the `@` paths outside code and comments."""
    if "@" not in markdown and "<!--" not in markdown:
        return markdown.strip(), []
    from markdown_it import MarkdownIt

    lines = markdown.split("\n")
    names: list[str] = []
    # Go from the end, so that removing lines does not move the blocks that are still to come.
    for block in reversed(MarkdownIt().parse(markdown)):
        prose = [token.content for token in block.children or () if token.type == "text"]
        if block.type == "html_block" and block.map:
            span = slice(*block.map)
            prose = [_COMMENT.sub("", "\n".join(lines[span]))]
            lines[span] = prose
        names[:0] = _IMPORT.findall("\n".join(prose))
    # Punctuation after a path may be part of its name or of the sentence, so both are tried.
    paths = []
    for name in (name.replace("\\ ", " ") for name in names):
        plain = _PLAIN_PATH.match(name)
        paths += [name, plain[0] if plain else name]
    return "\n".join(lines).strip(), list(dict.fromkeys(paths))


def _scoped(source: RuleSource, owner: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields (path, globs) for each rule in a folder's rule folders. No globs means all files."""
    for folder in (_CLAUDE_RULES,) if owner else _ROOT_RULE_FOLDERS:
        listed = _listed(source, posixpath.join(owner, folder.path), folder.ending)
        for path in islice((path for path in listed if path.endswith(folder.ending)), _MAX_LISTED):
            front = _FRONT_MATTER.match(source.read(path) or "")
            fields = front[1] if front else ""
            globs = _values(fields, folder.scope_field)
            if _values(fields, "alwaysApply") == ("true",):
                yield path, ()
            elif globs or folder.applies_unscoped:
                yield path, globs


def _listed(source: RuleSource, folder: str, ending: str) -> Iterator[str]:
    """Lists the paths under a folder. A path without the rule files' ending may be a link to
    another folder, so it is listed in turn."""
    paths = [folder]
    for _ in range(_LINK_DEPTH + 1):
        others = islice((path for path in paths if not path.endswith(ending)), _MAX_FILES)
        paths = [inner for path in others for inner in source.files_under(path)]
        yield from paths


def _values(fields: str, name: str) -> tuple[str, ...]:
    """The values of a front matter field."""
    # This is not parsed as YAML, because Cursor writes `globs: *.ts,*.tsx`, which is invalid YAML.
    found = re.search(rf"^{name}:(.*(?:\n(?:[ \t\]-].*)?)*)", fields, re.MULTILINE)
    listed = re.sub(r"(?<!\S)#.*", "", found[1]) if found else ""
    values = (value.strip().removeprefix("- ").strip() for value in _GLOB.findall(listed))
    return tuple(value for value in values if value not in ("", "-", "null"))


def _matches(globs: tuple[str, ...], paths: Sequence[str]) -> bool:
    try:
        return any(map(path_matcher(globs), paths))
    except InvalidInputError:
        # The globs are too complex to match exactly, so they are widened: braces become `*`, and
        # `*` also matches across folders.
        loose = [re.sub(r"\*\*/|\{.*\}", "*", glob).strip("/") for glob in globs]
        return any(fnmatchcase(f"{path}/", f"{glob}/*") for glob in loose for path in paths)


def _folders_above(paths: Iterable[str]) -> list[str]:
    """All folders that contain the paths, outermost first. The root is the empty string."""
    folders = {parent.parts for path in paths for parent in PurePosixPath(path).parents}
    return ["/".join(parts) for parts in sorted(folders, key=lambda parts: (len(parts), parts))]


def _is_inside(path: str) -> bool:
    return not (os.path.isabs(path) or path.startswith("/") or ".." in path.split("/"))
