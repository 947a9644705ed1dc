"""Working with text: decoding it, matching it, and making it safe for a terminal or a shell."""

import re
import shlex
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import webencodings


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern on first use, which keeps start-up fast.

    ASCII mode is faster, and it puts a word boundary between Chinese and Latin letters.
    """
    return re.compile(pattern, re.ASCII)


_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Python calls variation selectors and fillers printable, yet they show nothing and can carry text.
_BLANK_GLYPH = re.compile("[\u034f\u115f\u1160\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def plain(text: str) -> str:
    """Escape the control characters that could move the cursor, recolour or reorder a line."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int) -> str:
    """The text as one safe line of about `most` characters, for a heading or a status line."""
    line = " ".join(text.split())
    return plain(line if len(line) <= most else f"{line[: most - 1]}…")


def escaped_line(text: str) -> str:
    """The whole text as one safe line, with `\\n` for each newline, for a table or a list."""
    return plain(text).replace("\n", "\\n")


def visible(text: str) -> str:
    """One line in which every character shows, for text that a person is asked to approve."""
    return "".join(
        char if char.isprintable() and not _BLANK_GLYPH.match(char) else ascii(char)[1:-1]
        for char in text
    )


def letters(text: str) -> str:
    """The text without case, spaces and punctuation, for comparing a quote with its source."""
    return re.sub(r"\W", "", text.casefold())


def code_span(text: str) -> str:
    """Mark text as code in Markdown, even if it has a backtick."""
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def count(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 run" or "2,000 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ago(seconds: float) -> str:
    """Say how long ago something happened, such as "3 hours ago"."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "under a minute ago"


class Decoded(NamedTuple):
    text: str
    """The text, without the byte-order mark."""
    codec: str
    mark: bytes

    def encode(self, text: str, errors: str) -> bytes:
        """Encode new text with the same codec and byte-order mark as this file had."""
        return self.mark + text.encode(self.codec, errors)


def decode(data: bytes, errors: str = "replace") -> Decoded:
    text, encoding = webencodings.decode(data, webencodings.UTF8, errors)
    mark = "\ufeff".encode(encoding.name)
    return Decoded(text, encoding.name, mark if data.startswith(mark) else b"")


ON_WINDOWS = sys.platform == "win32"
# Words that need no quotes. `-x.py` is not one, since PowerShell would split it at the dot.
_BARE = re.compile(r"[\w./][\w./:-]*|-[\w-]+")
# Between double quotes, each of these means something to cmd, PowerShell or Git Bash.
_UNQUOTABLE = re.compile('[$`"%!\u201c-\u201e]')


def command_text(words: Iterable[str], files: Iterable[str] = ()) -> str:
    """Quote a command for the user's shell. On Windows it works in cmd, PowerShell and Git Bash.

    `files` are arguments of `shadowd restore`, which understands the escapes that they get here.
    """
    if not ON_WINDOWS:
        return shlex.join([*words, *map(visible, files)])
    spelt = (*(word.replace("\\", "/") for word in words), *map(spelt_out, files))
    return " ".join(map(_quoted, spelt))


def shadowd_command(words: Iterable[str], home: Path | None) -> str:
    """A `shadowd` command line to show to a person. Pass None as `home` for the default home."""
    return command_text(["shadowd", *words, *(["--home", str(home)] if home else [])])


def spelt_out(name: str) -> str:
    """Replace each character that no quoting protects in all Windows shells with its code."""
    return _UNQUOTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", name)


def _quoted(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    return shlex.quote(word) if _UNQUOTABLE.search(word) else f'"{word}"'


def shadow_label(shadow_id: str, name: str) -> str:
    """The Shadow's name for a list, followed by its id, which commands and files use."""
    return f"{name} ({shadow_id})" if name and name != shadow_id else shadow_id
