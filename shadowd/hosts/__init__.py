"""The adapters that connect coding agents to the daemon. `registry.py` lists them."""
