"""What the MCP bridge and the ACP proxy share: a daemon of their own, and its sessions."""
