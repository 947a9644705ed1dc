"""Builds masked diffs from versions of files, within limits on time and memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from shadowd.domain.changes import FileDiff, FileStatus, Hunk, Line, Omission
from shadowd.domain.snapshots import FileStep
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.project import generated
from shadowd.project.git import has_attributes_file
from shadowd.project.hunks import leaks_in, masked_hunks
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
from shadowd.project.snapshot_store import MAX_FILE_BYTES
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
    leaks: tuple[Line, ...] = ()
    """For a notebook, the credentials that were found before its outputs were removed."""

    @property
    def size(self) -> int:
        return sum(len(old) + len(new) for old, new in self.pairs)

    @property
    def has_too_many_bytes(self) -> bool:
        return any(len(text) > MAX_TEXT_BYTES for pair in self.pairs for text in pair)


def file_diffs(
    objects: Objects, steps: Sequence[FileStep], *, trust_attributes: bool = True, prefix: str = ""
) -> list[FileDiff]:
    """Combines the steps, which come oldest first, into one diff for each changed file.

    `.gitattributes` can mark files as generated. Such marks are ignored if `trust_attributes` is
    false or a step edits that file, so that a change cannot hide itself from review. The steps'
    paths start at the folder `prefix` of the work tree.
    """
    differ = LineDiffer(objects.git, objects.store.scratch)
    spans = net_spans(steps)
    moved = _exact_renames(spans)
    for path, old_path in moved.items():
        del spans[path], spans[old_path]
    files = _with_renames(differ, _read(objects, differ, spans))
    files += (
        _File(path=new, status=FileStatus.RENAMED, old_path=old) for new, old in moved.items()
    )
    diffs = sorted(_compare(differ, files), key=lambda diff: diff.path)
    if trust_attributes and not has_attributes_file(step.path for step in steps):
        return generated.with_attributes(objects, diffs, prefix)
    return diffs


def as_text(content: bytes) -> str:
    """Bytes that are not UTF-8 are escaped, so that different ones still read differently."""
    return content.decode(errors="backslashreplace")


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
        elif any(sizes[v] > MAX_FILE_BYTES for v in versions[path]):
            omissions[path] = Omission.TOO_LARGE
        elif rank >= MAX_DIFF_FILES:
            omissions[path] = Omission.NO_ROOM
    contents = objects.read(v for path in spans if path not in omissions for v in versions[path])
    files, merges = [], 0
    for path, file_parts in spans.items():
        objects.git.check_time()
        file = _File(path=path, status=status_of(file_parts))
        if path in omissions or not versions[path] <= contents.keys():
            files.append(replace(file, omission=omissions.get(path, Omission.NO_ROOM)))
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
            files.append(replace(file, omission=Omission.FILTERED))
        elif generated.is_notebook(path):
            leaks = leaks_in(path, as_text(texts[0][0]), as_text(texts[-1][1]))
            cells = tuple(
                (generated.without_outputs(old), generated.without_outputs(new))
                for old, new in texts
            )
            files.append(replace(file, pairs=cells, leaks=leaks))
        else:
            files.append(replace(file, pairs=texts))
    return files


def _without_others(
    differ: LineDiffer, pairs: list[tuple[bytes, bytes]]
) -> list[tuple[bytes, bytes]]:
    """Joins a file's (old, new) pairs, and hides the edits that others made between them."""
    # Someone else's edit is merged into the old text too, so it does not show in the diff.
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
    comparable = (file for file in files if not file.has_too_many_bytes)
    both = list(dict.fromkeys(pair for file in comparable for pair in file.pairs if all(pair)))
    edits = dict(zip(both, differ.between(both), strict=True))
    deadline, room, diffs = Deadline(_MASKING_SECONDS), MAX_DIFF_LINES, []
    for file in sorted(files, key=lambda file: file.size):
        texts = [(as_text(old), as_text(new)) for old, new in file.pairs]
        diff = FileDiff(
            path=file.path,
            status=file.status,
            old_path=file.old_path,
            omission=file.omission,
            was_generated=bool(texts) and generated.by_header(texts[0][0], texts[-1][1]),
        )
        its_edits = [edits[it] if it in edits else _whole_file_edit(*it) for it in file.pairs]
        changed = sum(len(edit.old) + len(edit.new) for each in its_edits for edit in each)
        is_too_large = file.has_too_many_bytes or changed > MAX_DIFF_LINES
        if is_too_large or (changed and (changed > room or deadline.passed())):
            leaks = () if deadline.passed() else leaks_in(file.path, texts[0][0], texts[-1][1])
            omission = Omission.TOO_LARGE if is_too_large else Omission.NO_ROOM
            diffs.append(replace(diff, omission=omission, leaks=leaks))
            continue
        hunks: list[Hunk] = []
        for (old, new), pair_edits in zip(texts, its_edits, strict=True):
            hunks += masked_hunks(file.path, old, new, pair_edits)
        room -= sum(len(hunk.lines) for hunk in hunks)
        diff = replace(diff, hunks=tuple(hunks))
        if texts and generated.is_notebook(file.path):
            diff = generated.only_cells(diff, file.leaks)
        diffs.append(diff)
    return diffs


def _whole_file_edit(old: bytes, new: bytes) -> list[LineEdit]:
    """The single edit that adds or deletes a whole file."""

    def lines(text: bytes) -> range:
        return range(text.removesuffix(b"\n").count(b"\n") + 1 if text else 0)

    return [LineEdit(lines(old), lines(new))] if old or new else []
