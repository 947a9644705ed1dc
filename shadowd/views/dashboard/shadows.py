"""The pages of Shadows, rules and settings. `edits.py` carries out what is submitted there."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import trio
from starlette.requests import Request
from starlette.responses import Response

from shadowd.definitions import gallery
from shadowd.definitions.layers import Scope, by_id
from shadowd.definitions.library import Library
from shadowd.domain.errors import Problem
from shadowd.domain.types import JsonObject, frozen
from shadowd.health.diagnosis import Diagnosis
from shadowd.rules import book
from shadowd.views.dashboard import forms
from shadowd.views.dashboard.site import site_of
from shadowd.views.dashboard.targets import Target, target_of


@frozen
class BrokenShadow:
    """A Shadow that has a file, and cannot be loaded."""

    id: str
    problems: Sequence[Problem]
    can_delete: bool


async def listing(request: Request) -> Response:
    site, target = site_of(request), await target_of(request)
    rows = [row for row in target.catalog.listing() if not (row["rule"] and row["trusted"])]
    rules = await site.store(lambda db: list(_rules(db, Library(site.home), target)))
    broken = list(_broken(target))
    present = {row["id"] for row in rows} | {each.id for each in broken}
    statuses = await trio.to_thread.run_sync(lambda: Diagnosis(site.home, target.cwd).shadows())
    return await site.page(
        "shadows.html",
        target=target,
        rows=rows,
        rules=rules,
        broken=broken,
        offered=[shadow for shadow in gallery.gallery_shadows() if shadow.id not in present],
        statuses={status.id: status for status in statuses},
    )


async def editor(request: Request) -> Response:
    target = await target_of(request)
    shadow = target.shadow(request.path_params.get("shadow"))
    groups = forms.groups(shadow)
    return await site_of(request).page("editor.html", target=target, shadow=shadow, groups=groups)


async def settings(request: Request) -> Response:
    site, target = site_of(request), await target_of(request)
    groups = forms.groups(target.catalog.config)
    return await site.page(
        "settings.html", target=target, groups=groups, file=site.home.config_file
    )


def _broken(target: Target) -> Iterator[BrokenShadow]:
    library, catalog = target.library, target.catalog
    own = target.layer if target.project else library.home_snapshot()
    sources = [*library.home_snapshot().definitions, *(own.definitions if own else ())]
    loaded = {row["id"] for row in catalog.listing()} | {rule.shadow.id for rule in catalog.rules}
    for name, files in by_id(sources).items():
        if name not in loaded:
            paths = {file.source.path for file in files}
            problems = [problem for problem in catalog.problems if problem.path in paths]
            yield BrokenShadow(name, problems, bool(own and name in by_id(own.definitions)))


def _rules(db: sqlite3.Connection, library: Library, target: Target) -> Iterator[JsonObject]:
    """The rules of the chosen project, or of all. Each says which project it belongs to."""
    seen: set[str] = set()
    folders = [target.project] if target.project else [*target.projects, os.sep]
    for folder in filter(os.path.isdir, folders):
        if all(rule.path in seen for rule in library.catalog(Path(folder)).rules):
            continue
        for row in book.listed(library, Path(folder), db):
            if row["path"] not in seen:
                seen.add(row["path"])
                yield {**row, "project": None if row["scope"] == Scope.USER else folder}
