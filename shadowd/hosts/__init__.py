"""The adapters that connect coding agents to the daemon. `registry.py` lists them."""

import tomllib
from importlib.resources import files

_SHARED = tomllib.loads((files(__name__) / "bridges.toml").read_text("utf-8"))
LIMITS: dict[str, float] = _SHARED["limits"]
WORDING: dict[str, str] = _SHARED["wording"]
