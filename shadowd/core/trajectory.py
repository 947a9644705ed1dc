"""A session's numbered entries, and their rendering as text for a Shadow to read."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain

from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.entries import Block, Entry, EntryKind, Facts, Record
from shadowd.domain.messages import AgentMessage, Echo, Message, Prompt, Summary
from shadowd.domain.shadow import Capture, Context

_LABELS = {
    EntryKind.PROMPT: "USER",
    EntryKind.AGENT: "AGENT",
    EntryKind.SUMMARY: "SUMMARY",
    EntryKind.NOTE: "HOST",
    EntryKind.REPORT: "SHADOW",
}
_LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x85\u2028\u2029]")


def render_entry(entry: Entry) -> str:
    """An entry as text. Later lines are indented, so that no text can pose as another entry."""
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


MAX_FACTS = 1000
# This is twice a context window of a million tokens, so no model could read what is dropped.
MAX_VISIBLE_SIZE = 8_000_000
_ENTRY_OVERHEAD = 400
_PROMPTS_KEPT = 20
_EARLIER_PROMPTS = 1000

_TEXT_KINDS = {Prompt: EntryKind.PROMPT, Summary: EntryKind.SUMMARY, Echo: EntryKind.REPORT}
_CAPTURE_STARTS = {
    Capture.SINCE_COMPACTION: EntryKind.SUMMARY,
    Capture.SINCE_PROMPT: EntryKind.PROMPT,
}


class Trajectory:
    """The session's entries, kept in two lists.

    Model Shadows see the visible list, which is made of finished blocks followed by the newest
    entries (the tail). When the host compacts its history, that list is replaced. Checks see the
    other list (the facts), which survives a compaction.
    """

    def __init__(self) -> None:
        self.seq = 0
        self._blocks: list[Block] = []
        self._tail: list[Entry] = []
        self._size = 0
        self._facts: list[Entry] = []
        self._complete = True
        self._prompts: dict[str, Entry] = {}
        """The session's first and newest prompts, by their text. They survive a compaction."""

    def add(self, message: Message) -> tuple[Entry, ...]:
        """Add a message, and return the entries that it created or completed."""
        if not self._facts and isinstance(message, AgentMessage | Summary):
            self._complete = False
        if isinstance(message, ToolResult):
            return (self._add_result(message),)
        entries = self._number(message)
        for entry in entries:
            self._append(entry)
        return entries

    def replace(self, messages: Iterable[Message], *, keep_facts: bool) -> tuple[Entry, ...]:
        """Replace the visible entries with these messages, and return the new entries."""
        kept = (self._facts, self._complete) if keep_facts and self._facts else None
        self._blocks, self._tail, self._size = [], [], 0
        self._facts, self._complete = [], True
        self._prompts = self._prompts if keep_facts else {}
        for message in messages:
            self.add(message)
            if isinstance(message, Summary):
                self._complete = False
        if kept:
            self._facts, self._complete = kept
        return tuple(self._tail)

    def record(self, capture: Capture, context: Context, reviewed_seq: int = 0) -> Record:
        """What a model Shadow sees now. The tail becomes a finished block, which providers can
        cache."""
        if self._tail:
            self._blocks.append(make_block(self._tail))
            self._tail = []
        blocks = self._blocks
        earlier: tuple[Entry, ...] = ()
        if capture in _CAPTURE_STARTS:
            blocks = _from_last(_CAPTURE_STARTS[capture], blocks)
        elif capture is Capture.SINCE_REVIEW:
            blocks = _after(reviewed_seq, blocks)
            earlier = tuple(entry for entry in self._prompts.values() if entry.seq <= reviewed_seq)
        if context is Context.MINIMAL:
            blocks = [kept for block in blocks if (kept := _without_notes(block)).entries]
        return Record(tuple(blocks), earlier)

    def facts(self, since_seq: int) -> Facts:
        whole = self._complete and len(self._facts) <= MAX_FACTS
        return Facts(self._facts[-MAX_FACTS:], since_seq, whole)

    def _number(self, message: Message) -> tuple[Entry, ...]:
        assert not isinstance(message, ToolResult)
        if not isinstance(message, AgentMessage):
            kind = _TEXT_KINDS.get(type(message), EntryKind.NOTE)
            return (Entry(self._next_seq(), kind, message.text),)
        text = [Entry(self._next_seq(), EntryKind.AGENT, message.text)] if message.text else []
        return (*text, *(Entry(self._next_seq(), EntryKind.TOOL, call=c) for c in message.calls))

    def _next_seq(self) -> int:
        self.seq += 1
        return self.seq

    def _append(self, entry: Entry) -> None:
        self._tail.append(entry)
        self._facts.append(entry)
        if len(self._facts) >= 2 * MAX_FACTS:
            del self._facts[:-MAX_FACTS]
            self._complete = False
        if entry.kind is EntryKind.PROMPT:
            self._prompts.setdefault(entry.text, entry)
            if len(self._prompts) > _EARLIER_PROMPTS:
                del self._prompts[list(self._prompts)[_PROMPTS_KEPT]]
        self._size += _size(entry)
        if self._size > MAX_VISIBLE_SIZE:
            self._forget_older_half()

    def _add_result(self, result: ToolResult) -> Entry:
        fact = _complete_call(self._facts, result)
        if fact is None:
            # The call for this result is missing, so the checks can no longer assume they saw
            # everything.
            self._complete = False
        if entry := _complete_call(self._tail, result) or self._complete_sealed(result) or fact:
            return entry
        seq = self._next_seq()
        # Give the unknown call a unique digest, so that it never counts as a repeat of another.
        call = ToolCall(id=result.call_id, name="unknown", digest=f"unknown-{seq}")
        entry = Entry(seq, EntryKind.TOOL, call=call, result=result)
        self._append(entry)
        return entry

    def _complete_sealed(self, result: ToolResult) -> Entry | None:
        """Add a result to a call in a finished block. A run may finish a block in mid-turn."""
        for back, block in enumerate(self._blocks[:-17:-1], start=1):
            entries = list(block.entries[-MAX_FACTS:])
            if entry := _complete_call(entries, result):
                self._blocks[-back] = make_block((*block.entries[:-MAX_FACTS], *entries))
                return entry
        return None

    def _forget_older_half(self) -> None:
        older = [*chain.from_iterable(block.entries for block in self._blocks), *self._tail]
        newer: list[Entry] = []
        room = MAX_VISIBLE_SIZE // 2
        while len(older) > 1 and room > 0:
            newer.append(older.pop())
            room -= _size(newer[-1])
        prompts = [entry for entry in older[:-1] if entry.kind is EntryKind.PROMPT]
        gap = Entry(older[-1].seq, EntryKind.NOTE, "Older entries are left out, but for prompts.")
        self._blocks, self._tail = [], [*prompts[-_PROMPTS_KEPT:], gap, *reversed(newer)]
        self._size = sum(map(_size, self._tail))


def _size(entry: Entry) -> int:
    if entry.call is None:
        return _ENTRY_OVERHEAD + len(entry.text)
    # An edit's text is held twice: as its arguments, and as its diff.
    return _ENTRY_OVERHEAD + len(entry.call.arguments) * (2 if entry.call.diffs else 1)


def _complete_call(entries: list[Entry], result: ToolResult) -> Entry | None:
    for index in range(len(entries) - 1, max(len(entries) - MAX_FACTS, 0) - 1, -1):
        entry = entries[index]
        if entry.call and entry.call.id == result.call_id and entry.result is None:
            entries[index] = Entry(entry.seq, entry.kind, call=entry.call, result=result)
            return entries[index]
    return None


def _from_last(kind: EntryKind, blocks: Sequence[Block]) -> list[Block]:
    for index in reversed(range(len(blocks))):
        entries = blocks[index].entries
        for start in reversed(range(len(entries))):
            if entries[start].kind is kind:
                return [make_block(entries[start:]), *blocks[index + 1 :]]
    return list(blocks)


def _after(seq: int, blocks: Sequence[Block]) -> list[Block]:
    start = bisect_right(blocks, seq, key=lambda block: block.entries[-1].seq)
    newer = list(blocks[start:])
    if newer and newer[0].entries[0].seq <= seq:
        newer[0] = make_block(entry for entry in newer[0].entries if entry.seq > seq)
    return newer


def _without_notes(block: Block) -> Block:
    entries = [entry for entry in block.entries if entry.kind is not EntryKind.NOTE]
    return block if len(entries) == len(block.entries) else make_block(entries)
