"""The ready-made Shadows, and loading or installing one by name."""

import hashlib
import os
from collections.abc import Container, Iterable
from pathlib import Path

from shadowd import gallery
from shadowd.definitions.document import errors
from shadowd.definitions.frontmatter import FrontMatter
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Scope, by_id, resolve
from shadowd.definitions.library import Library
from shadowd.definitions.settings import HOLDOUT_FILE, read_holdout
from shadowd.definitions.source import Folder, Source, read_source, write_source
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject, frozen

STARTER_REVIEW = "change-review"
STARTERS = (
    "false-completion",
    "stuck-loop",
    "test-tampering",
    "secret-leak",
    "lost-work",
    "guard",
    "open-findings",
    STARTER_REVIEW,
)
STARTER_SENDS = (
    f"`{STARTER_REVIEW}` sends its model the diff of the agent's changes, command output, the\n"
    "project's rule files (such as AGENTS.md) and the session since its last review.\n"
    "Credentials are masked, and credential files are left out."
)
_RELEASED_INSTRUCTIONS = ("871f9ce393f0b6a0",)
"""Digests of the starter reviewer's body in earlier releases. A body that matches one is merely out
of date, and was not edited by the person."""


@frozen
class Installed:
    id: str
    path: Path
    is_new: bool


@frozen
class StarterUpdate:
    """What the installed starter reviewer lacks, compared with the gallery's version.

    Fields that the installed file already sets are never changed.
    """

    source: Source
    fields: JsonObject
    body: str
    is_edited: bool
    """Whether the update would replace instructions that the person wrote."""


def gallery_shadows(only: Container[str] | None = None) -> tuple[Shadow, ...]:
    sources = [source for name, source in _entries().items() if only is None or name in only]
    return resolve({Scope.USER: sources}, {}, ()).shadows


def gallery_entry(name: str) -> tuple[JsonObject, str]:
    """Return the fields and the body of a gallery Shadow."""
    front = FrontMatter(_entry(name))
    return front.document.data, front.parts.body


def load_shadow(reference: str | Path, home: Home | None = None) -> Shadow:
    """Load a Shadow from a path or a gallery name. The strings that it must never see are read from
    `holdout-keys.json` in `home`."""
    path, entries = os.path.expanduser(reference), _entries()
    source = entries[path] if path in entries and not os.path.isfile(path) else read_source(path)
    if source is None:
        raise InvalidInputError(
            f"{path} is neither a file nor in the gallery ({', '.join(entries)})"
        )
    holdout, _ = read_holdout(read_source(str(home.config_dir / HOLDOUT_FILE)) if home else None)
    resolved = resolve({Scope.USER: [source]}, {}, holdout)
    if not resolved.shadows:
        raise InvalidInputError("\n".join(map(str, errors(resolved.problems))))
    return resolved.shadows[0]


def install(home: Home, names: Iterable[str]) -> list[Installed]:
    """Copy gallery Shadows into shadowd's home folder, skipping any whose id or file is taken."""
    entries = {name: _entry(name) for name in names}
    library = Library(home)
    library.ensure_config()
    present = by_id(library.home_snapshot().definitions)
    results = []
    for name, entry in entries.items():
        path = (
            Path(present[name][0].source.path)
            if name in present
            else home.config_dir / f"{name}.md"
        )
        is_new = not os.path.lexists(path)
        if is_new:
            write_source(Source(str(path), entry.data))
        results.append(Installed(name, path, is_new))
    return results


def install_starters(home: Home) -> list[str]:
    """Install the starter Shadows if shadowd's home folder has no Shadows, and return their ids."""
    if Library(home).home_snapshot().definitions:
        return []
    return [entry.id for entry in install(home, STARTERS)]


def starter_update(home: Home) -> StarterUpdate | None:
    """Compare the installed starter reviewer with the gallery's version.

    The other starters need no update, since a check's behaviour is not in its file.
    """
    copies = by_id(Library(home).home_snapshot().definitions).get(STARTER_REVIEW, ())
    if len(copies) != 1 or errors(copies[0].problems):
        return None
    front = FrontMatter(copies[0].source)
    fields, body = gallery_entry(STARTER_REVIEW)
    digest = _digest(front.parts.body)
    if digest == _digest(body):
        return None
    lacking = {key: value for key, value in fields.items() if key not in front.document.data}
    return StarterUpdate(copies[0].source, lacking, body, digest not in _RELEASED_INSTRUCTIONS)


def _digest(body: str) -> str:
    return hashlib.sha256(" ".join(body.split()).encode()).hexdigest()[:16]


def _entry(name: str) -> Source:
    entries = _entries()
    if name not in entries:
        raise InvalidInputError(f"the gallery has no {name!r}; it has {', '.join(entries)}")
    return entries[name]


def _entries() -> dict[str, Source]:
    sources = Folder(os.path.dirname(gallery.__file__)).snapshot().definitions
    return {source.name.removesuffix(".md"): source for source in sources}
