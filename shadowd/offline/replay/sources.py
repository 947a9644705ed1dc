"""From the paths on a command line to the transcripts behind them."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import frozen
from shadowd.transcripts import compression
from shadowd.transcripts.transcript import STDIN, open_bytes

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", *compression.SUFFIXES)


@frozen
class Source:
    name: str
    path: Path
    in_folder: bool = False
    """Nobody named it, so it is no error if it turns out to hold no session."""


def find_sources(paths: Iterable[Path]) -> list[Source]:
    sources = []
    for path in paths:
        if path != STDIN and path.is_dir():
            found = [Source(str(file), file, in_folder=True) for file in _files_under(path)]
            if not found:
                raise InvalidInputError(
                    f"{path} holds no file that ends in .json, .jsonl, .gz or .zst"
                )
            sources += found
        else:
            sources.append(Source(str(path), path))
    return sources


def rereadable(source: Source, scratch: Path) -> Source:
    """A pipe can be read only once, so its content is put into `scratch`."""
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
        and compression.has_plain_sibling(path)
        and _may_be_session(path.with_suffix(""))
    )
    return suffix in _SUFFIXES and path.is_file() and not is_copy
