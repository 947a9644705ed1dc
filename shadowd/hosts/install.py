"""The plans and files with which a host's adapter is installed and removed.

A plan holds only the steps that are still needed, so an up-to-date host has an empty plan.
`--dry-run`, a safe second install and `doctor`'s check of the adapter all rely on that.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from shadowd import __version__
from shadowd.atomic import replace_file
from shadowd.definitions.home import Home
from shadowd.definitions.repository import LAYER_FOLDERS
from shadowd.domain.errors import InvalidInputError, UnavailableError
from shadowd.domain.types import frozen
from shadowd.hosts import LIMITS, WORDING

_COMMAND_SECONDS = 120


@frozen
class Launch:
    """The Python and the shadowd home folder that a host starts shadowd with, whatever its PATH."""

    python: str
    home: Path | None = None

    @classmethod
    def current(cls, home: Home) -> "Launch":
        return cls(sys.executable, None if home == Home.locate(None) else home.config_dir)

    @classmethod
    def from_argv(cls, argv: Sequence[str]) -> "Launch":
        return cls(argv[0], Path(argv[argv.index("--home") + 1]) if "--home" in argv else None)

    def argv(self, command: str) -> list[str]:
        # Without -P, a folder named shadowd in the user's project would be run instead of us.
        home = ["--home", str(self.home)] if self.home else []
        return [self.python, "-P", "-m", "shadowd", command, *home]


@frozen
class WriteFile:
    path: Path
    text: str
    private: bool = False
    """True if the file holds a secret, so that only its owner may read it."""

    def __str__(self) -> str:
        return f"write {self.path}"

    @property
    def pending(self) -> bool:
        if not self.path.is_file() or self.path.read_bytes() != self.text.encode():
            return True
        return self.private and os.name != "nt" and bool(self.path.stat().st_mode & 0o077)

    def apply(self) -> None:
        replace_file(self.path, self.text.encode(), private=self.private)


@frozen
class RemovePath:
    """Removes a file, or a folder that holds only shadowd's files."""

    path: Path

    def __str__(self) -> str:
        return f"remove {self.path}"

    @property
    def pending(self) -> bool:
        return os.path.lexists(self.path)

    def apply(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path)
        else:
            self.path.unlink()


@frozen
class RunCommand:
    """Runs one of the host's commands. A plan includes it only when it is needed."""

    argv: tuple[str, ...]
    pending: bool = True

    def __str__(self) -> str:
        return f"run {shlex.join(self.argv)}"

    def apply(self) -> None:
        output_of(self.argv)


InstallStep = WriteFile | RemovePath | RunCommand


@frozen
class InstallPlan:
    steps: tuple[InstallStep, ...]
    left_to_do: tuple[str, ...] = ()
    """Tasks that only the person can do. `install` and `doctor` both show them."""

    @classmethod
    def of(cls, steps: Iterable[InstallStep], left_to_do: Iterable[str] = ()) -> "InstallPlan":
        """Make a plan without the steps that would change nothing."""
        return cls(tuple(step for step in steps if step.pending), tuple(left_to_do))

    def apply(self) -> None:
        for step in self.steps:
            try:
                step.apply()
            except OSError as error:
                raise UnavailableError(
                    f"Could not {step}: {error.strerror}. Fix that, then run this command again."
                ) from error


def missing_host(command: str) -> list[str]:
    """Return a task for `left_to_do` if the host itself is not installed yet."""
    return [] if shutil.which(command) else [f"Install the host: `{command}` is not on PATH."]


def output_of(argv: Sequence[str]) -> str:
    command = shlex.join(argv)
    try:
        done = subprocess.run(
            [shutil.which(argv[0]) or argv[0], *argv[1:]],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_COMMAND_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"`{command}` could not be run: {error}") from error
    if done.returncode:
        raise UnavailableError(f"`{command}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def read_host_json(path: Path) -> dict[str, Any]:
    """Read a host's JSON settings. An unreadable file raises, so it is never overwritten."""
    try:
        content = path.read_bytes()
        settings = json.loads(content) if content.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"{path} cannot be read ({error}). Repair it first.") from error
    if not isinstance(settings, dict):
        raise InvalidInputError(f"{path} does not hold a JSON object. Repair it first.")
    return settings


def write_host_json(
    path: Path, settings: dict[str, Any], *, private: bool = False
) -> list[WriteFile]:
    """Plan to write the settings, unless the file already has the same values."""
    if settings == read_host_json(path):
        return []
    return [
        WriteFile(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n", private=private)
    ]


_INSTALLED = "shared/installed.js"
_EXPORT = "export default "


def adapter_files(package: str, launch: Launch) -> dict[str, str]:
    """Return the files of a JavaScript adapter, by their paths in the adapter's folder.

    Each adapter gets a copy of the shared client, so that it can still report a problem after
    shadowd's Python environment is gone.
    """
    client = files("shadowd.hosts") / "javascript"
    prompts = _texts(files("shadowd.hosts") / "prompts", ".txt")
    installed = {
        "version": __version__,
        "argv": launch.argv("serve"),
        "home_config": str(Home.locate(launch.home).config_file),
        "project_configs": [f"{folder}/config.json" for folder in LAYER_FOLDERS],
        "limits": LIMITS,
        "wording": WORDING,
        "prompts": {name.removesuffix(".txt"): text.strip() for name, text in prompts.items()},
    }
    return {
        **{f"shared/{name}": text for name, text in _texts(client, ".js").items()},
        _INSTALLED: f"{_EXPORT}{json.dumps(installed, indent=2)}\n",
        **_texts(files(package), ".js"),
    }


def mirror(folder: Path, texts: Mapping[str, str], *, private: bool = False) -> list[InstallStep]:
    """Return the steps that make `folder` hold exactly these files."""
    wanted = {folder / name: text for name, text in texts.items()}
    stale = sorted(path for path in folder.rglob("*") if path.is_file() and path not in wanted)
    return [
        *(WriteFile(path, text, private) for path, text in wanted.items()),
        *map(RemovePath, stale),
    ]


def launch_in(folder: Path) -> Launch | None:
    if not folder.exists():
        return None
    try:
        text = (folder / _INSTALLED).read_text(encoding="utf-8")
        return Launch.from_argv(json.loads(text.removeprefix(_EXPORT))["argv"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UnavailableError(f"The adapter in {folder} is damaged.") from error


def _texts(folder: Traversable, suffix: str) -> dict[str, str]:
    found = sorted(folder.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in found if file.name.endswith(suffix)}
