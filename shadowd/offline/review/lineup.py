"""Chooses the Shadows and the config for a review."""

import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shadowd import gallery
from shadowd.checks import Need
from shadowd.checks.spec import BUILT_IN, spec_for
from shadowd.core.triggers import matches_model
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.gallery import STARTERS
from shadowd.definitions.home import Home
from shadowd.definitions.layers import by_id
from shadowd.definitions.library import Library
from shadowd.definitions.repository import LAYER_FOLDERS
from shadowd.definitions.source import Folder, FolderContents, is_layer_file
from shadowd.domain.codes import Level, Trigger
from shadowd.domain.config import Overflow
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.types import frozen
from shadowd.offline.review.result import Gap
from shadowd.project.branch import Branch, CommitFiles

# Only these built-in checks work on a diff alone. The others need an agent's messages and calls.
_CHECKS_OF_A_DIFF = ("secret-leak", "test-tampering")


@frozen(kw_only=True)
class Lineup:
    catalog: Catalog
    """The catalog, reduced to the Shadows that take part in the review."""
    root: Path
    skipped: dict[str, str]
    gaps: tuple[Gap, ...]
    warnings: tuple[str, ...]


class _WithStarters(Library):
    """A library that adds any starter Shadows that shadowd's home folder lacks.

    This lets `shadowd review` work before anything has been set up.
    """

    added: frozenset[str] = frozenset()
    """The paths of the starters that were added."""

    def home_snapshot(self) -> FolderContents:
        home = super().home_snapshot()
        present = by_id(home.definitions)
        files = Folder(os.path.dirname(gallery.__file__)).snapshot().files
        lacking = {f"{name}.md": files[f"{name}.md"] for name in STARTERS if name not in present}
        self.added = frozenset(source.path for source in lacking.values())
        return replace(home, files={**lacking, **home.files})


def choose(home: Home, branch: Branch, *, trust_base: bool, model: str | None) -> Lineup:
    library, top = _WithStarters(home), branch.repository.top
    if branch.base_files:
        root, layer = _layer_of_base(branch.base_files, top, branch.repository.prefix)
        catalog = library.catalog_with(layer, trust=trust_base)
        fix = "Read them in the base, and add --trust-base."
    else:
        folder = top / branch.repository.prefix
        catalog, path = library.catalog(folder), library.project(folder).layer
        root, fix = catalog.project_root or top, "Review them with `shadowd trust`."
        layer = library.layer_snapshot(path) if path else FolderContents("")

    # A problem about the project's `.shadowd/` folder itself always means that it is not trusted.
    problems = [problem for problem in catalog.problems if problem.level is not Level.INFO]
    gaps = []
    if layer.failure:
        gaps.append(Gap(f"{layer.path}: {layer.failure}"))
    elif not layer.is_empty and any(problem.path == layer.path for problem in problems):
        where = os.path.relpath(layer.path, top)
        gaps.append(Gap(f"The Shadows and config in {where} are not trusted as they are. {fix}"))
    problems = [problem for problem in problems if problem.path != layer.path]
    errors = [p for p in problems if p.level is Level.ERROR or str(p) == catalog.models_blocked]
    gaps += (Gap(str(problem)) for problem in errors)
    if catalog.models_blocked and not gaps:
        gaps.append(Gap(catalog.models_blocked))
    if not catalog.models_blocked:
        held_back = catalog.origins.keys() - {shadow.id for shadow in catalog.shadows}
        message = "Its definition has a mistake, which `shadowd validate` shows."
        gaps += (Gap(message, shadow_id) for shadow_id in sorted(held_back))

    shadows, skipped = [], {}
    for shadow in catalog.shadows:
        if _is_unneeded_starter(shadow, catalog, library.added):
            continue
        if why := _why_skipped(shadow):
            skipped[shadow.id] = why
        elif not (shadow.needs_model and catalog.models_blocked):
            shadows.append(_for_review(shadow, model))
    config = replace(
        catalog.config,
        # A request must not be trimmed to fit, or unread code would be counted as reviewed.
        on_overflow=Overflow.FAIL,
        frugal_model=None if model else catalog.config.frugal_model,
    )
    return Lineup(
        catalog=replace(
            catalog, config=config, shadows=tuple(shadows), problems=(), project_root=root
        ),
        root=root,
        skipped=skipped,
        gaps=tuple(gaps),
        warnings=tuple(str(problem) for problem in problems if problem not in errors),
    )


def _layer_of_base(files: CommitFiles, top: Path, prefix: str) -> tuple[Path, FolderContents]:
    """Find the nearest `.shadowd/` in the base commit. Return its parent folder and its files."""
    here = PurePosixPath(prefix)
    for folder in (here, *here.parents):
        for name in LAYER_FOLDERS:
            if files.has(path := (folder / Path(name).as_posix()).as_posix()):
                return top / folder, _read_layer(files, path, str(top / path))
    return top, FolderContents(str(top / LAYER_FOLDERS[0]))


def _read_layer(files: CommitFiles, folder: str, path: str) -> FolderContents:
    if not files.is_folder(folder):
        return FolderContents(
            path, failure="this is no folder in the base; commit the Shadows there"
        )
    contents = {}
    for name in filter(is_layer_file, files.under(folder)):
        if (content := files.content(f"{folder}/{name}")) is None:
            fix = "mend its link, or clone without --filter"
            return FolderContents(path, failure=f"{name} cannot be read from the base; {fix}")
        contents[name] = content
    return FolderContents.of(path, contents)


def _is_unneeded_starter(shadow: Shadow, catalog: Catalog, added: Container[str]) -> bool:
    """Whether an added starter Shadow cannot review a diff, or another Shadow does its job."""
    if catalog.origins[shadow.id].path not in added:
        return False
    others = [other for other in catalog.shadows if other is not shadow]
    if shadow.check:
        return bool(_why_skipped(shadow)) or any(other.check == shadow.check for other in others)
    return any(other.needs_model and not _why_skipped(other) for other in others)


def _why_skipped(shadow: Shadow) -> str | None:
    if not shadow.enabled:
        return "is disabled"
    if not matches_model(shadow, None):
        return "is only for some agents' models"
    if not shadow.part.is_instant:
        return None if Trigger.COMPLETION in shadow.triggers else "does not run on completion"
    if set(shadow.triggers) <= {Trigger.MANUAL}:
        return "runs only on request"
    if set(shadow.triggers) <= {Trigger.MANUAL, Trigger.BEFORE_TOOL}:
        reads_diff = False
    elif shadow.check is None:
        reads_diff = shadow.part.reads_changes
    elif shadow.check in BUILT_IN:
        reads_diff = shadow.check in _CHECKS_OF_A_DIFF
    else:
        reads_diff = Need.CHANGES in spec_for(shadow.check).needs
    return None if reads_diff else "needs an agent's session"


def _for_review(shadow: Shadow, model: str | None) -> Shadow:
    # `activation_tools` would limit a pattern to the calls of some tools, and there are no calls.
    shadow = replace(shadow, activation_tools=())
    if not shadow.needs_model:
        return shadow
    # A review has no edit calls to show, so every model must be shown the diff.
    sees = tuple(sight for sight in Sight if sight in (*shadow.model_part.sees, Sight.CHANGES))
    return shadow.with_fields(sees=sees, run_with_model=model or shadow.model_part.run_with_model)
