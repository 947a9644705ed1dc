"""Skills in the folders where agents keep them, for a host that sends no capabilities."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from shadowd.definitions.frontmatter import FrontMatter, split
from shadowd.definitions.repository import is_top
from shadowd.definitions.source import Source, UnreadableError, read_source
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.types import JsonObject
from shadowd.masking.text import mask

_IN_PROJECT = (".agents", ".claude", ".codex", ".pi", ".opencode")
_IN_HOME = (".agents", ".claude", ".codex", ".pi/agent", ".config/opencode")
_MAX_SKILLS = 1000
_PLAIN_FIELD = re.compile(r"""^([\w-]+): +["']?(\w.*?)["']?$""", re.MULTILINE)


def find_skills(cwd: str | None) -> tuple[Capability, ...]:
    """Of two with one name, the nearer to `cwd` wins. It blocks."""
    skills: dict[str, Capability] = {}
    for file in islice(_skill_files(cwd), _MAX_SKILLS):
        try:
            status = file.stat()
        except OSError:
            continue
        if skill := _skill(file, (status.st_mtime_ns, status.st_size)):
            skills.setdefault(skill.id, skill)
    return tuple(skills.values())


def _skill_files(cwd: str | None) -> Iterator[Path]:
    folders = [base / name for base in _project_levels(cwd) for name in _IN_PROJECT]
    folders += [Path(os.path.expanduser("~"), name) for name in _IN_HOME]
    for folder in folders:
        try:
            names = sorted(os.listdir(folder / "skills"))
        except OSError:
            continue
        yield from (folder / "skills" / name / "SKILL.md" for name in names)


def _project_levels(cwd: str | None) -> list[Path]:
    """From `cwd` up to the top of its repository."""
    levels = [Path(cwd), *Path(cwd).parents] if cwd else []
    top = next((at for at, path in enumerate(levels) if is_top(path)), 0)
    return levels[: top + 1]


@lru_cache(maxsize=_MAX_SKILLS)
def _skill(file: Path, _version: tuple[int, int]) -> Capability | None:
    """None for a file that the agent's own host would not offer either."""
    source = read_source(str(file))
    try:
        fields = _fields(source) if source else {}
    except UnreadableError:
        return None
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not isinstance(name, str) or not isinstance(description, str):
        return None
    if str(fields.get("disable-model-invocation")).lower() == "true":
        return None
    return Capability(f"skill:{name}", CapabilityKind.SKILL, mask(description.strip()), str(file))


def _fields(source: Source) -> JsonObject:
    try:
        return FrontMatter(source).document.data
    except UnreadableError:
        # People write `description: Use when: ...`, which is not YAML but leaves no doubt.
        return dict(_PLAIN_FIELD.findall(split(source).yaml))
