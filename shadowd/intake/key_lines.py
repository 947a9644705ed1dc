"""Picks the key lines of any command's output: its failures, its counts and its end."""

from collections.abc import Iterator

from shadowd.domain.text import compiled
from shadowd.masking.text import mask

_ESCAPE = r"\x1b(?:\[[0-9;?]{0,30}+[A-Za-z]|\][^\x07\x1b\n]{0,2000}+(?:\x07|\x1b\\)?|\(B)"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f]"
TROUBLE = (
    r"(?:FAIL|[Ff]ail(?:ed|ures?|s|ing)?\b|ERR|[Ee]rrors?\b|Exception\b|[Pp]anic|[Ff]atal|FATAL"
    r"|Traceback|[Aa]ssert|not ok|not found|denied|[Tt]imed out|Segmentation"
    r"|Terminated|Killed|not met|is not recognized as|Cannot find path|[✗✘✕×●❌✖])"
)
_DETAIL = r"E {2,}|> |_{3,} |\s*+(?i:expected|received|actual|got|want|left|right)\b"
_FILE_AND_LINE = r"\.[A-Za-z]{1,6}+(?::\d|\(\d++,\d|\", line \d)"
_LIBRARY_PATH = (
    r"site-packages|node_modules|node:internal|/lib/python|/rustc/|/src/(?:runtime|testing)/"
)
_ROUTINE = (
    r"\s*+(?:ok\s|PASS|--- (?:PASS|SKIP)|=== (?:RUN|PAUSE|CONT)|[✓✔√]|\?\s|Compiling |Downloa)"
    r"|.*(?: PASSED|\.\.\. ok$)"
)
_PROGRESS = r"[\s.]*+(?:\[ *+\d++%\])?$|.*\d%\s*+[|\[]|.*[━█▓░]{4}|\s*+[⠀-⣿]"
_COUNT = r"\d (?:pass|fail|error|problem|warning|test|example|skip)|Tests? (?:run|result)"
_GAP = "[…]"
_WIDEST, _WIDEST_MASKED = 240, 16_000
_LINES_AT_END, _LINES_AFTER, _MOST_FAILURES = 3, 6, 200
_READ_PER_KEPT = 100
"""At each end of a long output, this many characters are searched per character of the result."""


def without_escapes(text: str) -> str:
    return compiled(_ESCAPE).sub("", text) if "\x1b" in text else text


def key_lines(text: str, limit_chars: int) -> str:
    """Returns the most useful lines, masked and in order, with a mark where some are left out."""
    lines = _lines(text, max(2 * _WIDEST_MASKED, limit_chars * _READ_PER_KEPT))
    if sum(map(len, lines)) + len(lines) <= limit_chars:
        return mask("\n".join(lines))[:limit_chars]
    chosen: dict[int, str] = {}
    seen: set[str] = set()
    room = limit_chars - len(_GAP)
    for at in _by_importance(lines):
        if room < 2 * len(_GAP) or len(seen) > 4 * _MOST_FAILURES:
            break
        if lines[at] not in seen:
            seen.add(lines[at])
            line = _shown(lines, at, min(_WIDEST, limit_chars // 2))
            cost = len(line) + 1
            if at - 1 not in chosen and at + 1 not in chosen:
                cost += len(_GAP) + 1
            if cost <= room:
                chosen[at], room = line, room - cost
    parts = (
        f"{_GAP}\n{chosen[at]}" if at and at - 1 not in chosen else chosen[at]
        for at in sorted(chosen)
    )
    return "\n".join(parts)


def _lines(text: str, reach: int) -> list[str]:
    if len(text) > 2 * reach:
        # Masking would not recognise half a line or the end of a private key, so both are dropped.
        head, tail = text[:reach].rpartition("\n")[0], text[-reach:].partition("\n")[2]
        if (end := tail.find("-----END")) >= 0 and "-----BEGIN" not in tail[:end]:
            tail = tail[end:]
        text = f"{head}\n{_GAP}\n{tail}"
    # Some programs on Windows print UTF-16, which has a NUL between each CR and its LF.
    text = without_escapes(text.replace("\0", ""))
    # Where a line was redrawn after a carriage return, only its last version is kept.
    drawn = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
    text = compiled(_CONTROL).sub("", "\n".join(drawn))
    is_noise = compiled(_PROGRESS).match
    lines = (mask(text) if "-----BEGIN" in text else text).split("\n")
    return [line for line in lines if not is_noise(line, 0, _WIDEST)]


def _shown(lines: list[str], at: int, width: int) -> str:
    """Masks and clips a line. The line above is masked with it, since it may name the secret."""
    above = lines[at - 1][-_WIDEST:] if at else ""
    line = mask(f"{above}\n{lines[at][:_WIDEST_MASKED]}").partition("\n")[2]
    return line if len(line) <= width else f"{line[:width]}…"


def _by_importance(lines: list[str]) -> Iterator[int]:
    """Yields line numbers, best first: the end, counts, failures, their details, and the rest."""
    last = len(lines) - 1
    near_end = range(last, max(-1, last - 30), -1)
    yield last
    yield from [at for at in near_end if compiled(_COUNT).search(lines[at], 0, _WIDEST)][:3]
    failures = []
    for at, line in enumerate(lines):
        if _is_about_failure(line[:_WIDEST]):
            failures.append(at)
            if len(failures) == _MOST_FAILURES:
                break
    # The first failure is often the cause of the others, so it comes with its detail.
    for at in failures[:2]:
        yield from _following(lines, at, 2)
    yield from near_end[:_LINES_AT_END]
    yield from failures
    for at in failures:
        yield from _following(lines, at, _LINES_AFTER)
    yield from (at for at in near_end if not failures or not compiled(_ROUTINE).match(lines[at]))


def _is_about_failure(line: str) -> bool:
    is_trouble = compiled(TROUBLE).search(line) or compiled(_FILE_AND_LINE).search(line)
    return bool(is_trouble or compiled(_DETAIL).match(line)) and not is_irrelevant(line)


def _following(lines: list[str], start: int, count: int) -> Iterator[int]:
    span = range(start, min(len(lines), start + count + 1))
    return (at for at in span if not is_irrelevant(lines[at][:_WIDEST]))


def is_irrelevant(line: str) -> bool:
    return bool(compiled(_ROUTINE).match(line) or compiled(_LIBRARY_PATH).search(line))
