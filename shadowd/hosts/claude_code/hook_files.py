"""The plugin's files for a Claude Code that has no modules."""

import json
from pathlib import Path

from shadowd.hosts.install import Launch
from shadowd.hosts.mcp.hooks import SERVER, hook_groups, token_to_install

HOST = "claude-code"
TOKEN_FILE = "token"

# No SessionStart or SessionEnd: they fire while no MCP server is connected, and show as failures.
_EVENTS = {
    "UserPromptSubmit": ("agent_id", "prompt"),
    "PostToolUse": ("agent_id", "tool_use_id"),
    "PostToolBatch": ("agent_id", "model", "tool_calls"),
    "Stop": ("agent_id", "model", "last_assistant_message"),
}


def plugin_files(launch: Launch, plugin_dir: Path) -> dict[str, str]:
    """The text of each file, by its path in the plugin. Only their owner should read them."""
    token = token_to_install(plugin_dir / TOKEN_FILE)
    groups = hook_groups(HOST, f"plugin:shadowd:{SERVER}", token, _EVENTS)
    command, *arguments = launch.argv("mcp")
    hooks = {"hooks": {event: [group] for event, group in groups.items()}}
    servers = {"mcpServers": {SERVER: {"command": command, "args": arguments}}}
    return {
        "hooks/hooks.json": json.dumps(hooks, indent=2),
        ".mcp.json": json.dumps(servers, indent=2),
        TOKEN_FILE: token,
    }
