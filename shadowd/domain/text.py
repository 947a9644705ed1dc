"""Text from users, agents and models, made safe for a terminal."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Python calls variation selectors and fillers printable, yet they show nothing and can carry text.
_BLANK_GLYPH = re.compile("[\u034f\u115f\u1160\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def plain(text: str) -> str:
    """Spell out the characters that could move the cursor, recolour or reorder a line."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int) -> str:
    """For a heading or a status line: plain, and cut to about `most` characters."""
    line = " ".join(text.split())
    return plain(line if len(line) <= most else f"{line[: most - 1]}…")


def escaped_line(text: str) -> str:
    """For a table or a list: plain and whole, with its newlines spelt out."""
    return plain(text).replace("\n", "\\n")


def visible(text: str) -> str:
    """One line in which every character shows, for text that a person is asked to approve."""
    return "".join(
        char if char.isprintable() and not _BLANK_GLYPH.match(char) else ascii(char)[1:-1]
        for char in text
    )
