"""Replacing a file in one step, so that no reader sees half of it."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(target: Path, *, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path to write to, then rename it over the target, even over a link."""
    draft = (drafts or target.parent) / f".shadowd-{os.urandom(8).hex()}.tmp"
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path | str, data: bytes, *, private: bool = False) -> None:
    """Write a file in one step. On an `OSError` the old content is still there.

    A link stays a link, and a file keeps its mode. Only its owner can read a `private` file.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o600 if private or target.exists() else 0o666
    with replacing(target) as draft:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
