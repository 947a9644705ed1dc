"""Verifies a report's quotes and `path:line` citations, and finds the lines that they name.

It reads files, so call it in a thread.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from shadowd.core.trajectory import render_entry
from shadowd.domain import paths
from shadowd.domain.changes import FileDiff, Line, Sign
from shadowd.domain.errors import InvalidInputError
from shadowd.domain.findings import Evidence, Finding, Location, QuotedLines
from shadowd.domain.ports import Workspace
from shadowd.findings.quotes import compact, contains_quote, lines_of, location_at, occurrences
from shadowd.runs.model.briefing import Briefing
from shadowd.runs.model.diff import hunk_lines
from shadowd.runs.model.prompt_text import HELD_OUT

_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|[:|→] ?|  |$)", re.MULTILINE)
_DIFF_MARGIN = re.compile(r"^ *(?:\d+ [ +-]?|\d+$|[+-])", re.MULTILINE)
_JSON_ESCAPE = re.compile(r'\\(?:(["\\])|[nrt])')
_MIN_QUOTE_BYTES = 6


def verify(claim: Evidence, briefing: Briefing, workspace: Workspace | None) -> Evidence:
    """Find a quote in its source, or raise `InvalidInputError` with advice for the model.

    The result has a path only if that file should still contain the quote, because evidence with a
    path is checked against the file again before the report is delivered.
    """
    try:
        if claim.path:
            return _from_file(claim.path, claim.quote, briefing, workspace)
        return _from_record(claim, briefing)
    except InvalidInputError:
        if found := _from_extra_context(claim, briefing, workspace):
            return found
        raise


def _from_record(claim: Evidence, briefing: Briefing) -> Evidence:
    if claim.seq is None:
        where = (
            "the agent's prompt, a skill description or a USER entry (a quote from a file needs "
            "its path, and one from another entry its seq)"
        )
        sources = [*briefing.instructions(), briefing.hints]
    else:
        entry = next((entry for entry in briefing.entries() if entry.seq == claim.seq), None)
        if entry is None:
            raise InvalidInputError(f"the record has no entry #{claim.seq}")
        where, shown = f"entry #{claim.seq}", render_entry(entry)
        sources = [shown, _JSON_ESCAPE.sub(lambda found: found[1] or " ", shown)]
    return replace(claim, quote=_find([claim.quote], _as_seen(sources, briefing), where))


def _from_file(path: str, quote: str, briefing: Briefing, workspace: Workspace | None) -> Evidence:
    text = workspace.read(path) if workspace else None
    if text is not None:
        found = _find(_spellings(quote, briefing), [briefing.holdout.hide(text)], path)
        return _file_evidence(found, path)
    if any(_is_same_file(file.path, path) for file in briefing.diff.files):
        raise InvalidInputError(f"the quote is not in the diff of {path}: copy whole lines exactly")
    if workspace is None:
        raise InvalidInputError("no file can be checked in this run, so quote an entry by its seq")
    raise InvalidInputError(
        f"{path} is not a project file that can be read (to say that a file is missing, "
        "quote the entry that names it)"
    )


def _from_extra_context(
    claim: Evidence, briefing: Briefing, workspace: Workspace | None
) -> Evidence | None:
    """Look for the quote in the diff, the rule files and the command outputs."""
    spellings = _spellings(claim.quote, briefing)

    def found_in(*sources: str) -> str | None:
        with suppress(InvalidInputError):
            return _find(spellings, _as_seen(sources, briefing), "")
        return None

    for file in briefing.diff.files:
        if claim.path and not _is_same_file(file.path, claim.path):
            continue
        if found := found_in(*_hunk_texts(file, Sign.ADDED)):
            return _from_new_lines(found, file, briefing, workspace)
        if found := found_in(*_hunk_texts(file, Sign.REMOVED)):
            return Evidence(found)
        as_shown = ("\n".join(hunk_lines([hunk])) for hunk in file.hunks)
        if found := found_in(*_hunk_texts(file, Sign.ADDED, Sign.REMOVED), *as_shown):
            added = [line.text for line in file.added if contains_quote(found, line.text)]
            if _is_distinctive(longest := max(added, key=len, default=""), longest):
                return _from_new_lines(longest, file, briefing, workspace)
            return Evidence(found)
    for rule in briefing.rule_files:
        if claim.path and _is_same_file(rule.path, claim.path) and (found := found_in(rule.text)):
            return Evidence(found)
    if not claim.path and claim.seq is None:
        for entry in briefing.entries():
            result = entry.result
            if result and result.key_lines and (found := found_in(result.excerpt)):
                return Evidence(found, seq=entry.seq)
    return None


def _from_new_lines(
    quote: str, file: FileDiff, briefing: Briefing, workspace: Workspace | None
) -> Evidence:
    can_be_named = file.path and file.path.isprintable()
    if workspace is None or not can_be_named or not workspace.contains(file.path):
        return Evidence(quote)
    text = workspace.read(file.path)
    if text is None and workspace.exists(file.path):
        return Evidence(quote)
    # A diff built from edit calls can join lines that are far apart in the file. In that case, keep
    # only the longest line.
    lines = quote.splitlines()
    now = briefing.holdout.hide(text or "")
    if not contains_quote(now, quote) and all(contains_quote(now, line) for line in lines):
        quote = max(lines, key=len)
    return _file_evidence(quote, file.path)


def _file_evidence(quote: str, path: str) -> Evidence:
    """Keep the quote's longest part without a holdout marker, since the file has no such marker."""
    return Evidence(max(quote.split(HELD_OUT), key=len), path)


def _hunk_texts(file: FileDiff, *signs: Sign) -> Iterator[str]:
    for hunk in file.hunks:
        lines = (line.text for line in hunk.lines if line.sign in (Sign.KEPT, *signs))
        yield from ("\n".join(lines), hunk.heading)


def _is_same_file(path: str, claimed: str) -> bool:
    return paths.same_file(path, paths.normal(claimed))


def _spellings(quote: str, briefing: Briefing) -> list[str]:
    """The quote as given, and without the line numbers and signs that `read` and the diff add."""
    margins = (_LINE_NUMBER, _DIFF_MARGIN) if briefing.diff.files else (_LINE_NUMBER,)
    return [quote, *(margin.sub("", quote) for margin in margins)]


def _as_seen(sources: Iterable[str], briefing: Briefing) -> list[str]:
    return [form(text) for text in sources for form in (briefing.as_seen, briefing.holdout.hide)]


def _find(spellings: Iterable[str], sources: list[str], where: str) -> str:
    for quote in spellings:
        matching = [source for source in sources if contains_quote(source, quote)]
        if any(_is_distinctive(quote, source) for source in matching):
            return quote
        if matching:
            raise InvalidInputError("the quote is too short to prove anything: quote a whole line")
    raise InvalidInputError(f"the quote is not in {where}: copy it exactly, or leave it out")


def _is_distinctive(quote: str, source: str) -> bool:
    """Whether a quote proves anything. A very short one must be a whole line, such as `x = 1`."""
    text = compact(quote.replace(HELD_OUT, ""))
    if not any(character.isalnum() for character in text):
        return False
    if len(text.encode(errors="replace")) >= _MIN_QUOTE_BYTES:
        return True
    return len(text) >= 3 and text in map(compact, source.splitlines())


_URL = re.compile(r"://[^\s<>\"'`)]*", re.ASCII)
_CITATION = re.compile(r"(?<![\w./\\@~+-])([\w./\\@~+-]+):(\d{1,7})(?!\w|\.\d)", re.ASCII)
_SUFFIX = re.compile(r"\w\.([A-Za-z]\w{0,9})$")
# Without a folder, only the suffix distinguishes a file (`parser.py:80`) from a host
# (`db.internal:80`).
_FILE_SUFFIX = re.compile(
    "astro|bash|bat|c|cc|cfg|cjs|clj|cmake|conf|cpp|cs|css|csv|cts|cxx|dart|el|erb|erl|ex|exs|fs|go"
    "|gradle|graphql|groovy|h|hpp|hs|htm|html|ini|ipynb|java|jl|js|json|jsonc|jsonl|jsx|kt|kts|less"
    "|lock|log|lua|m|md|mdx|mjs|mk|ml|mm|mod|mts|nim|nix|php|pl|pm|properties|proto|ps1|py|pyi|pyx"
    "|r|rb|rs|rst|sass|scala|scss|sh|sol|sql|svelte|swift|tex|tf|toml|ts|tsv|tsx|txt|vue|xml|yaml"
    "|yml|zig|zsh",
    re.IGNORECASE,
)
_BARE_FILES = ("Makefile", "Dockerfile", "Gemfile", "Rakefile", "Jenkinsfile", "Justfile")


def citations(content: str) -> list[tuple[str, int]]:
    """Each `path:line` in a model's text."""
    found = dict.fromkeys(_CITATION.findall(_URL.sub(" ", content)))
    return [(re.sub(r"^(\./|\.{3,}/?|-+)", "", p.replace("\\", "/")), int(n)) for p, n in found]


def false_citations(content: str, record: str, workspace: Workspace | None) -> Iterator[str]:
    """Yield an error for each `path:line` that is neither in the project nor in the record."""
    for path, line in citations(content):
        if not _is_file_name(path) or _mentions(record, f"{path}:{line}"):
            continue
        if workspace is None or not workspace.contains(path):
            is_elsewhere = path.startswith(("/", "~", "../"))
            if not is_elsewhere and not _mentions(record, path):
                yield f"{path}:{line} cites a file that is not in the record"
        elif workspace.exists(path):
            text = workspace.read(path)
            if text is not None and line > (lines := len(text.splitlines())):
                yield f"{path}:{line} is past the end of the file, which has {lines} lines"
        # A short name such as `index.ts` may stand for several files, so its line is not checked.
        elif not workspace.locate(path) and not _mentions(record, path):
            yield f"{path}:{line} cites a file that is neither in the project nor in the record"


def _is_file_name(path: str) -> bool:
    if path.rpartition("/")[2] in _BARE_FILES:
        return True
    suffix = _SUFFIX.search(path[-12:])
    return suffix is not None and ("/" in path or bool(_FILE_SUFFIX.fullmatch(suffix[1])))


def _mentions(record: str, place: str) -> bool:
    """Search for a whole name: `a.py` must not match `data.py`, but may follow an escaped `\\n`."""
    name = re.escape(place)
    return bool(re.search(rf"(?:(?<![\w.-])|(?<=\\[nt])){name}(?!\w)", record, re.ASCII))


def with_locations(finding: Finding, briefing: Briefing, workspace: Workspace | None) -> Finding:
    """Add to a finding the places in the code that its quotes come from.

    If a quote matches several places, a line that the finding cites wins, and then a changed line.
    """
    cited = citations(f"{finding.title}\n{finding.content}")

    def rank(place: Location) -> tuple[bool, bool, bool]:
        numbers = range(place.start or 0, (place.end or 0) + 1)
        is_cited = any(paths.same_file(place.path, path) and at in numbers for path, at in cited)
        return is_cited, place.start is not None, _is_changed(place.quoted)

    evidence, locations = [], []
    for each in finding.evidence:
        place = max(_matches(each, briefing, workspace), key=rank, default=None)
        if place and _is_changed(place.excerpt):
            quoted = tuple(at for at, line in enumerate(place.excerpt) if line in place.quoted)
            evidence.append(replace(each, diff=QuotedLines(place.path, place.excerpt, quoted)))
        else:
            evidence.append(each)
        if place:
            locations.append(replace(place, path=briefing.paths.from_root(place.path)))
    return replace(finding, evidence=tuple(evidence), locations=tuple(dict.fromkeys(locations)))


def _matches(
    evidence: Evidence, briefing: Briefing, workspace: Workspace | None
) -> Iterator[Location]:
    """Yield the places that match a quote. Only evidence without a path can match removed lines."""
    if evidence.path:
        path = briefing.paths.from_cwd(briefing.paths.from_root(evidence.path))
        files, hidden = [it for it in briefing.diff.files if it.path == path], Sign.REMOVED
    elif evidence.seq is None:
        files, hidden = [it for it in briefing.diff.files if it.path], Sign.ADDED
    else:
        return
    for file in files:
        for hunk in file.hunks:
            for indexes in occurrences(evidence.quote, hunk.lines, hidden):
                place = location_at(file.path, hunk.lines, indexes)
                if evidence.path or _is_changed(place.quoted):
                    yield place
    if evidence.path:
        text = (workspace and workspace.read(path)) or ""
        lines = lines_of("\n".join(briefing.holdout.hide_in_lines(text.split("\n"))))
        yield from (location_at(path, lines, it) for it in occurrences(evidence.quote, lines))
        yield Location(path)


def _is_changed(lines: tuple[Line, ...]) -> bool:
    return any(line.sign is not Sign.KEPT for line in lines)
