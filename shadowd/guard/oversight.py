"""Notices a call that would change shadowd's own files, which only the person may allow."""

import os
from collections.abc import Iterator

from shadowd.definitions.home import Home
from shadowd.definitions.repository import LAYER_FOLDER
from shadowd.domain.text import code_span
from shadowd.guard.calls import Call, absolute, is_within
from shadowd.guard.stakes import Gravity, Stake
from shadowd.intake.shell_calls import only_looks
from shadowd.shell.programs import program

_MOST_WORDS = 200
# The programs below can name shadowd's folders without changing them. Any files that they do write
# are already in `call.writes`.
_JUDGED_ELSEWHERE = ("shadowd", "cp", "rsync", "git")


def oversight_stakes(call: Call, home: Home, root: str) -> list[Stake]:
    folders = {str(home.config_dir), str(home.state_dir)}
    folders |= set(map(os.path.realpath, folders))
    # If the project itself is inside one of shadowd's folders, that folder is not protected.
    # Otherwise every edit in the project would be stopped.
    folders = {folder for folder in folders if not is_within(root, folder)}
    for path in (*call.writes[:_MOST_WORDS], *_named(call, folders)):
        if any(is_within(path, folder) for folder in folders) or _is_in_layer(path):
            effect = f"would change {code_span(path)}, which controls how shadowd watches"
            return [Stake(Gravity.FINAL, effect)]
    return []


def _named(call: Call, folders: set[str]) -> Iterator[str]:
    """Yields the paths passed to programs that may write, including paths in inline code."""
    for command in call.commands[:_MOST_WORDS]:
        words = command.words
        if not words or only_looks(words) or program(words[0]) in _JUDGED_ELSEWHERE:
            continue
        if program(words[0]) == "sqlite3" and words[-1].lstrip().lower().startswith("select"):
            continue
        for word in words[1:_MOST_WORDS]:
            if not word.startswith("-") and LAYER_FOLDER not in word:
                yield absolute(command.folder, word)
        if program(words[0]) in ("python", "node", "ruby", "perl"):
            code = f"{words[-1]} {command.stdin or ''}".replace("~", os.path.expanduser("~"), 50)
            yield from (folder for folder in folders if folder + os.sep in code)


def _is_in_layer(path: str) -> bool:
    """Whether a path is in a project's `.shadowd/` folder. Any change there makes the folder
    untrusted, which turns its Shadows off."""
    above, found, below = f"{path}{os.sep}".partition(f"{os.sep}{LAYER_FOLDER}{os.sep}")
    return bool(found) and (os.path.isdir(above + found) or below.startswith("config.json"))
