"""The plugin lies in a marketplace of its own, which Claude Code's commands register."""

import json
import re
import shutil
from pathlib import Path

from shadowd import __version__
from shadowd.domain.errors import UnavailableError
from shadowd.domain.host import HostTraits
from shadowd.hosts.claude_code.hook_files import plugin_files
from shadowd.hosts.install import (
    InstallPlan,
    InstallStep,
    Launch,
    RemovePath,
    RunCommand,
    adapter_files,
    launch_in,
    mirror,
    output_of,
    read_host_json,
)
from shadowd.transcripts.host_folders import claude_folder

_NAME = "shadowd"
_PLUGIN = f"{_NAME}@{_NAME}"
_FIRST_WITH_MODULES = (2, 1, 287)


def install(launch: Launch) -> InstallPlan:
    # Private, because the hooks of an older Claude Code hold the bridge's token.
    files = InstallPlan.of(mirror(_marketplace(), _files(launch), private=True)).steps
    commands: list[InstallStep] = []
    if not _has_marketplace():
        commands.append(_plugin_command("marketplace", "add", str(_marketplace())))
    if files or not _has_plugin():
        commands.append(_plugin_command("install", _PLUGIN))
    elif (
        not read_host_json(claude_folder() / "settings.json").get("enabledPlugins", {}).get(_PLUGIN)
    ):
        commands.append(_plugin_command("enable", _PLUGIN))
    # Some versions run a copy, made only on installing. The old one goes before any
    # file changes, so that an upgrade which fails halfway is never taken for complete.
    removal = [_plugin_command("uninstall", _PLUGIN)] if files and _has_plugin() else []
    return InstallPlan.of([*removal, *files, *commands])


def uninstall() -> InstallPlan:
    commands: list[InstallStep] = []
    if shutil.which("claude") and _has_plugin():
        commands.append(_plugin_command("uninstall", _PLUGIN))
    if shutil.which("claude") and _has_marketplace():
        commands.append(_plugin_command("marketplace", "remove", _NAME))
    left = []
    if not commands and _has_marketplace():
        left.append(f"`claude` is not on PATH. Run `claude plugin marketplace remove {_NAME}`.")
    return InstallPlan.of([*commands, RemovePath(_marketplace())], left)


def traits() -> HostTraits:
    return HostTraits(serves_models=_version() >= _FIRST_WITH_MODULES)


def installed() -> Launch | None:
    return launch_in(_marketplace() / "plugin" / "hooks")


def _files(launch: Launch) -> dict[str, str]:
    about = {"name": _NAME, "description": "A second pair of eyes for your agent"}
    module = adapter_files("shadowd.hosts.claude_code", launch)
    plugin = {f"hooks/{name}": text for name, text in module.items()}
    plugin[".claude-plugin/plugin.json"] = json.dumps(about | {"version": __version__})
    if _version() >= _FIRST_WITH_MODULES:
        plugin["hooks/hooks.json"] = json.dumps({"modules": ["./register.js"]})
    else:
        plugin |= plugin_files(launch, _marketplace() / "plugin")
    listing = {"name": _NAME, "owner": {"name": _NAME}, "plugins": [about | {"source": "./plugin"}]}
    return {
        ".claude-plugin/marketplace.json": json.dumps(listing),
        **{f"plugin/{name}": text for name, text in plugin.items()},
    }


def _version() -> tuple[int, ...]:
    if not shutil.which("claude"):
        raise UnavailableError("`claude` is not on PATH. Install Claude Code first.")
    printed = output_of(["claude", "--version"])
    if not (found := re.search(r"(\d+)\.(\d+)\.(\d+)", printed)):
        raise UnavailableError(f"`claude --version` gave no version: {printed.strip()!r}")
    return tuple(map(int, found.groups()))


def _plugin_command(*arguments: str) -> RunCommand:
    return RunCommand(("claude", "plugin", *arguments))


def _has_marketplace() -> bool:
    return _NAME in read_host_json(claude_folder() / "plugins" / "known_marketplaces.json")


def _has_plugin() -> bool:
    record = read_host_json(claude_folder() / "plugins" / "installed_plugins.json")
    return bool(record.get("plugins", {}).get(_PLUGIN))


def _marketplace() -> Path:
    return claude_folder() / _NAME
