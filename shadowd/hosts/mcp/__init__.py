"""`shadowd mcp`: the server that the hooks of Codex and of older Claude Code call."""
