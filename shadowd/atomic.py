"""The one way in which a file is replaced."""

import contextlib
import os
import stat
from pathlib import Path


def replace_file(path: Path | str, data: bytes, *, private: bool = False) -> None:
    """Readers see the old content or the new. Raises `OSError`, and then leaves the file alone.

    A link stays a link, and a file keeps its mode. A `private` one is for its owner alone.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".shadowd-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if private or target.exists() else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not private:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
