"""The edits in a unified diff or in Codex's `apply_patch` format."""

from collections.abc import Iterator

from shadowd.domain.changes import FileStatus
from shadowd.domain.patterns import compiled
from shadowd.intake.edits import Edit, Passage

_HEADER = (
    r"\n(?:\*\*\* (?P<verb>Add|Update|Delete) File: (?P<path>[^\r\n]++)"
    r"(?:\r?\n\*\*\* Move to: (?P<target>[^\r\n]++))?"
    r"|--- (?:a/)?(?P<before>[^\t\r\n]++)[^\n]*+\n\+\+\+ (?:b/)?(?P<after>[^\t\r\n]++)"
    # Without a hunk after them, they are a removed `-- comment` and an added `++ line`.
    r"(?=[^\n]*+\n@@))"
)
_STATUSES = {"Add": FileStatus.WRITTEN, "Update": FileStatus.MODIFIED, "Delete": FileStatus.DELETED}
_LONGEST = 1 << 21
_MOST_FILES = _MOST_HUNKS = 200


def patch_edits(patch: str) -> Iterator[Edit]:
    patch = f"\n{patch[:_LONGEST]}"
    headers = list(compiled(_HEADER).finditer(patch))[:_MOST_FILES]
    ends = [header.start() for header in headers[1:]] + [len(patch)]
    for header, end in zip(headers, ends, strict=False):
        if header["verb"]:
            path, status = header["path"].strip(), _STATUSES[header["verb"]]
        elif header["after"] == "/dev/null":
            path, status = header["before"], FileStatus.DELETED
        else:
            is_new = header["before"] == "/dev/null"
            path, status = header["after"], FileStatus.ADDED if is_new else FileStatus.MODIFIED
        hunks = map(_passage, patch[header.end() : end].split("\n@@", _MOST_HUNKS))
        passages = tuple(hunk for hunk in hunks if hunk.old or hunk.new)
        if header["target"]:
            yield from Edit.of_move(path, header["target"], passages)
        else:
            yield Edit(path, status, passages)


def _passage(hunk: str) -> Passage:
    heading, *lines = hunk.split("\n")
    old, new = (
        "".join(f"{line[1:]}\n" for line in lines if line.startswith((" ", sign))) for sign in "-+"
    )
    return Passage(old, new, heading.rpartition("@@")[2].strip())
