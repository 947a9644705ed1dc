"""Turns a replay's command line into the transcripts to read and the Shadows to run."""

import os
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shadowd.checks import Need
from shadowd.checks.spec import spec_for
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.gallery import STARTERS, gallery_shadows, load_shadow
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.definitions.source import Folder
from shadowd.domain.codes import Level
from shadowd.domain.errors import InvalidInputError, Problem
from shadowd.domain.shadow import Shadow, Sight
from shadowd.domain.types import frozen
from shadowd.transcripts import records
from shadowd.transcripts.transcript import STDIN, open_bytes

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", *records.SUFFIXES)


@frozen
class TranscriptFile:
    name: str
    path: Path
    in_folder: bool = False
    """Whether the file was found in a folder. Such a file is skipped if it holds no session."""


def find_sources(paths: Iterable[Path]) -> list[TranscriptFile]:
    sources = []
    for path in paths:
        if path != STDIN and path.is_dir():
            found = [TranscriptFile(str(file), file, in_folder=True) for file in _files_under(path)]
            if not found:
                raise InvalidInputError(
                    f"{path} holds no file that ends in .json, .jsonl, .gz or .zst"
                )
            sources += found
        else:
            sources.append(TranscriptFile(str(path), path))
    return sources


def rereadable(source: TranscriptFile, scratch: Path) -> TranscriptFile:
    """Copy a pipe's content into `scratch`, so that it can be read twice. A file is left alone."""
    if source.path != STDIN and (source.path.is_file() or not source.path.exists()):
        return source
    with (
        open_bytes(source.path) as pipe,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return replace(source, path=Path(copy.name))


def _files_under(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {".git", "node_modules"})
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("._"))
        yield from filter(_may_be_session, paths)


def _may_be_session(path: Path) -> bool:
    suffix = path.suffix.lower()
    is_copy = (
        suffix == ".zst"
        and records.has_plain_sibling(path)
        and _may_be_session(path.with_suffix(""))
    )
    return suffix in _SUFFIXES and path.is_file() and not is_copy


_FALLBACK = "No Shadows are defined, so this uses the {}. `shadowd init` installs them."
_NO_FILES = "Without --cwd no file is looked at, which limits {}."


def choose_shadows(
    home: Home, cwd: Path | None, references: Sequence[str], *, is_dry: bool = False
) -> Catalog:
    """Choose the named Shadows, or else those of a live session, or else the starters.

    The starter that uses a model costs money, so it is included only in a dry run.
    """
    catalog = Library(home).catalog(cwd)
    # Problems at INFO level say how to switch shadowd on, which a replay does not need.
    problems = [problem for problem in catalog.problems if problem.level is not Level.INFO]
    shadows = catalog.shadows
    if references:
        ids = {shadow.id for shadow in (*shadows, *gallery_shadows())}
        found = (_find(reference, catalog, home) for reference in _expand_folders(references, ids))
        shadows = tuple({shadow.id: replace(shadow, enabled=True) for shadow in found}.values())
    elif not shadows:
        shadows = tuple(s for s in gallery_shadows(STARTERS) if s.part.is_instant or is_dry)
        used = "starters" if is_dry else "gallery's checks that are starters"
        problems.append(Problem(Level.INFO, _FALLBACK.format(used)))
    if cwd is None and (limited := [s.id for s in shadows if s.enabled and _needs_files(s)]):
        problems.append(Problem(Level.INFO, _NO_FILES.format(", ".join(limited))))
    config = replace(catalog.config, enabled=True)
    return replace(catalog, config=config, shadows=shadows, problems=tuple(problems))


def _needs_files(shadow: Shadow) -> bool:
    if shadow.check:
        return Need.FILES in spec_for(shadow.check).needs
    return Sight.RULES in shadow.model_part.sees


def _expand_folders(references: Sequence[str], ids: Container[str]) -> Iterator[str]:
    """Replace each folder with the definition files in it, unless its name is a Shadow's id."""
    for reference in references:
        folder = os.path.expanduser(reference)
        if reference in ids or not os.path.isdir(folder):
            yield reference
        elif sources := Folder(folder).snapshot().definitions:
            yield from (source.path for source in sources)
        else:
            raise InvalidInputError(
                f"{reference} is a folder with no definition (.md) that can be read; name a file"
            )


def _find(reference: str, catalog: Catalog, home: Home) -> Shadow:
    for shadow in catalog.shadows:
        if shadow.id == reference:
            return shadow
    # If the person's own definition is broken, report that. Running the gallery's Shadow of the
    # same name would mislead them.
    for problem in catalog.problems:
        if problem.level is Level.ERROR and Path(problem.path or "").stem == reference:
            raise InvalidInputError(str(problem))
    return load_shadow(reference, home)
