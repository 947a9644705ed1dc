"""Keeps what a config file may hold in secret out of listings and diffs."""

import re
from collections.abc import Mapping
from typing import Any

_HIDDEN = "***"
# A long name in mixed case is far more likely to be the key itself.
VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{0,23}")

_SECRET_NAME = re.compile(r"header|key|token|secret|password|auth", re.IGNORECASE)
_URL_USER = re.compile(r"^(\s*[\w+.-]+://)?.*@", re.DOTALL)
_URL_QUERY = re.compile(r"([?#]).*", re.DOTALL)


def without_secrets(value: Any, name: str = "", *, secret: bool = False) -> Any:
    """Also covers misspelt and unknown keys, since a diff shows the file as it is."""
    if name == "api_key_env" and VARIABLE_NAME.fullmatch(str(value)):
        return value
    secret = secret or bool(_SECRET_NAME.search(name) and not name.lower().endswith("tokens"))
    if isinstance(value, Mapping):
        if name in ("providers", "models") and not secret:
            # These keys are names of the person's choosing, and say nothing of their values.
            return {key: without_secrets(item) for key, item in value.items()}
        return {key: without_secrets(item, key, secret=secret) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, name, secret=secret) for item in value]
    if secret and value is not None:
        return _HIDDEN
    if isinstance(value, str) and ("://" in value or "url" in name.lower()):
        return _URL_QUERY.sub(rf"\1{_HIDDEN}", _URL_USER.sub(rf"\1{_HIDDEN}@", value))
    return value
