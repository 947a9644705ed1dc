"""Renders the agent's changes for a model, as a diff with line numbers and a token budget."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from shadowd.domain import paths
from shadowd.domain.changes import Changes, FileDiff, FileStatus, Hunk, Line, Omission, Sign
from shadowd.domain.types import frozen
from shadowd.masking.credential_files import is_credential
from shadowd.runs.model.prompt_text import Holdout, estimate_tokens, fair_share, say, shorten

# A file that is cut shorter than this cannot be reviewed, so fewer files are shown instead.
_MIN_FILE_TOKENS = 250
_HEADING_TOKENS = 40
_DELETED_FILE_TOKENS = 400
LINE_TOKENS = 300
_NOTE_TOKENS = 30
_NARROW_CONTEXT = 2
_FOLDERS_NAMED = 8

_LOCK_FILE = re.compile(
    r"(?:^|/)(?:go\.(?:work\.)?sum|npm-shrinkwrap\.json|Package\.resolved)$"
    r"|[.-]lock\.(?:json|ya?ml|hcl)$|\.(?:lockb?|lockfile)$"
)
_GENERATED_PATH = re.compile(
    r"(?:^|/)(?:node_modules|dist|__generated__)/|\.(?:min\.(?:js|css)|(?:js|css)\.map)$"
    r"|\.(?:pb\.(?:go|cc|h)|g\.dart)$|_pb2(?:_grpc)?\.pyi?$|\.(?:generated|gen)\.\w+$"
)
_LINE_BREAK = re.compile("[\n\r\v\f\x85\u2028\u2029]")


@frozen
class Diff:
    text: str = ""
    files: tuple[FileDiff, ...] = ()
    """The files that `text` shows, each reduced to the lines that it shows."""
    cut: tuple[str, ...] = ()
    """The files of which changed lines were left out to fit. A deleted file does not count."""


def render_diff(changes: Changes, room: int, holdout: Holdout) -> Diff:
    """Fit the diff in `room` tokens. Small files are shown whole, and large ones share the rest."""
    ranked = sorted(changes, key=reading_order)
    readable = [file for file in ranked if why_only_listed(file) is None]
    for_files = room - min(room // 10, _HEADING_TOKENS * (len(ranked) + 2))
    chosen: list[FileDiff] = []
    sizes: list[int] = []
    reserved = 0
    for file in readable:
        size = _size(file, _DELETED_FILE_TOKENS if file.status is FileStatus.DELETED else room)
        reserved += min(size, _MIN_FILE_TOKENS) + _HEADING_TOKENS
        if reserved > for_files and chosen:
            break
        chosen.append(file)
        sizes.append(size)
    share = fair_share(sizes, for_files - _HEADING_TOKENS * len(chosen))

    parts = [say("changes_partial")] if changes.partial else []
    shown, cut_short = [], readable[len(chosen) :]
    for file, size in zip(chosen, sizes, strict=True):
        cut, note = _cut_to_fit(_without_holdouts(file, holdout), min(size, share))
        shown.append(cut)
        if len(cut.added) + len(cut.removed) < len(file.added) + len(file.removed):
            cut_short.append(file)
        parts.append("\n".join(filter(None, (_heading(file), *hunk_lines(cut.hunks), note))))
    done = set(map(id, chosen))
    rest = [file for file in ranked if id(file) not in done]
    parts += _listing(rest, room - sum(map(estimate_tokens, parts)))
    if not changes:
        parts.append(say("changes_none"))
    lacking = (file.path for file in cut_short if file.status is not FileStatus.DELETED)
    return Diff("\n".join(parts), tuple(shown), tuple(lacking))


def hunk_lines(hunks: Sequence[Hunk]) -> Iterator[str]:
    """Render hunks. Every code line gets a prefix, so it cannot be mistaken for a file heading."""
    for hunk in hunks:
        yield f"@@ {_one_line(hunk.heading)}".rstrip()
        yield from map(_numbered, hunk.lines)


def is_generated(file: FileDiff) -> bool:
    """Whether the file is generated, and so needs no review.

    A name that looks generated counts only if the file had it before the change. Otherwise the
    agent could hide code from review by choosing such a name.
    """
    if file.was_generated or _LOCK_FILE.search(file.path):
        return True
    names = (file.path, file.old_path or file.path)
    is_new = file.status in (FileStatus.ADDED, FileStatus.WRITTEN)
    return not is_new and all(map(_GENERATED_PATH.search, names))


def why_unreadable(file: FileDiff) -> Omission | None:
    """Say why a change that needs reading cannot be read. None if it can be, or need not be."""
    if file.status in (FileStatus.DELETED, FileStatus.RESTORED) or is_generated(file):
        return None
    if file.omission is Omission.BINARY:
        return file.omission if paths.is_code(file.path) else None
    is_private = file.omission in (Omission.CREDENTIAL_FILE, Omission.FILTERED)
    return None if is_private else file.omission


def holds_credentials(path: str) -> bool:
    return is_credential(PurePosixPath(paths.normal(path)))


def shown_path(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def why_only_listed(file: FileDiff) -> str | None:
    """Say why a file is listed without its diff, as a key of `prompts.toml`.

    Returns None if the diff can be shown, and "" if the file has no changed lines.
    """
    names = (file.path, file.old_path or "")
    if file.omission is Omission.CREDENTIAL_FILE or any(map(holds_credentials, names)):
        return f"omitted_{Omission.CREDENTIAL_FILE}"
    if is_generated(file):
        return "omitted_generated"
    if not file.hunks:
        return f"omitted_{file.omission}" if file.omission else ""
    return None


def reading_order(file: FileDiff) -> tuple[bool, bool, bool, str]:
    """Sort key: source files come first, then tests, other files and deleted files."""
    is_deleted = file.status is FileStatus.DELETED
    return is_deleted, not paths.is_code(file.path), paths.is_test_file(file.path), file.path


def _heading(file: FileDiff, why: str = "") -> str:
    facts = [say(f"status_{file.status}", old=shown_path(file.old_path or ""))]
    if file.hunks:
        facts.append(f"+{len(file.added)} -{len(file.removed)}")
    facts += file.notes
    heading = f"=== {shown_path(file.path) or say('unnamed_file')} ({', '.join(facts)})"
    return f"{heading} {say(why)}" if why else heading


def _listing(files: Sequence[FileDiff], room: int) -> Iterator[str]:
    """List the files whose diff is not shown: by name while there is room, then by folder."""
    room -= _FOLDERS_NAMED * _HEADING_TOKENS // 2
    for done, file in enumerate(files):
        why = why_only_listed(file)
        line = _heading(file, "omitted_no_room" if why is None else why)
        room -= estimate_tokens(line) + 1
        if room < 0 and len(files) - done > _FOLDERS_NAMED:
            folders = Counter(each.path.rpartition("/")[0] or "." for each in files[done:])
            largest = folders.most_common(_FOLDERS_NAMED)
            named = ", ".join(f"{shown_path(folder)}/ ({count})" for folder, count in largest)
            yield say("files_left_out", count=len(files) - done, folders=named)
            return
        yield line


def _cut_to_fit(file: FileDiff, room: int) -> tuple[FileDiff, str]:
    """Cut a diff to `room` tokens, context lines first. Also return a note on what was cut."""
    if _size(file, room + 1) <= room:
        return file, say("more_omitted") if file.omission else ""
    hunks = [part for hunk in file.hunks for part in _narrowed(hunk)]
    room -= _NOTE_TOKENS
    for index, hunk in enumerate(hunks):
        room -= _hunk_tokens(hunk)
        for at, line in enumerate(hunk.lines):
            room -= _line_tokens(line)
            if room < 0:
                lost = [*hunk.lines[at:], *(each for h in hunks[index + 1 :] for each in h.lines)]
                last = [Hunk(hunk.lines[:at], hunk.heading)] if at else []
                return replace(file, hunks=(*hunks[:index], *last)), _left_out_note(lost)
    return replace(file, hunks=tuple(hunks)), say("more_omitted") if file.omission else ""


def _left_out_note(lost: Sequence[Line]) -> str:
    count = sum(line.sign is not Sign.KEPT for line in lost)
    start = next((line.number for line in lost if line.sign is not Sign.REMOVED), None)
    if not count:
        return ""
    return say("lines_left_out_from" if start else "lines_left_out", count=count, start=start)


def _narrowed(hunk: Hunk) -> Iterator[Hunk]:
    """Split a hunk into smaller ones that keep only a few context lines around each change."""
    changed = [at for at, line in enumerate(hunk.lines) if line.sign is not Sign.KEPT]
    first = 0
    for index, at in enumerate(changed):
        if index + 1 == len(changed) or changed[index + 1] - at > 2 * _NARROW_CONTEXT + 1:
            start = max(0, changed[first] - _NARROW_CONTEXT)
            yield Hunk(hunk.lines[start : at + _NARROW_CONTEXT + 1], "" if first else hunk.heading)
            first = index + 1


def _without_holdouts(file: FileDiff, holdout: Holdout) -> FileDiff:
    """Hide holdouts now, because a multi-line one no longer matches once lines are numbered."""
    if not holdout:
        return file
    hunks = []
    for hunk in file.hunks:
        lines = list(hunk.lines)
        for other_side in (Sign.REMOVED, Sign.ADDED):
            side = [at for at, line in enumerate(hunk.lines) if line.sign is not other_side]
            before = [_LINE_BREAK.sub(" ", hunk.lines[at].text) for at in side]
            for at, old, new in zip(side, before, holdout.hide_in_lines(before), strict=True):
                if new != old:
                    lines[at] = replace(lines[at], text=new)
        hunks.append(Hunk(tuple(lines), holdout.hide(hunk.heading)))
    return replace(file, hunks=tuple(hunks))


def _size(file: FileDiff, most: int) -> int:
    """Count the tokens of a file's diff, up to `most`."""
    size = 0
    for hunk in file.hunks:
        size += _hunk_tokens(hunk)
        for line in hunk.lines:
            size += _line_tokens(line)
            if size >= most:
                return most
    return size


def _hunk_tokens(hunk: Hunk) -> int:
    return estimate_tokens(f"@@ {_one_line(hunk.heading)}\n")


def _line_tokens(line: Line) -> int:
    return estimate_tokens(f"{_numbered(line)}\n")


def _numbered(line: Line) -> str:
    """Prefix a line's number and sign. A removed line has no number, since it cannot be cited."""
    number = "" if line.number is None else f"{line.number} "
    return (
        f"{' ' * len(number) if line.sign is Sign.REMOVED else number}"
        f"{line.sign}{_one_line(line.text)}"
    )


def _one_line(text: str) -> str:
    return _LINE_BREAK.sub(" ", shorten(text.rstrip("\r\n"), LINE_TOKENS))
