"""Which Shadows review a branch, and by whose config."""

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

# The other built-in checks judge what an agent said and did.
_CHECKS_OF_A_DIFF = ("secret-leak", "test-tampering")


@frozen(kw_only=True)
class Lineup:
    catalog: Catalog
    """With just the Shadows that take part, each set to run on the answer."""
    root: Path
    skipped: dict[str, str]
    gaps: tuple[Gap, ...]
    warnings: tuple[str, ...]


class _WithStarters(Library):
    """So that an empty home reviews too, and a layer's changes to a starter hold there."""

    lent: frozenset[str] = frozenset()
    """The paths of those that the home lacks."""

    def home_snapshot(self) -> FolderContents:
        home = super().home_snapshot()
        present = by_id(home.definitions)
        files = Folder(os.path.dirname(gallery.__file__)).snapshot().files
        lacking = {f"{name}.md": files[f"{name}.md"] for name in STARTERS if name not in present}
        self.lent = frozenset(source.path for source in lacking.values())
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

    # A layer that is not in force is the one thing that a catalog says of the folder itself.
    told = [problem for problem in catalog.problems if problem.level is not Level.INFO]
    gaps = []
    if layer.failure:
        gaps.append(Gap(f"{layer.path}: {layer.failure}"))
    elif not layer.is_empty and any(problem.path == layer.path for problem in told):
        where = os.path.relpath(layer.path, top)
        gaps.append(Gap(f"The Shadows and config in {where} are not trusted as they are. {fix}"))
    told = [problem for problem in told if problem.path != layer.path]
    errors = [p for p in told if p.level is Level.ERROR or str(p) == catalog.models_blocked]
    gaps += (Gap(str(problem)) for problem in errors)
    if catalog.models_blocked and not gaps:
        gaps.append(Gap(catalog.models_blocked))
    if not catalog.models_blocked:
        held_back = catalog.origins.keys() - {shadow.id for shadow in catalog.shadows}
        message = "Its definition has a mistake, which `shadowd validate` shows."
        gaps += (Gap(message, shadow_id) for shadow_id in sorted(held_back))

    shadows, skipped = [], {}
    for shadow in catalog.shadows:
        if _is_spare(shadow, catalog, library.lent):
            continue
        if why := _why_not(shadow):
            skipped[shadow.id] = why
        elif not (shadow.needs_model and catalog.models_blocked):
            shadows.append(_for_review(shadow, model))
    config = replace(
        catalog.config,
        # A request that was cut to fit would pass for a review of all of it.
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
        warnings=tuple(str(problem) for problem in told if problem not in errors),
    )


def _layer_of_base(files: CommitFiles, top: Path, prefix: str) -> tuple[Path, FolderContents]:
    """The nearest one, and its folder. What the work tree has plays no part in finding it."""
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


def _is_spare(shadow: Shadow, catalog: Catalog, lent: Container[str]) -> bool:
    """A starter that nobody defined, and that has no work here or whose work another does."""
    if catalog.origins[shadow.id].path not in lent:
        return False
    others = [other for other in catalog.shadows if other is not shadow]
    if shadow.check:
        return bool(_why_not(shadow)) or any(other.check == shadow.check for other in others)
    return any(other.needs_model and not _why_not(other) for other in others)


def _why_not(shadow: Shadow) -> str | None:
    if not shadow.enabled:
        return "is disabled"
    if not matches_model(shadow, None):
        return "is only for some agents' models"
    if not shadow.part.is_instant:
        return None if Trigger.COMPLETION in shadow.triggers else "does not run on completion"
    if set(shadow.triggers) <= {Trigger.MANUAL}:
        return "runs only on request"
    if shadow.check is None:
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
    # There are no edit calls, so the diff is all that tells of the work.
    sees = tuple(sight for sight in Sight if sight in (*shadow.model_part.sees, Sight.CHANGES))
    return shadow.with_fields(sees=sees, run_with_model=model or shadow.model_part.run_with_model)
