"""The daemon process and the session client that the MCP bridge and the ACP proxy share."""
