"""The edits in a unified diff or in Codex's `apply_patch` format."""

from collections.abc import Iterator

from shadowd.domain.calls import Action
from shadowd.domain.patterns import compiled
from shadowd.intake.edits import Edit

_HEADER = (
    r"\n(?:\*\*\* (?P<verb>Add|Update|Delete) File: (?P<path>[^\r\n]++)"
    r"(?:\r?\n\*\*\* Move to: (?P<target>[^\r\n]++))?"
    r"|--- (?:a/)?(?P<before>[^\t\r\n]++)[^\n]*+\n\+\+\+ (?:b/)?(?P<after>[^\t\r\n]++))"
)
_ACTIONS = {"Add": Action.WRITE, "Update": Action.EDIT, "Delete": Action.DELETE}
_LONGEST = 1 << 21
_MOST_FILES = 200


def patch_edits(patch: str) -> Iterator[Edit]:
    patch = f"\n{patch[:_LONGEST]}"
    headers = list(compiled(_HEADER).finditer(patch))[:_MOST_FILES]
    ends = [header.start() for header in headers[1:]] + [len(patch)]
    for header, end in zip(headers, ends, strict=False):
        if header["verb"]:
            path, action = header["path"].strip(), _ACTIONS[header["verb"]]
        elif header["after"] == "/dev/null":
            path, action = header["before"], Action.DELETE
        else:
            is_new = header["before"] == "/dev/null"
            path, action = header["after"], Action.WRITE if is_new else Action.EDIT
        lines = patch[header.end() : end].split("\n")
        old = "\n".join(line[1:] for line in lines if line.startswith((" ", "-")))
        new = "\n".join(line[1:] for line in lines if line.startswith((" ", "+")))
        if header["target"]:
            yield Edit.of_move(path, header["target"])
        yield Edit(header["target"] or path, action, old, new)
