"""Recognises generated files, and the outputs in a notebook.

A file counts as generated only if it was marked so before the change. Otherwise a change could hide
from review by adding the mark.
"""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from shadowd.domain.changes import FileDiff, Hunk, Line, Sign
from shadowd.project.git import joined, split
from shadowd.project.objects import Objects

_HEADER_LINES = 5
_HEADER_CHARS = 2000
# A header comment must say that the file is generated. "An id is auto-generated" does not match.
_MARK = re.compile(
    r"\s*(?:#|//|/?\*|<!--|--|;|\"\"\")(?:.*@generated\b"
    r"|\W*(?:(?:this )?(?:\w+ )?(?:file|code|module) (?:is |was |has been )?)?"
    r"(?:auto(?:matically |-)?)?generated\b.*\bdo not (?:edit|modify)"
    r"|\W*do not edit\b.*generated\b"
    r"|\W*this file (?:is|was|has been) auto(?:matically |-)?generated\b)",
    re.IGNORECASE,
)
_ATTRIBUTES = ("linguist-generated", "linguist-vendored", "gitlab-generated")
_OUTPUT_KEY = re.compile(r'(?<!\\)"(?:outputs|attachments|widgets)"\s*:\s*(?=[\[{])')


def by_header(old: str, new: str) -> bool:
    """Whether the file's header marks it as generated, both before and after the change. For a
    deleted file, only the old text counts."""

    def is_marked(text: str) -> bool:
        return any(map(_MARK.match, text[:_HEADER_CHARS].split("\n")[:_HEADER_LINES]))

    return is_marked(old) and (not new or is_marked(new))


def with_attributes(
    objects: Objects, diffs: Sequence[FileDiff], prefix: str = ""
) -> list[FileDiff]:
    """Marks the diffs of files that `.gitattributes` declares as generated or vendored.

    Their paths start at the folder `prefix` of the work tree.
    """
    if not diffs:
        return []
    top = objects.repository.top
    names = {f"./{posixpath.normpath(prefix + diff.path)}": diff.path for diff in diffs}
    output = objects.git.run(
        *("check-attr", "-z", "--stdin", *_ATTRIBUTES),
        cwd=top,
        env=objects.env | {"GIT_WORK_TREE": str(top)},
        stdin=joined(list(names)),
    )
    fields = split(output)
    answers = zip(fields[::3], fields[2::3], strict=True)
    marked = {names[name] for name, value in answers if value in ("set", "true")}
    return [replace(diff, was_generated=True) if diff.path in marked else diff for diff in diffs]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def without_outputs(notebook: bytes) -> bytes:
    """Empties the lines that hold outputs, so that all other lines keep their numbers."""
    text, done = notebook.decode(errors="surrogateescape"), 0
    kept: list[str] = []
    while key := _OUTPUT_KEY.search(text, done):
        try:
            _, end = json.JSONDecoder().raw_decode(text, key.end())
        except (ValueError, RecursionError):
            break
        end += text.startswith(",", end)
        kept += (text[done : key.start()].rstrip(" "), "\n" * text.count("\n", key.start(), end))
        done = end
    return "".join([*kept, text[done:]]).encode(errors="surrogateescape")


def only_cells(diff: FileDiff, leaks: Sequence[Line]) -> FileDiff:
    """Drops the lines that `without_outputs` emptied. `leaks` are those of the whole notebook."""
    hunks = (Hunk(tuple(line for line in hunk.lines if line.text)) for hunk in diff.hunks)
    in_cells = {line.number for line in diff.added if line.credential}
    return replace(
        diff,
        hunks=tuple(it for it in hunks if any(line.sign is not Sign.KEPT for line in it.lines)),
        notes=("outputs left out",),
        leaks=tuple(line for line in leaks if line.number not in in_cells),
    )
