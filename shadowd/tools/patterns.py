"""Patterns in git's syntax, for ignore files and for the globs that a model writes."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from shadowd.tools.errors import ToolError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Matching holds the GIL, and its worst case grows with the power of the number of wildcards.
_MAX_WILDCARDS = 5
_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class IgnoreFile:
    """Judges a path by the rules that name it, and not by those that name a folder above it.

    That is how git walks a tree. pathspec would mix the two, which breaks `*` followed by `!*/`,
    so each rule and path gets a last component that no folder can have.
    """

    def __init__(self, text: str) -> None:
        rules = (line.rstrip(" ") for line in text.splitlines() if line[:1] != "#")
        self._spec = _compile(_pinned(rule) for rule in rules if rule.strip("!/"))

    def ignores(self, path: str, *, folder: bool) -> bool | None:
        """None if no rule names it."""
        return self._spec.check_file(f"{path}/\0{'d' if folder else 'f'}").include


parse_ignore_file = lru_cache(maxsize=256)(IgnoreFile)


def glob_matcher(glob: str) -> Callable[[Iterable[str]], bool]:
    """`*.py` matches at any depth, `src/*.py` from the top, and `!*.py` all else."""
    alternatives = _expand(glob.removeprefix("!").removeprefix("./"))
    spec = _compile(alternatives)
    if not spec.patterns:
        raise ToolError(
            f"Cannot use the glob {glob!r}. Write one like src/**/*.{{ts,tsx}}, "
            f"with at most {_MAX_WILDCARDS} wildcards."
        )
    return lambda names: any(map(spec.match_file, names)) != glob.startswith("!")


def _expand(glob: str) -> list[str]:
    pending = [glob]
    done: list[str] = []
    while pending:
        if len(pending) + len(done) > _MAX_ALTERNATIVES:
            raise ToolError(f"The glob has over {_MAX_ALTERNATIVES} alternatives. Use fewer.")
        one = pending.pop()
        if found := _BRACES.search(one):
            pending += [one[: found.start()] + x + one[found.end() :] for x in found[1].split(",")]
        else:
            done.append(one)
    return done


def _pinned(rule: str) -> str:
    glob = rule.removeprefix("!").removesuffix("/")
    anywhere = "" if "/" in glob else "**/"
    inside = "/*" if glob.endswith("/**") else ""
    kind = "d" if rule.endswith("/") else "?"
    return f"{'!' if rule.startswith('!') else ''}{anywhere}{glob}{inside}/\0{kind}"


def _compile(lines: Iterable[str]) -> "GitIgnoreSpec":
    """As in git, a line that makes no sense matches nothing."""
    from pathspec import GitIgnoreSpec

    specs = []
    for line in lines:
        if len(re.findall(r"\*+", line.removeprefix("**/"))) <= _MAX_WILDCARDS:
            with suppress(ValueError, re.error):
                specs.append(GitIgnoreSpec.from_lines([line]))
    return GitIgnoreSpec([pattern for spec in specs for pattern in spec.patterns])
