"""Globs over a project's paths, as people write them in ignore files."""

import re
from collections.abc import Callable
from functools import lru_cache

from shadowd.domain.errors import InvalidInputError

# Matching takes time that grows with the power of this number.
MAX_WILDCARDS = 5
_MAX_ALTERNATIVES = 256


@lru_cache(maxsize=256)
def path_matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """`*.py` matches at any depth, `src/*.py` from the top, `src/` all below it; `!` leaves out."""
    if globs == ("**",):  # The starter's, which should not cost every daemon the import below.
        return bool
    from wcmatch import glob

    for each in globs:
        if len(re.findall(r"\*+", each)) > MAX_WILDCARDS:
            raise InvalidInputError(f"{each!r} has over {MAX_WILDCARDS} wildcards; use fewer")
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.NEGATE | glob.NEGATEALL
    spelt = [spelling for each in globs for spelling in _spellings(each)]
    try:
        matcher = glob.compile(spelt, flags=flags | glob.FORCEUNIX, limit=_MAX_ALTERNATIVES)
    except Exception:  # wcmatch does not export the errors that it raises.
        raise InvalidInputError("has too many alternatives in braces; use fewer") from None
    return matcher.match


def _spellings(glob: str) -> list[str]:
    sign = "!" if glob.startswith("!") else ""
    body = glob.removeprefix("!").rstrip("/")
    body = body.removeprefix("./").lstrip("/") if "/" in body else f"**/{body}"
    return [f"{sign}{body}/**"] if glob.endswith("/") else [sign + body, f"{sign}{body}/**"]
