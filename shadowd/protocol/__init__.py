"""The JSON-RPC connection to a host, and the messages that travel on it."""
