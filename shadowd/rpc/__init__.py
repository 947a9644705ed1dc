"""JSON-RPC 2.0 over stdio. Knows nothing of Shadows."""
