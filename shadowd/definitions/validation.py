"""Finds the problems in definition and config files, including files that are not in force."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from shadowd.definitions.assembly import CatalogBuilder
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.consent import Consent
from shadowd.definitions.home import Home
from shadowd.definitions.layers import Resolved, Scope, resolve
from shadowd.definitions.library import Library
from shadowd.definitions.settings import HOLDOUT_FILE, read_holdout, read_settings
from shadowd.definitions.source import (
    CONFIG_FILE,
    FolderContents,
    Source,
    read_source,
)
from shadowd.domain.errors import InvalidInputError, Problem
from shadowd.domain.shadow import Shadow


def problems_here(library: Library, cwd: Path) -> list[Problem]:
    """Return the problems in shadowd's home folder and in the project's `.shadowd/` folder.

    The project's files are checked even if they are not trusted, so that CI can validate them.
    """
    problems = list(library.catalog(cwd).problems)
    if layer := library.project(cwd).layer:
        problems += layer_problems(library, library.layer_snapshot(layer))
    return list(dict.fromkeys(problems))


def is_inert(library: Library, cwd: Path) -> bool:
    """Whether the project has a `.shadowd/` folder that is ignored because it is not trusted."""
    layer = library.project(cwd).layer
    return layer is not None and not Consent.load(library.home).trusts(
        library.layer_snapshot(layer)
    )


def path_problems(library: Library, path: Path) -> list[Problem]:
    """Return the problems of a definition, a JSON file, a `.shadowd/` folder or a home folder."""
    if path.is_dir():
        if _is_layer(library, path):
            return layer_problems(library, library.layer_snapshot(str(path)))
        return list(Library(Home.locate(path)).catalog(None).problems)
    source = read_source(str(path))
    if source is None or source.failure:
        raise InvalidInputError(f"{path}: {source.failure if source else 'no such file'}")
    in_layer = _is_layer(library, path.parent)
    if source.name == HOLDOUT_FILE:
        return read_holdout(source)[1]
    home = library.home_snapshot()
    name = CONFIG_FILE if path.suffix.lower() == ".json" else "draft.md"
    if in_layer:
        catalog = over_home(library, FolderContents(str(path.parent), {name: source}))
    else:
        beside = {
            each: found
            for each in (CONFIG_FILE, HOLDOUT_FILE)
            if (found := read_source(str(path.with_name(each))) or home.files.get(each))
        }
        catalog = CatalogBuilder(FolderContents(str(path.parent), beside | {name: source})).finish(
            None
        )
    return [problem for problem in catalog.problems if problem.path == source.path]


def layer_problems(library: Library, layer: FolderContents) -> list[Problem]:
    """Return the problems that a project's `.shadowd/` folder would have if it were trusted."""
    own = {layer.path, *(source.path for source in layer.files.values())}
    return [problem for problem in over_home(library, layer).problems if problem.path in own]


def resolve_draft(
    library: Library, layers: Mapping[Scope, Iterable[Source]], project_config: Source | None = None
) -> Resolved:
    """Merge unsaved definition files, using the person's `config.json` and `holdout-keys.json`."""
    home = library.home_snapshot().files
    settings = {
        **read_settings(home.get(CONFIG_FILE)).values,
        **read_settings(project_config, project=True).values,
    }
    return resolve(layers, settings, read_holdout(home.get(HOLDOUT_FILE))[0])


def over_home(library: Library, layer: FolderContents) -> Catalog:
    """Return the catalog that would apply if a project's `.shadowd/` folder were trusted."""
    return CatalogBuilder(library.home_snapshot()).finish(layer)


def _is_layer(library: Library, folder: Path) -> bool:
    layer = library.project(folder).layer
    return layer is not None and os.path.realpath(layer) == os.path.realpath(folder)


def project_shadows(library: Library, layer: FolderContents) -> list[Shadow]:
    """Return the Shadows that the project defines or changes, even if its config is broken."""
    layers = {Scope.USER: library.home_snapshot().definitions, Scope.PROJECT: layer.definitions}
    resolved = resolve_draft(library, layers, layer.files.get(CONFIG_FILE))
    return [s for s in resolved.shadows if Scope.PROJECT in resolved.origins[s.id].sources.values()]
