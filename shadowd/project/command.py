"""Running one of the project's own commands on the files that changed."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from shadowd.domain.shadow import FILES
from shadowd.project.process import Finished, run_process

_KEPT_BYTES = 600_000
# cmd takes 8,191 characters in all.
_NAME_CHARS_AT_ONCE = 6000 if sys.platform == "win32" else 30_000


async def run_command(
    command: str, files: Sequence[str], root: Path, hidden_env: frozenset[str]
) -> tuple[Finished, Sequence[str]]:
    """Many files take several runs. Gives the first that fails, or the last, with its files."""
    for batch in _batches(files):
        line, names = command_line(command, batch, windows=sys.platform == "win32")
        finished = await run_process(
            line if sys.platform == "win32" else [shutil.which("bash") or "/bin/sh", "-c", line],
            cwd=root,
            hidden_env=hidden_env,
            env={"NO_COLOR": "1", **names},
            kept_bytes=_KEPT_BYTES,
        )
        if finished.exit_code:
            break
    return finished, batch


def could_not_start(finished: Finished) -> bool:
    if sys.platform == "win32":
        # cmd gives 9009 only inside a batch file.
        return finished.exit_code == 9009 or "is not recognized as an internal" in finished.output
    return finished.exit_code in (126, 127)


def command_line(
    command: str, files: Sequence[str], *, windows: bool
) -> tuple[str, dict[str, str]]:
    """Names travel in variables, which no shell reads as syntax. Gives the line, and those."""
    names = {f"SHADOWD_FILE_{number}": as_argument(name) for number, name in enumerate(files)}
    words = " ".join(f'"%{name}%"' if windows else f'"${name}"' for name in names)
    return command.replace(FILES, words), names


def as_argument(name: str) -> str:
    """Programs give `-x`, `@x` and `+x` meanings of their own."""
    return name if name[0].isalnum() or name[0] in "._" else f"./{name}"


def _batches(files: Sequence[str]) -> list[list[str]]:
    batches: list[list[str]] = [[]]
    size = 0
    for name in files:
        size += len(name) + len('"%SHADOWD_FILE_000%" ')
        if size > _NAME_CHARS_AT_ONCE and batches[-1]:
            batches.append([])
            size = len(name)
        batches[-1].append(name)
    return batches
