"""Reads the code in a diff, without its comments."""

from collections.abc import Iterable

from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, Hunk, Line, Sign
from shadowd.domain.text import compiled

_HASH_COMMENTS = frozenset(
    ("py", "pyi", "rb", "sh", "pl", "ex", "exs", "jl", "yml", "yaml", "toml", "ini", "cfg", "")
)


def sides(path: str, hunk: Hunk) -> tuple[str, str]:
    """Returns the hunk's code before and after the change, without comments."""
    old, new = (
        without_comments(path, (line for line in hunk.lines if line.sign is not other))
        for other in (Sign.ADDED, Sign.REMOVED)
    )
    return old, new


def without_comments(path: str, lines: Iterable[Line]) -> str:
    code = "\n".join(line.text for line in lines)
    if paths.suffix(path) in _HASH_COMMENTS:
        code = "".join(code.split('"""')[::2]) if code.count('"""') % 2 == 0 else code
        comment = r"(?:^|(?<![ \t])[ \t]++)#.*+"
    else:
        code = compiled(r"(?<!\S)/\*(?:[^*/]|\*(?!/)|/(?!\*))*+\*/").sub("", code)
        # Go's build constraints are written as comments.
        comment = r"(?:^|(?<![ \t])[ \t]++)//(?!go:build| \+build).*+"
    return compiled(f"(?m){comment}").sub("", code)


def changes_behaviour(file: FileDiff) -> bool:
    """Says whether the diff changes more than comments and layout."""
    if not file.hunks:
        return True
    pairs = [sides(file.path, hunk) for hunk in file.hunks]
    old, new = (
        compiled(r"[\s,;'\"]++").sub("", "".join(side)) for side in zip(*pairs, strict=True)
    )
    return old != new


def shown_text(file: FileDiff) -> str:
    """Returns every line that the diff shows, changed or not."""
    return "\n".join(text for h in file.hunks for text in (h.heading, *(x.text for x in h.lines)))


def place(path: str, line: Line | None) -> str:
    return f"{path}:{line.number}" if line and line.number else path
