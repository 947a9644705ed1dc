"""Recognises what a program wrote: generated files, and the outputs in a notebook.

A change must not be able to hide from review, so only evidence from before it counts.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from shadowd.domain.changes import FileDiff, Hunk, Line, Sign
from shadowd.project.git import joined, split
from shadowd.project.objects import Objects

_HEADER_LINES = 5
_HEADER_CHARS = 2000
# The comment must speak of the file. "An id is auto-generated" does not.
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
    """Whether the first lines said that the file is generated, and still do unless it is gone."""

    def is_marked(text: str) -> bool:
        return any(map(_MARK.match, text[:_HEADER_CHARS].split("\n")[:_HEADER_LINES]))

    return is_marked(old) and (not new or is_marked(new))


def with_attributes(objects: Objects, diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """Applies the git attributes with which GitHub and GitLab are told of generated files."""
    if not diffs:
        return []
    top = objects.repository.top
    output = objects.git.run(
        *("check-attr", "-z", "--stdin", *_ATTRIBUTES),
        cwd=top,
        env=objects.env | {"GIT_WORK_TREE": str(top)},
        stdin=joined([f"./{diff.path}" for diff in diffs]),
    )
    fields = split(output)
    answers = zip(fields[::3], fields[2::3], strict=True)
    marked = {name[2:] for name, value in answers if value in ("set", "true")}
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
