"""Finds a program that a command Shadow needs and that is not installed. It runs nothing."""

import os
import shutil

from shadowd.shell.programs import names
from shadowd.shell.reader import read_script

_BUILT_IN = names(
    "! : [ [[ { } cd pushd popd echo printf exit set unset read test true false trap wait ulimit"
    " umask shopt local let declare exec eval time type pwd break continue builtin dir"
)
_SAME_SEARCH = names("! timeout nice time env exec")
# A shell line that uses one of these words may change PATH or cope with a missing program, so the
# rest of the line is not checked.
_CHANGES_SEARCH = names("source . export eval command which type hash")


def missing_program(command: str, root: str) -> str | None:
    """Return a program that the command needs and that is missing, or None if in doubt.

    A program that is named by a path is looked for only if `root` is given.
    """
    commands, _ = read_script(command, windows=os.name == "nt")
    for at, each in enumerate(commands):
        typed = [*each.prefix, *each.words]
        # A wrapper such as `uv run` has a PATH of its own, so only the wrapper is looked for.
        searched = each.words if _SAME_SEARCH.issuperset(each.inside) else typed
        name = next((word for word in searched if "=" not in word), "")
        sets_path = any(word.startswith("PATH=") for word in typed)
        if name in _CHANGES_SEARCH or sets_path or each.joiner == "||":
            return None
        if not name or name in _BUILT_IN or each.inside[:-1] or not set(name).isdisjoint("$`{*~"):
            continue
        if "/" not in name:
            # Windows' cmd looks in the current folder too.
            is_local = os.name == "nt" and shutil.which(name, path=root)
            if not (is_local or shutil.which(name)):
                return name
        # An earlier step may build a program, so only the first step's path is looked for.
        elif root and not at and not shutil.which(os.path.join(root, each.folder, name)):
            return name
    return None
