"""The files of a JavaScript adapter, as they lie in a host.

Each adapter gets its own copy of the shared client, and `installed.js`, which says how to start
shadowd. A copy still runs, and can say what is wrong, after shadowd's environment is gone.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from shadowd import __version__
from shadowd.domain.errors import UnavailableError
from shadowd.hosts.install import Launch, Remove, Step, Write

_INSTALLED = "shared/installed.js"
_EXPORT = "export default "


def adapter_files(package: str, launch: Launch) -> dict[str, str]:
    """The text of each file, by its path in the adapter's folder."""
    client = files("shadowd.hosts") / "javascript"
    prompts = _texts(client / "prompts", ".txt")
    installed = {
        "version": __version__,
        "argv": launch.argv("serve"),
        "prompts": {name.removesuffix(".txt"): text.strip() for name, text in prompts.items()},
    }
    return {
        **{f"shared/{name}": text for name, text in _texts(client, ".js").items()},
        _INSTALLED: f"{_EXPORT}{json.dumps(installed, indent=2)}\n",
        **_texts(files(package), ".js"),
    }


def mirror(folder: Path, texts: Mapping[str, str], *, private: bool = False) -> list[Step]:
    """The steps that leave `folder` holding these files and no others."""
    wanted = {folder / name: text for name, text in texts.items()}
    stale = sorted(path for path in folder.rglob("*") if path.is_file() and path not in wanted)
    return [*(Write(path, text, private) for path, text in wanted.items()), *map(Remove, stale)]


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
