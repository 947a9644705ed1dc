"""Patterns in git's syntax, for ignore files and for the globs that a model writes."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

from shadowd.domain.errors import ToolError

_MAX_WILDCARDS = 5
_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MANY_STARS = re.compile(r"(?<!\\)\*{3,}")
_NEGATED_CLASS = re.compile(r"(?<!\\)\[\^(?!/])")
# What pathspec writes for `*`, for a leading `**/`, and for an inner `/**`.
_STAR, _FIRST_FOLDERS, _INNER_FOLDERS = "[^/]*", "(?:.+/)?", "(?:/.+)?"


class IgnoreFile:
    """Judges a path by the rules that name it, and not by those that name a folder above it.

    That is how git walks a tree. pathspec would mix the two, which breaks `*` followed by `!*/`,
    so each rule and path gets a last component that no folder can have.
    """

    def __init__(self, text: str) -> None:
        rules = (line.rstrip(" ") for line in text.splitlines() if line[:1] != "#")
        self._rules = _Rules(_pinned(rule) for rule in rules if rule.strip("!/"))

    def ignores(self, path: str, *, folder: bool) -> bool | None:
        """None if no rule names it."""
        return self._rules.verdict(f"{path}/\0{'d' if folder else 'f'}")


parse_ignore_file = lru_cache(maxsize=256)(IgnoreFile)


def glob_matcher(glob: str) -> Callable[[Iterable[str]], bool]:
    """`*.py` matches at any depth, `src/*.py` from the top, and `!*.py` all else."""
    alternatives = _expand(glob.removeprefix("!").removeprefix("./"))
    rules = _Rules(alternatives)
    if not rules:
        raise ToolError(
            f"Cannot use the glob {glob!r}. Write one like src/**/*.{{ts,tsx}}, "
            f"with at most {_MAX_WILDCARDS} wildcards."
        )
    return lambda names: any(map(rules.verdict, names)) != glob.startswith("!")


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
    glob = _MANY_STARS.sub("**", rule.removeprefix("!").removesuffix("/"))
    anywhere = "" if "/" in glob else "**/"
    inside = "/*" if glob.endswith("/**") else ""
    kind = "d" if rule.endswith("/") else "?"
    return f"{'!' if rule.startswith('!') else ''}{anywhere}{glob}{inside}/\0{kind}"


class _Rules:
    """As in git, a line that makes no sense matches nothing, and the last that matches decides."""

    def __init__(self, lines: Iterable[str]) -> None:
        from pathspec import GitIgnoreSpec

        self._last_first: list[tuple[re.Pattern[str], bool]] = []
        for line in lines:
            if len(re.findall(r"\*+", line.removeprefix("**/"))) <= _MAX_WILDCARDS:
                with suppress(ValueError, re.error):
                    self._last_first += [
                        (_compile(rule.regex.pattern), rule.include)
                        for rule in GitIgnoreSpec.from_lines([line]).patterns
                        if rule.regex and rule.include is not None
                    ]
        self._last_first.reverse()

    def __bool__(self) -> bool:
        return bool(self._last_first)

    def verdict(self, path: str) -> bool | None:
        return next((says for rule, says in self._last_first if rule.search(path)), None)


def _compile(expression: str) -> re.Pattern[str]:
    """In git, unlike in pathspec, `[!a]` never matches a slash."""
    return re.compile(_NEGATED_CLASS.sub("(?!/)[^", _without_backtracking(expression)))


def _without_backtracking(expression: str) -> str:
    """Has each wildcard settle for its first fit when another follows to take up the slack.

    Otherwise matching, which holds the GIL, grows with the power of the number of wildcards.
    """
    start, *pieces = expression.split(_STAR)
    for piece in pieces[:-1]:
        in_one_name = "/" not in piece.replace("[^/]", "")
        start += f"(?>{_STAR}?{piece})" if in_one_name else _STAR + piece
    first, *runs = _STAR.join([start, *pieces[-1:]]).split(_INNER_FOLDERS)
    before, anywhere, names = first.partition(_FIRST_FOLDERS)
    if anywhere and runs:
        first = f"{before}(?>(?:.+?/)??{names}(?=/))"
    inner = "".join(f"(?>(?:/.+?)??{run}(?=/))" for run in runs[:-1])
    return _INNER_FOLDERS.join([first + inner, *runs[-1:]])
