"""Reads ignore files where git cannot be asked. In doubt, it leaves a path out."""

import os
import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from shadowd.domain.errors import ToolError
from shadowd.domain.globs import MAX_WILDCARDS
from shadowd.project.files import read_text
from shadowd.project.git import personal_folder

_EXCLUDES_FILE = re.compile(r'^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"\n]+)', re.I | re.M)

_Rule = tuple[Callable[[str], bool], bool]
"""What it matches, and whether that is then ignored."""


def ignored_by_rules(top: Path, paths: list[Path]) -> set[Path]:
    @cache
    def rules_in(folder: Path) -> list[_Rule]:
        shared = (_personal_file(), top / ".git/info/exclude") if folder == top else ()
        lines = "\n".join(map(text_if_any, (*shared, folder / ".gitignore"))).splitlines()
        return [rule for line in reversed(lines) if (rule := _rule(line.rstrip(" ")))]

    @cache
    def is_ignored(path: Path) -> bool:
        if path == top:
            return False
        if is_ignored(path.parent):
            return True
        slash = "/" if os.path.isdir(path) else ""
        for folder in path.parents[: path.parents.index(top) + 1]:
            name = path.relative_to(folder).as_posix() + slash
            for matches, ignores in rules_in(folder):
                if matches(name):
                    return ignores
        return False

    return set(filter(is_ignored, paths))


def text_if_any(file: Path) -> str:
    try:
        return read_text(file).text
    except (OSError, ToolError):
        return ""


@lru_cache(maxsize=4096)
def _rule(line: str) -> _Rule | None:
    from wcmatch import glob

    ignores, body = not line.startswith("!"), re.sub(r"\*{3,}", "**", line.removeprefix("!"))
    if line.startswith("#") or line.endswith("\\") or not body.strip("/"):
        return None
    body = body.lstrip("/") if "/" in body.rstrip("/") else f"**/{body}"
    if len(re.findall(r"\*+", body)) > MAX_WILDCARDS:
        if not ignores:
            return None
        body = f"**/*{body.rpartition('*')[2]}"  # Wider, and quick to match.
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
