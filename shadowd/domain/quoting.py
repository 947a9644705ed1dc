"""A command line for a person or an agent to run, in a shell that we do not choose."""

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

ON_WINDOWS = sys.platform == "win32"
# PowerShell would take `-x.py` for two words.
_BARE = re.compile(r"[\w./][\w./:-]*|-[\w-]+")
# Between double quotes, each of these means something to cmd, PowerShell or Git Bash.
_UNQUOTABLE = re.compile('[$`"%!\u201c-\u201e]')


def command_text(words: Iterable[str], files: Iterable[str] = ()) -> str:
    """On Windows it suits cmd, PowerShell and Git Bash alike. `files` are for `shadowd restore`."""
    if not ON_WINDOWS:
        return shlex.join([*words, *files])
    spelt = (*(word.replace("\\", "/") for word in words), *map(spelt_out, files))
    return " ".join(map(_quoted, spelt))


def shadowd_command(words: Iterable[str], home: Path | None) -> str:
    """One of our own commands. `home` is None where it is the usual one."""
    return command_text(["shadowd", *words, *(["--home", str(home)] if home else [])])


def spelt_out(name: str) -> str:
    """With a code in place of each character that no quoting protects in all three shells."""
    return _UNQUOTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", name)


def _quoted(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    return shlex.quote(word) if _UNQUOTABLE.search(word) else f'"{word}"'
