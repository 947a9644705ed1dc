"""The secret that tells a host's hooks from its agent, which may be able to call the same tool."""

import hmac
import re
import secrets
from pathlib import Path

_WELL_FORMED = re.compile(rb"[0-9a-f]{32}")


def stored_token(path: Path) -> str | None:
    try:
        token = path.read_bytes().strip()
    except OSError:
        return None
    return token.decode() if _WELL_FORMED.fullmatch(token) else None


def token_to_install(path: Path) -> str:
    """The one in use if there is one: a new token would send the hooks back for review."""
    return stored_token(path) or secrets.token_hex(16)


def is_token(offered: object, path: Path) -> bool:
    token = stored_token(path)
    if token is None or not isinstance(offered, str):
        return False
    return hmac.compare_digest(offered.encode(), token.encode())
