"""Which Shadows a replay runs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.definitions.catalog import Catalog
from shadowd.definitions.gallery import gallery_shadows, load_shadow
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError, Problem
from shadowd.domain.shadow import Shadow

_FALLBACK = (
    "No Shadows are defined, so this uses the gallery's checks. `shadowd init` installs them."
)
_NO_FILES = "Without --cwd no file is looked at, so phantom-file can find nothing."


def choose_shadows(home: Home, cwd: Path | None, references: Sequence[str]) -> Catalog:
    """The named ones, else those that a live session would have, else the gallery's checks."""
    catalog = Library(home).catalog(cwd)
    # The notes are about switching shadowd on, and asking for a replay has just done that.
    problems = [problem for problem in catalog.problems if problem.level is not Level.INFO]
    shadows = catalog.shadows
    if references:
        found = (_find(reference, catalog, home) for reference in references)
        shadows = tuple({shadow.id: replace(shadow, enabled=True) for shadow in found}.values())
    elif not shadows:
        shadows = tuple(shadow for shadow in gallery_shadows() if shadow.check)
        problems.append(Problem(Level.INFO, _FALLBACK))
    if cwd is None and any(s.enabled and s.check == "phantom-file" for s in shadows):
        problems.append(Problem(Level.INFO, _NO_FILES))
    config = replace(catalog.config, enabled=True)
    return replace(catalog, config=config, shadows=shadows, problems=tuple(problems))


def _find(reference: str, catalog: Catalog, home: Home) -> Shadow:
    for shadow in catalog.shadows:
        if shadow.id == reference:
            return shadow
    # Trying the gallery's Shadow in place of the person's broken one would mislead them.
    for problem in catalog.problems:
        if problem.level is Level.ERROR and Path(problem.path or "").stem == reference:
            raise InvalidInputError(str(problem))
    return load_shadow(reference, home)
