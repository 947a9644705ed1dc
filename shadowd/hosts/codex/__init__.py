"""Codex: hooks that call the MCP bridge, and the rollout file that says the rest."""
