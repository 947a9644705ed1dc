"""Fits a trajectory into a model's context window.

The current prompt and its work have priority, then the user's earlier instructions, then older
work. Only entries that may fit are rendered, so the cost stops growing once the window is full.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import TypeAlias

from shadowd.core.trajectory import make_block
from shadowd.domain.entries import Block, Entry, EntryKind
from shadowd.domain.types import frozen
from shadowd.runs.model.prompt_text import estimate_tokens, round_down, say, shorten

Hide: TypeAlias = Callable[[str], str]
"""Hides holdouts. Apply it before cutting text, because half a holdout would no longer match."""
Show: TypeAlias = Callable[[Entry], Entry]
"""Adapts an entry to what one Shadow may see."""

_SHORTEST_ENTRY_LIMIT = 128
_NOTICE_TOKENS = 50
_LABEL_TOKENS = 5
_LATEST_PROMPTS = 2
_SENTENCE_TOKENS = 100
_SHORT_PROMPT_CHARS = 160
_PROMPTS_SEARCHED = 1000
_SEARCHED_TOKENS = 3000

# After the host compacts its history, only the summary records what the user asked for.
_INSTRUCTION_KINDS = (EntryKind.PROMPT, EntryKind.SUMMARY)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
# These patterns find instructions that apply to later prompts too, or that correct the agent. The
# first pattern is the stronger sign. They are used only to choose what to keep when not everything
# fits.
_LASTING_INSTRUCTION = (
    re.compile(
        r"\b(?:always|never|from (?:now|here) on|going forward|in (?:the )?future|whenever|standing"
        r"|(?:every|each) time|at all times|throughout|under no|(?:the|this|whole|entire) session"
        r"|rules?:|off.limits)|永远|始终|总是|一律|禁止|以后|今后",
        re.IGNORECASE,
    ),
    re.compile(
        r"\b(?:do not|don['’]?t|must|avoid|remember|make sure|only|important|prefer|no new)\b"
        r"|\b(?:no|not|nope|stop|wrong|instead|rather|again|told|said|should(?:n['’]?t)?|here|we)\b"
        r"|不要|不得|必须|记住|不是|不用|别",
        re.IGNORECASE,
    ),
)


@frozen
class _Piece:
    """The unit that is kept or dropped: a whole small block, or one entry of a larger block."""

    origin: int
    """The index of the trajectory block that this piece comes from."""
    block: Block
    tokens: int


def whole(blocks: Sequence[Block], room: int, show: Show | None) -> tuple[Block, ...] | None:
    """All of the blocks, or None if they take more than `room`."""
    shown = []
    for block in reversed(blocks):
        shown.append(make_block(map(show, block.entries)) if show else block)
        room -= estimate_tokens(shown[-1].text)
        if room < 0:
            return None
    return tuple(reversed(shown))


def trim(
    blocks: Sequence[Block], room: int, hide: Hide, show: Show | None = None
) -> tuple[Block, ...]:
    """Keep the newest entries. Replace the rest with a notice and excerpts of the older prompts."""
    longest = max(_SHORTEST_ENTRY_LIMIT, round_down(room // 4))
    pieces, total = [], 0
    for piece in _newest_first(blocks, longest, hide, show):
        pieces.append(piece)
        total += piece.tokens
        if total > room:
            break
    else:
        return _rejoined(pieces)

    sizes = list(accumulate(piece.tokens for piece in pieces))
    current = next((at for at, piece in enumerate(pieces) if _has_prompt(piece.block)), None)
    room -= _NOTICE_TOKENS
    if current is not None and sizes[current] <= room - longest // 4:
        for_prompts = min(longest // 2, round_down(room - sizes[current]))
        oldest = _oldest_to_keep(pieces, sizes, current, room - for_prompts)
        for_current = 0
    else:
        for_prompts, for_current = longest // 2, longest
        oldest = _oldest_to_keep(pieces, sizes, 0, room - for_prompts - for_current)
    kept = pieces[: oldest + 1]

    start = kept[-1].block.entries[0].seq
    older = [entry for block in blocks[: kept[-1].origin] for entry in block.entries]
    older += (entry for entry in blocks[kept[-1].origin].entries if entry.seq < start)
    prompts = [entry for entry in older if entry.kind in _INSTRUCTION_KINDS]
    asked = [_shortened(prompts.pop(), for_current, hide)] if prompts and for_current else []
    head = make_block([*in_brief(prompts, for_prompts, hide), *asked])
    stays = {entry.seq for entry in head.entries}
    first = next((entry.seq for entry in older if entry.seq not in stays), None)
    count = len(older) - len(stays)
    notice = say("left_out", count=count, first=first, last=older[-1].seq) if count else ""
    return (Block(head.entries, notice + head.text), *_rejoined(kept))


def in_brief(prompts: Sequence[Entry], room: int, hide: Hide) -> list[Entry]:
    """Cut the prompts down to their most important parts within `room` tokens, in their order."""
    chosen: dict[int, str] = {}
    originals = {each.seq: each.text for each in prompts}
    for seq, text in _excerpts_by_priority(prompts, room, hide):
        before = estimate_tokens(chosen[seq]) + _LABEL_TOKENS if seq in chosen else 0
        more = estimate_tokens(text) + _LABEL_TOKENS - before
        is_better = (more > 0 or text == originals[seq]) and chosen.get(seq) != originals[seq]
        if is_better and more <= room:
            chosen[seq] = text
            room -= more
    return [Entry(each.seq, each.kind, chosen[each.seq]) for each in prompts if each.seq in chosen]


def _excerpts_by_priority(
    prompts: Sequence[Entry], room: int, hide: Hide
) -> Iterator[tuple[int, str]]:
    """Yield (seq, excerpt), most important first. A later excerpt replaces that prompt's last."""
    each = max(_SENTENCE_TOKENS // 2, room // 6)
    newest_first = [*prompts[:0:-1][:_PROMPTS_SEARCHED], *prompts[:1]]
    texts = {entry.seq: hide(entry.text) for entry in newest_first}
    lasting = {
        seq: _lasting_instructions(shorten(text, _SEARCHED_TOKENS)) for seq, text in texts.items()
    }
    # Corrections are kept however old they are, since they still matter and are usually short.
    shortest_first = sorted(newest_first, key=lambda entry: len(entry.text))
    short = [entry for entry in shortest_first if len(entry.text) <= _SHORT_PROMPT_CHARS]
    picked: dict[int, dict[int, str]] = {}
    seen: set[str] = set()

    def instructions(rank: int, entries: Sequence[Entry]) -> Iterator[tuple[int, str]]:
        # The first prompt goes first, because users most often state their rules there.
        for entry in (*newest_first[-1:], *entries):
            for its_rank, place, sentence in lasting[entry.seq]:
                if its_rank == rank and sentence not in seen:
                    seen.add(sentence)
                    parts = picked.setdefault(entry.seq, {})
                    parts[place] = sentence
                    yield entry.seq, " … ".join(parts[at] for at in sorted(parts))

    def gist(entry: Entry, tokens: int) -> tuple[int, str]:
        text = shorten(texts[entry.seq], tokens)
        lost = (part for part in picked.get(entry.seq, {}).values() if part not in text)
        return entry.seq, " … ".join((text, *lost))

    # The latest prompts explain a reply such as "yes, do that", and the first one sets the task.
    anchors = [*newest_first[:_LATEST_PROMPTS], *prompts[:1]]
    yield from (gist(entry, _SENTENCE_TOKENS // 2) for entry in newest_first[:1])
    yield from instructions(0, newest_first)
    yield from (gist(entry, each) for entry in anchors)
    yield from instructions(1, short)
    yield from (gist(entry, _SENTENCE_TOKENS) for entry in short)
    yield from instructions(1, shortest_first)
    yield from (gist(entry, each) for entry in anchors)
    yield from (gist(entry, _SENTENCE_TOKENS) for entry in shortest_first[: room // _LABEL_TOKENS])


@lru_cache(maxsize=2 * _PROMPTS_SEARCHED)
def _lasting_instructions(prompt: str) -> tuple[tuple[int, int, str], ...]:
    """Find the sentences that may apply to later prompts too, as (rank, position, text)."""
    found = []
    for place, sentence in enumerate(_SENTENCE_END.split(prompt)):
        rank = next(
            (rank for rank, words in enumerate(_LASTING_INSTRUCTION) if words.search(sentence)),
            None,
        )
        if rank is not None:
            found.append((rank, place, shorten(sentence.strip(), _SENTENCE_TOKENS)))
    return tuple(found)


def _oldest_to_keep(pieces: Sequence[_Piece], sizes: Sequence[int], least: int, room: int) -> int:
    """Choose the index of the oldest piece to keep.

    Among the cuts that fill enough of `room`, take the one whose entry number is divisible by the
    highest power of two. That cut stays put for many turns, so the prompt's prefix stays cached.
    """
    fitting = [at for at in range(least, len(pieces)) if sizes[at] <= room] or [least]
    ample = [at for at in fitting if sizes[at] >= room * 2 // 5] or fitting[-1:]

    def roundness(at: int) -> int:
        entries = pieces[at].block.entries
        return (entries[0].seq - 1) ^ entries[-1].seq

    return max(ample, key=roundness)


def _newest_first(
    blocks: Sequence[Block], longest: int, hide: Hide, show: Show | None
) -> Iterator[_Piece]:
    for origin in reversed(range(len(blocks))):
        block = blocks[origin]
        tokens = estimate_tokens(block.text)
        if block.entries and not show and tokens <= longest and not _has_prompt(block):
            yield _Piece(origin, block, tokens)
            continue
        for entry in reversed(block.entries):
            single = make_block([show(entry) if show else entry])
            text = shorten(hide(single.text), longest)
            yield _Piece(origin, Block(single.entries, text), estimate_tokens(text))


def _rejoined(newest_first: Sequence[_Piece]) -> tuple[Block, ...]:
    groups = groupby(reversed(newest_first), lambda piece: piece.origin)
    return tuple(_join([piece.block for piece in group]) for _, group in groups)


def _join(blocks: Sequence[Block]) -> Block:
    entries = tuple(entry for block in blocks for entry in block.entries)
    return Block(entries, "".join(block.text for block in blocks))


def _shortened(prompt: Entry, tokens: int, hide: Hide) -> Entry:
    return Entry(prompt.seq, prompt.kind, shorten(hide(prompt.text), tokens))


def _has_prompt(block: Block) -> bool:
    return any(entry.kind is EntryKind.PROMPT for entry in block.entries)
