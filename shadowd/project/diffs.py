"""Turns versions of files into `FileDiff`s, within bounds on time and memory."""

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
from shadowd.project.line_edits import LineDiffer, LineEdit
from shadowd.project.objects import Objects, Version, are_alike, is_binary, is_pointer, normalized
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
    """More than one where somebody else's edit could not be taken out from between them."""
    old_path: str | None = None
    omission: Omission | None = None

    @property
    def size(self) -> int:
        return sum(len(old) + len(new) for old, new in self.pairs)


def file_diffs(objects: Objects, steps: Sequence[FileStep]) -> list[FileDiff]:
    """The net difference of the steps, oldest first. A version is any blob of `objects`.

    For the difference between two trees, give one step for each file.
    """
    editor = LineDiffer(objects.git, objects.store.scratch)
    spans = net_spans(steps)
    moved = _exact_renames(spans)
    for path, old_path in moved.items():
        del spans[path], spans[old_path]
    files = _with_renames(editor, _read(objects, editor, spans))
    files += (
        _File(path=new, status=FileStatus.RENAMED, old_path=old) for new, old in moved.items()
    )
    return sorted(_compare(editor, files), key=lambda diff: diff.path)


def net_spans(steps: Sequence[FileStep]) -> dict[str, list[tuple[Version, Version]]]:
    """For each file that differs, the first and last version of each unbroken run of steps."""
    spans: dict[str, list[tuple[Version, Version]]] = {}
    for step in steps:
        its = spans.setdefault(step.path, [])
        before = its.pop()[0] if its and its[-1][1] == step.before else step.before
        if before != step.after:
            its.append((before, step.after))
    return {path: its for path, its in spans.items() if its}


def status_of(spans: Sequence[tuple[Version, Version]]) -> FileStatus:
    if spans[-1][1] is None:
        return FileStatus.DELETED
    return FileStatus.ADDED if spans[0][0] is None else FileStatus.MODIFIED


def _exact_renames(spans: Mapping[str, list[tuple[Version, Version]]]) -> dict[str, str]:
    gone: dict[Version, list[str]] = {}
    for path, its in spans.items():
        if len(its) == 1 and its[0][1] is None:
            gone.setdefault(its[0][0], []).append(path)
    return {
        path: gone[its[0][1]].pop(0)
        for path, its in spans.items()
        if len(its) == 1 and its[0][0] is None and gone.get(its[0][1])
    }


def _read(
    objects: Objects, editor: LineDiffer, spans: Mapping[str, list[tuple[Version, Version]]]
) -> list[_File]:
    versions = {path: {v for span in its for v in span if v} for path, its in spans.items()}
    sizes = objects.sizes(version for its in versions.values() for version in its)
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
    for path, its in spans.items():
        objects.git.check_time()
        file = _File(path=path, status=status_of(its))
        if path in omissions or not versions[path] <= contents.keys():
            files.append(replace(file, omission=omissions.get(path, Omission.TOO_LARGE)))
            continue
        pairs = [(contents.get(old or "", b""), contents.get(new or "", b"")) for old, new in its]
        merges += len(pairs) - 1
        if its[0][0] is None and its[-1][1] is None:
            continue
        if merges <= _MOST_MERGES:
            pairs = _without_others(editor, pairs)
        if file.status is FileStatus.MODIFIED and all(are_alike(*pair) for pair in pairs):
            continue
        texts = tuple((normalized(old), normalized(new)) for old, new in pairs)
        if any(is_binary(text) for pair in texts for text in pair):
            files.append(replace(file, omission=Omission.BINARY))
        elif any(is_pointer(text) for pair in texts for text in pair):
            files.append(replace(file, omission=Omission.UNKNOWN))
        else:
            files.append(replace(file, pairs=texts))
    return files


def _without_others(
    editor: LineDiffer, pairs: list[tuple[bytes, bytes]]
) -> list[tuple[bytes, bytes]]:
    """Moves each edit of somebody else's to before the first step, so that it is in both texts."""
    net = pairs[:1]
    for before, after in pairs[1:]:
        first, last = net[-1]
        if (merged := editor.merge(last, first, before, union=False)) is not None:
            net[-1] = (merged, after)
        else:
            net.append((before, after))
    return net


def _with_renames(editor: LineDiffer, files: list[_File]) -> list[_File]:
    gone = [it for it in files if it.status is FileStatus.DELETED and len(it.pairs) == 1]
    new = [it for it in files if it.status is FileStatus.ADDED and len(it.pairs) == 1]
    by_path = {file.path: file for file in files}
    found = editor.renames([it.pairs[0][0] for it in gone], [it.pairs[0][1] for it in new])
    for target, source in ((new[n], gone[m]) for n, m in found.items()):
        del by_path[source.path]
        pairs = ((source.pairs[0][0], target.pairs[0][1]),)
        by_path[target.path] = replace(
            target, status=FileStatus.RENAMED, old_path=source.path, pairs=pairs
        )
    return list(by_path.values())


def _compare(editor: LineDiffer, files: list[_File]) -> list[FileDiff]:
    """The small files come first, so that one huge file does not crowd the others out."""
    both = list(dict.fromkeys(pair for file in files for pair in file.pairs if all(pair)))
    edits = dict(zip(both, editor.between(both), strict=True))
    deadline, room, diffs = Deadline(_MASKING_SECONDS), MAX_DIFF_LINES, []
    for file in sorted(files, key=lambda file: file.size):
        diff = FileDiff(
            path=file.path, status=file.status, old_path=file.old_path, omission=file.omission
        )
        its = [edits[pair] if all(pair) else _whole(*pair) for pair in file.pairs]
        changed = sum(len(edit.old) + len(edit.new) for each in its for edit in each)
        if changed and (changed > room or deadline.passed()):
            diffs.append(replace(diff, omission=Omission.TOO_LARGE))
            continue
        hunks = tuple(
            hunk
            for (old, new), each in zip(file.pairs, its, strict=True)
            for hunk in masked_hunks(file.path, _text(old), _text(new), each)
        )
        room -= sum(len(hunk.lines) for hunk in hunks)
        diffs.append(replace(diff, hunks=hunks))
    return diffs


def _whole(old: bytes, new: bytes) -> list[LineEdit]:
    def lines(text: bytes) -> range:
        return range(text.removesuffix(b"\n").count(b"\n") + 1 if text else 0)

    return [LineEdit(lines(old), lines(new))] if old or new else []


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


_CONTEXT_LINES = 5
_MODEST_FUNCTION_LINES = 60
_HEADING_REACH = 400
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
_GOES_ON = re.compile(r"\s*(?:\{\s*$|\).*[:{]\s*$)")


def masked_hunks(path: str, old: str, new: str, edits: Sequence[LineEdit]) -> tuple[Hunk, ...]:
    """Each text is masked whole, since one line of a private key does not show what it is."""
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
    """As git counts them: `splitlines` also breaks at a form feed."""
    return text.removesuffix("\n").split("\n") if text else []


def _new_credentials(
    path: str, old: str, raw: list[str], after: list[str], edits: Sequence[LineEdit]
) -> dict[int, str]:
    hidden = [n for edit in edits for n in edit.new if raw[n] != after[n]]
    if not hidden:
        return {}
    text, starts = "\n".join(raw), [0, *accumulate(len(line) + 1 for line in raw)]
    found: dict[int, str] = {}
    for n in hidden[:_MOST_LINES_JUDGED]:
        kind = leaked_credential(path, old, raw[n])
        if not kind and n and raw[n - 1] == after[n - 1]:
            # What shows it to be one is above it: the header of a key, or the name of a value.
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
    """The stretches of the new text to show, each with its heading and its edits."""
    groups: list[tuple[int, int, str, list[LineEdit]]] = []
    for edit in edits:
        start = max(0, edit.new.start - _CONTEXT_LINES)
        stop = min(len(lines), edit.new.stop + _CONTEXT_LINES)
        heading = ""
        is_shown = bool(groups) and edit.new.start < groups[-1][1]
        if not is_shown and (opening := _opening(lines, edit.new)) is not None:
            heading = lines[opening].strip()[:_HEADING_CHARS]
            if end := _modest_end(lines, opening):
                start, stop = min(start, opening), max(stop, end)
        its_edits: list[LineEdit] = []
        while groups and start <= groups[-1][1]:
            earlier_start, earlier_stop, heading, earlier = groups.pop()
            earlier += its_edits
            start, stop, its_edits = min(start, earlier_start), max(stop, earlier_stop), earlier
        its_edits.append(edit)
        groups.append((start, stop, heading, its_edits))
    return groups


def _opening(lines: list[str], changed: range) -> int | None:
    """The nearest definition above that is indented less. This holds for most languages."""
    first = next((n for n in changed if lines[n].strip()), changed.start - 1)
    depth = None
    for n in range(first, max(-1, first - _HEADING_REACH), -1):
        line = lines[n][:300]
        if not line.strip() or _GOES_ON.match(line):
            continue
        if depth is None or _indent(line) < depth:
            depth = _indent(line)
            is_call = line.endswith(")") and "".join(lines[n + 1 : n + 2]).strip() != "{"
            if _DEFINITION.match(line) and not (is_call and "def " not in line):
                return n
            if depth == 0:
                break
    return None


def _modest_end(lines: list[str], opening: int) -> int | None:
    depth, limit = _indent(lines[opening]), opening + _MODEST_FUNCTION_LINES
    for n in range(opening + 1, min(len(lines), limit)):
        line = lines[n][:300]
        if line.strip() and _indent(line) <= depth and not _GOES_ON.match(line):
            return n + 1 if _ONLY_CLOSES.match(line) else n
    return len(lines) if len(lines) <= limit else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
