"""The one way in which a file is replaced."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(target: Path, *, drafts: Path | None = None) -> Iterator[Path]:
    """Make a file at the path that this gives. It takes the target's place, even a link's."""
    draft = (drafts or target.parent) / f".shadowd-{os.urandom(8).hex()}.tmp"
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def replace_file(path: Path | str, data: bytes, *, private: bool = False) -> None:
    """Readers see the old content or the new. Raises `OSError`, and then leaves the file alone.

    A link stays a link, and a file keeps its mode. A `private` one is for its owner alone.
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
