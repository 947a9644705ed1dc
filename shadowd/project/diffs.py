"""Builds masked diffs from versions of files, within limits on time and memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import PurePosixPath

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Omission, Sign, checksum_of
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.masking.leaks import leaked_credential
from shadowd.masking.text import masked
from shadowd.project.objects import (
    LineDiffer,
    LineEdit,
    Objects,
    Version,
    is_binary,
    is_lfs_pointer,
    normalized,
    same_content,
)
from shadowd.project.threads import Deadline

MAX_DIFF_FILES = 2000
MAX_DIFF_LINES = 60_000
MAX_TEXT_BYTES = 2_000_000
_MASKING_SECONDS = 10
_MOST_MERGES = 200


@frozen(kw_only=True)
class _File:
    path: str
    status: FileStatus
    pairs: tuple[tuple[bytes, bytes], ...] = ()
    """The old and new content.

    There are several pairs if someone else's edit came between the agent's edits and conflicts with
    them.
    """
    old_path: str | None = None
    omission: Omission | None = None

    @property
    def size(self) -> int:
        return sum(len(old) + len(new) for old, new in self.pairs)


def file_diffs(objects: Objects, steps: Sequence[FileStep]) -> list[FileDiff]:
    """Combines the steps, which come oldest first, into one diff for each changed file."""
    differ = LineDiffer(objects.git, objects.store.scratch)
    spans = net_spans(steps)
    moved = _exact_renames(spans)
    for path, old_path in moved.items():
        del spans[path], spans[old_path]
    files = _with_renames(differ, _read(objects, differ, spans))
    files += (
        _File(path=new, status=FileStatus.RENAMED, old_path=old) for new, old in moved.items()
    )
    return sorted(_compare(differ, files), key=lambda diff: diff.path)


def net_spans(steps: Sequence[FileStep]) -> dict[str, list[tuple[Version, Version]]]:
    """Joins consecutive steps of each file into spans of (first version, last version).

    A file has several spans if someone else changed it between two steps.
    """
    spans: dict[str, list[tuple[Version, Version]]] = {}
    for step in steps:
        file_parts = spans.setdefault(step.path, [])
        before = (
            file_parts.pop()[0] if file_parts and file_parts[-1][1] == step.before else step.before
        )
        if before != step.after:
            file_parts.append((before, step.after))
    return {path: file_parts for path, file_parts in spans.items() if file_parts}


def status_of(spans: Sequence[tuple[Version, Version]]) -> FileStatus:
    if spans[-1][1] is None:
        return FileStatus.DELETED
    return FileStatus.ADDED if spans[0][0] is None else FileStatus.MODIFIED


def _exact_renames(spans: Mapping[str, list[tuple[Version, Version]]]) -> dict[str, str]:
    """Maps the new path to the old path for each file that was moved without being changed."""
    deleted: dict[Version, list[str]] = {}
    for path, file_parts in spans.items():
        if len(file_parts) == 1 and file_parts[0][1] is None:
            deleted.setdefault(file_parts[0][0], []).append(path)
    return {
        path: deleted[file_parts[0][1]].pop(0)
        for path, file_parts in spans.items()
        if len(file_parts) == 1 and file_parts[0][0] is None and deleted.get(file_parts[0][1])
    }


def _read(
    objects: Objects, differ: LineDiffer, spans: Mapping[str, list[tuple[Version, Version]]]
) -> list[_File]:
    """Reads the contents for the spans, smallest files first, or notes why a file is left out."""
    versions = {
        path: {v for span in file_parts for v in span if v} for path, file_parts in spans.items()
    }
    sizes = objects.sizes(version for file_parts in versions.values() for version in file_parts)
    omissions: dict[str, Omission] = {}
    by_size = sorted(spans, key=lambda path: sum(sizes.get(v, 0) for v in versions[path]))
    for rank, path in enumerate(by_size):
        if is_credential(PurePosixPath(path)):
            omissions[path] = Omission.CREDENTIAL_FILE
        elif not versions[path] <= sizes.keys():
            omissions[path] = Omission.UNKNOWN
        elif rank >= MAX_DIFF_FILES or any(sizes[v] > MAX_TEXT_BYTES for v in versions[path]):
            omissions[path] = Omission.TOO_LARGE
    contents = objects.read(v for path in spans if path not in omissions for v in versions[path])
    files, merges = [], 0
    for path, file_parts in spans.items():
        objects.git.check_time()
        file = _File(path=path, status=status_of(file_parts))
        if path in omissions or not versions[path] <= contents.keys():
            files.append(replace(file, omission=omissions.get(path, Omission.TOO_LARGE)))
            continue
        pairs = [
            (contents.get(old or "", b""), contents.get(new or "", b"")) for old, new in file_parts
        ]
        merges += len(pairs) - 1
        if file_parts[0][0] is None and file_parts[-1][1] is None:
            continue
        if merges <= _MOST_MERGES:
            pairs = _without_others(differ, pairs)
        if file.status is FileStatus.MODIFIED and all(same_content(*pair) for pair in pairs):
            continue
        texts = tuple((normalized(old), normalized(new)) for old, new in pairs)
        if any(is_binary(text) for pair in texts for text in pair):
            files.append(replace(file, omission=Omission.BINARY))
        elif any(is_lfs_pointer(text) for pair in texts for text in pair):
            files.append(replace(file, omission=Omission.UNKNOWN))
        else:
            files.append(replace(file, pairs=texts))
    return files


def _without_others(
    differ: LineDiffer, pairs: list[tuple[bytes, bytes]]
) -> list[tuple[bytes, bytes]]:
    """Joins a file's (old, new) pairs, and hides the edits that others made between them."""
    # Such an edit is merged into the old text too, so it does not show in the diff.
    net = pairs[:1]
    for before, after in pairs[1:]:
        first, last = net[-1]
        if (merged := differ.merge(last, first, before, union=False)) is not None:
            net[-1] = (merged, after)
        else:
            net.append((before, after))
    return net


def _with_renames(differ: LineDiffer, files: list[_File]) -> list[_File]:
    """Replaces a deleted file and a similar added file with one renamed file."""
    deleted = [it for it in files if it.status is FileStatus.DELETED and len(it.pairs) == 1]
    new = [it for it in files if it.status is FileStatus.ADDED and len(it.pairs) == 1]
    by_path = {file.path: file for file in files}
    found = differ.renames([it.pairs[0][0] for it in deleted], [it.pairs[0][1] for it in new])
    for target, source in ((new[n], deleted[m]) for n, m in found.items()):
        del by_path[source.path]
        pairs = ((source.pairs[0][0], target.pairs[0][1]),)
        by_path[target.path] = replace(
            target, status=FileStatus.RENAMED, old_path=source.path, pairs=pairs
        )
    return list(by_path.values())


def _compare(differ: LineDiffer, files: list[_File]) -> list[FileDiff]:
    """Makes the diffs, smallest first, so that one huge file does not use up the line limit."""
    both = list(dict.fromkeys(pair for file in files for pair in file.pairs if all(pair)))
    edits = dict(zip(both, differ.between(both), strict=True))
    deadline, room, diffs = Deadline(_MASKING_SECONDS), MAX_DIFF_LINES, []
    for file in sorted(files, key=lambda file: file.size):
        diff = FileDiff(
            path=file.path, status=file.status, old_path=file.old_path, omission=file.omission
        )
        file_parts = [edits[pair] if all(pair) else _whole_file_edit(*pair) for pair in file.pairs]
        changed = sum(len(edit.old) + len(edit.new) for each in file_parts for edit in each)
        if changed and (changed > room or deadline.passed()):
            diffs.append(replace(diff, omission=Omission.TOO_LARGE))
            continue
        hunks: list[Hunk] = []
        for pair, pair_edits in zip(file.pairs, file_parts, strict=True):
            old, new = (content.decode(errors="replace") for content in pair)
            hunks += masked_hunks(file.path, old, new, pair_edits)
        room -= sum(len(hunk.lines) for hunk in hunks)
        diffs.append(replace(diff, hunks=tuple(hunks)))
    return diffs


def _whole_file_edit(old: bytes, new: bytes) -> list[LineEdit]:
    """The single edit that adds or deletes a whole file."""

    def lines(text: bytes) -> range:
        return range(text.removesuffix(b"\n").count(b"\n") + 1 if text else 0)

    return [LineEdit(lines(old), lines(new))] if old or new else []


_CONTEXT_LINES = 5
WHOLE_FUNCTION_LINES = 60
"""An enclosing function of up to this many lines is shown whole. With 0, none is."""
_HEADING_SEARCH_LINES = 400
_HEADING_CHARS = 120
_NEARBY_LINES = 3
_MOST_CREDENTIALS = 50
_MOST_LINES_JUDGED = 1000
_KEY_CHARS = 16_000
_DEFINITION = re.compile(
    r"\s*+(?!(?:if|else|elif|for|foreach|while|do|switch|case|match|try|catch|except|finally|with"
    r"|return|await|when|unless|using|lock)\b)"
    r"(?:(?:[\w()]+ ){0,4}(?:def|fn|func|fun|function|sub|class|impl|module|struct|interface)\b"
    r"|[\w<\[~].*\(.*\{\s*$|\w.*\)$(?<!;))"
)
_ONLY_CLOSES = re.compile(r"\s*(?:[)\]}]|end\b)")
_CONTINUES_SIGNATURE = re.compile(r"\s*(?:\{\s*$|\).*[:{]\s*$)")


def masked_hunks(path: str, old: str, new: str, edits: Sequence[LineEdit]) -> tuple[Hunk, ...]:
    """Turns the edits into hunks with context, and masks the credentials in them."""
    # Each text is masked whole, because a single line of a private key is not recognisable.
    before, raw, after = _lines(masked(old)), _lines(new), _lines(masked(new))
    credentials = _new_credentials(path, old, raw, after, edits)

    def kept(start: int, stop: int) -> Iterator[Line]:
        return (Line(Sign.KEPT, after[n], n + 1) for n in range(start, stop))

    def added(n: int) -> Line:
        kind = credentials.get(n, "")
        return Line(Sign.ADDED, after[n], n + 1, kind, kind and checksum_of(raw[n]))

    hunks = []
    for start, stop, heading, its_edits in _groups(after, edits):
        lines: list[Line] = []
        for edit in its_edits:
            lines += kept(start, edit.new.start)
            lines += (Line(Sign.REMOVED, before[n], n + 1) for n in edit.old)
            lines += map(added, edit.new)
            start = edit.new.stop
        hunks.append(Hunk((*lines, *kept(start, stop)), heading))
    return tuple(hunks)


def _lines(text: str) -> list[str]:
    """Splits lines as git does. `str.splitlines` would also split at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _new_credentials(
    path: str, old: str, raw: list[str], after: list[str], edits: Sequence[LineEdit]
) -> dict[int, str]:
    """Maps the index of each added line that has a new credential to the credential's kind."""
    hidden = [n for edit in edits for n in edit.new if raw[n] != after[n]]
    if not hidden:
        return {}
    text, starts = "\n".join(raw), [0, *accumulate(len(line) + 1 for line in raw)]
    found: dict[int, str] = {}
    for n in hidden[:_MOST_LINES_JUDGED]:
        kind = leaked_credential(path, old, raw[n])
        if not kind and n and raw[n - 1] == after[n - 1]:
            # The sign of a credential may be on the lines above: a key's header, or a name.
            above = max(0, n - _NEARBY_LINES)
            lead = text[starts[above] : starts[n]]
            if not leaked_credential(path, old, lead):
                kind = leaked_credential(path, old, (lead + raw[n])[-_KEY_CHARS:])
        if kind:
            found[n] = kind
        if len(found) >= _MOST_CREDENTIALS:
            break
    return found


def _groups(
    lines: list[str], edits: Sequence[LineEdit]
) -> list[tuple[int, int, str, list[LineEdit]]]:
    """Groups nearby edits into hunks: (first line, end line, heading, edits) in the new text."""
    groups: list[tuple[int, int, str, list[LineEdit]]] = []
    for edit in edits:
        start = max(0, edit.new.start - _CONTEXT_LINES)
        stop = min(len(lines), edit.new.stop + _CONTEXT_LINES)
        heading = ""
        is_shown = bool(groups) and edit.new.start < groups[-1][1]
        if not is_shown and (opening := _enclosing_definition(lines, edit.new)) is not None:
            heading = lines[opening].strip()[:_HEADING_CHARS]
            if end := _end_of_short_definition(lines, opening):
                start, stop = min(start, opening), max(stop, end)
        its_edits: list[LineEdit] = []
        while groups and start <= groups[-1][1]:
            earlier_start, earlier_stop, heading, earlier = groups.pop()
            earlier += its_edits
            start, stop, its_edits = min(start, earlier_start), max(stop, earlier_stop), earlier
        its_edits.append(edit)
        groups.append((start, stop, heading, its_edits))
    return groups


def _enclosing_definition(lines: list[str], changed: range) -> int | None:
    """Finds the line that opens the enclosing function or class, going by indentation."""
    first = next((n for n in changed if lines[n].strip()), changed.start - 1)
    depth = None
    for n in range(first, max(-1, first - _HEADING_SEARCH_LINES), -1):
        line = lines[n][:300]
        if not line.strip() or _CONTINUES_SIGNATURE.match(line):
            continue
        if depth is None or _indent(line) < depth:
            depth = _indent(line)
            is_call = line.endswith(")") and "".join(lines[n + 1 : n + 2]).strip() != "{"
            if _DEFINITION.match(line) and not (is_call and "def " not in line):
                return n
            if depth == 0:
                break
    return None


def _end_of_short_definition(lines: list[str], opening: int) -> int | None:
    """The end of the definition that starts at `opening`, or None if it is too long to show."""
    depth, limit = _indent(lines[opening]), opening + WHOLE_FUNCTION_LINES
    for n in range(opening + 1, min(len(lines), limit)):
        line = lines[n][:300]
        if line.strip() and _indent(line) <= depth and not _CONTINUES_SIGNATURE.match(line):
            return n + 1 if _ONLY_CLOSES.match(line) else n
    return len(lines) if len(lines) <= limit else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
