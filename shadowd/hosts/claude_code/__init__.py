"""Claude Code. Its plugin is installed from a local marketplace that holds nothing else."""

import json
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from shadowd import __version__
from shadowd.domain.errors import UnavailableError
from shadowd.domain.host import HostTraits
from shadowd.hosts.host import Host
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
from shadowd.hosts.mcp.hooks import CALL_FIELDS, SERVER, hook_groups, token_to_install
from shadowd.transcripts.host_folders import claude_folder

if TYPE_CHECKING:
    from shadowd.hosts.mcp.follower import Follower

TOKEN_FILE = "token"
_NAME = "shadowd"
_PLUGIN = f"{_NAME}@{_NAME}"
_FIRST_WITH_MODULES = (2, 1, 287)
# The hooks for older versions, with the fields that each sends. SessionStart and SessionEnd are
# left out because they fire while no MCP server is connected, and would show as failures.
_EVENTS = {
    "UserPromptSubmit": ("agent_id", "prompt"),
    "PreToolUse": ("agent_id", *CALL_FIELDS),
    "PostToolUse": ("agent_id", "tool_use_id"),
    "PostToolBatch": ("agent_id", "model", "tool_calls"),
    "Stop": ("agent_id", "model", "last_assistant_message"),
}


class ClaudeCode(Host):
    name = "claude-code"
    program = "claude"

    def install(self, launch: Launch) -> InstallPlan:
        # The files are private because the hooks for older versions contain the bridge's token.
        files = InstallPlan.of(mirror(_marketplace(), _files(launch), private=True)).steps
        commands: list[InstallStep] = []
        if not _has_marketplace():
            commands.append(_plugin_command("marketplace", "add", str(_marketplace())))
        if files or not _has_plugin():
            commands.append(_plugin_command("install", _PLUGIN))
        elif not _is_plugin_enabled():
            commands.append(_plugin_command("enable", _PLUGIN))
        # Some versions run a copy of the plugin that they make when it is installed. Uninstall it
        # before changing any file, so that an upgrade which fails halfway does not look complete.
        removal = [_plugin_command("uninstall", _PLUGIN)] if files and _has_plugin() else []
        return InstallPlan.of([*removal, *files, *commands])

    def uninstall(self) -> InstallPlan:
        commands: list[InstallStep] = []
        if shutil.which(self.program) and _has_plugin():
            commands.append(_plugin_command("uninstall", _PLUGIN))
        if shutil.which(self.program) and _has_marketplace():
            commands.append(_plugin_command("marketplace", "remove", _NAME))
        left = []
        if not commands and _has_marketplace():
            left.append(f"`claude` is not on PATH. Run `claude plugin marketplace remove {_NAME}`.")
        return InstallPlan.of([*commands, RemovePath(_marketplace())], left)

    def installed(self) -> Launch | None:
        return launch_in(_marketplace() / "plugin" / "hooks")

    def traits(self) -> HostTraits:
        return HostTraits(serves_models=_version() >= _FIRST_WITH_MODULES)

    def agent_model(self) -> str:
        return "anthropic/MODEL"

    def follower(self) -> "type[Follower]":
        from shadowd.hosts.claude_code.follower import ClaudeFollower

        return ClaudeFollower


def plugin_files(launch: Launch, plugin_dir: Path) -> dict[str, str]:
    """Return the files, by path, that a version without plugin modules needs to run the hooks."""
    token = token_to_install(plugin_dir / TOKEN_FILE)
    groups = hook_groups(ClaudeCode.name, f"plugin:shadowd:{SERVER}", token, _EVENTS)
    command, *arguments = launch.argv("mcp")
    hooks = {"hooks": {event: [group] for event, group in groups.items()}}
    servers = {"mcpServers": {SERVER: {"command": command, "args": arguments}}}
    return {
        "hooks/hooks.json": json.dumps(hooks, indent=2),
        ".mcp.json": json.dumps(servers, indent=2),
        TOKEN_FILE: token,
    }


def _files(launch: Launch) -> dict[str, str]:
    about = {"name": _NAME, "description": "A second pair of eyes for your agent"}
    module = adapter_files(__name__, launch)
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


def _is_plugin_enabled() -> bool:
    settings = read_host_json(claude_folder() / "settings.json")
    return bool(settings.get("enabledPlugins", {}).get(_PLUGIN))


def _marketplace() -> Path:
    return claude_folder() / _NAME
