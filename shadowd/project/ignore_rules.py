"""Applies ignore and attributes files without git. In doubt, a path counts as ignored."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.domain.paths import MAX_WILDCARDS
from shadowd.project.files import read_text
from shadowd.project.git import (
    personal_folder,
)

_EXCLUDES_FILE = re.compile(r'^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"\n]+)', re.I | re.M)
_FILTER_LINE = re.compile(r'^[ \t]*("[^"\n]*"|[^#\s]\S*)[ \t](?:.*[ \t])?filter=', re.M)

_Rule = tuple[Callable[[str], bool], bool]
"""A function that matches paths, and whether a match is ignored (False for a `!` rule)."""


def ignored_by_rules(top: Path, paths: list[Path]) -> set[Path]:
    """The paths that the ignore files match, found without git."""

    @cache
    def rules_within(folder: str) -> list[tuple[int, _Rule]]:
        """The rules that apply in a folder, highest priority first.

        Each comes with the length of its own folder's path, which is cut off before matching.
        """
        shared = () if folder else (_personal_file(), top / ".git/info/exclude")
        lines = "\n".join(map(text_if_any, (*shared, top / f"{folder}.gitignore"))).splitlines()
        own = [(len(folder), rule) for line in reversed(lines) if (rule := _rule(line.rstrip(" ")))]
        return own + rules_within(_parent_folder(folder)) if folder else own

    @cache
    def is_ignored(name: str) -> bool:
        """Takes a path from the top. A folder's path ends with a slash, and the top is ""."""
        if not name or is_ignored(folder := _parent_folder(name)):
            return bool(name)
        rules = rules_within(folder)
        return next((ignores for at, (matches, ignores) in rules if matches(name[at:])), False)

    def name_of(path: Path) -> str:
        if path == top:
            return ""
        return path.relative_to(top).as_posix() + ("/" if os.path.isdir(path) else "")

    return {path for path in paths if is_ignored(name_of(path))}


def filtered_by_rules(top: Path, paths: list[Path]) -> set[Path]:
    """The paths that have a git filter, found without git.

    Any line that gives a file a filter counts, even if a later line removes the filter.
    """

    @cache
    def rules_in(folder: Path) -> list[_Rule]:
        shared = (personal_folder() / "attributes", top / ".git/info/attributes")
        files = (folder / ".gitattributes", *(shared if folder == top else ()))
        patterns = _FILTER_LINE.findall("\n".join(map(text_if_any, files)))
        # A macro that sets a filter could be applied to any file.
        patterns = ["*" if it.startswith("[attr]") else it.strip('"') for it in patterns]
        return [rule for pattern in patterns if (rule := _rule(pattern))]

    def is_filtered(path: Path) -> bool:
        return any(
            matches(path.relative_to(folder).as_posix())
            for folder in path.parents
            if folder.is_relative_to(top)
            for matches, _ in rules_in(folder)
        )

    return set(filter(is_filtered, paths))


def _parent_folder(name: str) -> str:
    return name[: name.rfind("/", 0, -1) + 1]


def text_if_any(file: Path) -> str:
    try:
        return read_text(file).text
    except (OSError, ToolError):
        return ""


@lru_cache(maxsize=4096)
def _rule(line: str) -> _Rule | None:
    """Compiles one line of an ignore file. Returns None for a comment or an unusable line."""
    # This does not use pathspec, whose expressions backtrack for minutes on a rule such as
    # `*a*a*a*a*ab`, and which misreads classes such as `[[:digit:]]`.
    from wcmatch import glob

    ignores, body = not line.startswith("!"), re.sub(r"\*{3,}", "**", line.removeprefix("!"))
    if line.startswith("#") or line.endswith("\\") or not body.strip("/"):
        return None
    wildcards = len(re.findall(r"\*+", body))
    body = body.lstrip("/") if "/" in body.rstrip("/") else f"**/{body}"
    if wildcards > MAX_WILDCARDS:
        if not ignores:
            return None
        # Too many wildcards would be slow, so match everything that has the same ending.
        body = f"**/*{body.rpartition('*')[2]}"
    if body.endswith("/**"):
        body += "/*"
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX | (glob.IGNORECASE if ignores else 0)
    return glob.compile(body, flags=flags).match, ignores


def _personal_file() -> Path:
    git = personal_folder()
    for config in (Path(os.path.expanduser("~/.gitconfig")), git / "config"):
        if found := _EXCLUDES_FILE.search(text_if_any(config)):
            return Path(os.path.expanduser(found[1].strip()))
    return git / "ignore"
