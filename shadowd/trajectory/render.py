"""Entries as the quoted text that a Shadow reads."""

import re
from collections.abc import Iterable

from shadowd.domain.entries import Block, Entry, EntryKind

_LABELS = {
    EntryKind.PROMPT: "USER",
    EntryKind.AGENT: "AGENT",
    EntryKind.SUMMARY: "SUMMARY",
    EntryKind.NOTE: "HOST",
    EntryKind.REPORT: "SHADOW",
}
_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x85\u2028\u2029]")


def render_entry(entry: Entry) -> str:
    """Only an entry's first line starts in column 0, so no text can pose as another entry."""
    return f"#{entry.seq} " + _LINE_BREAK.sub("\n  ", _describe(entry))


def make_block(entries: Iterable[Entry]) -> Block:
    held = tuple(entries)
    return Block(held, "".join(f"{render_entry(entry)}\n" for entry in held))


def _describe(entry: Entry) -> str:
    call, result = entry.call, entry.result
    if call is None:
        return f"{_LABELS[entry.kind]} {entry.text}"
    line = f"TOOL {call.name}({call.shown}) · {result.summary if result else 'no result'}"
    return f"{line}\n{result.excerpt}" if result and result.excerpt else line
