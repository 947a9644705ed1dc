"""Ranking by shared words. Chinese, Japanese and Korean are matched by pairs of characters."""

import math
import re
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

_K1, _B = 1.2, 0.75
_MAX_QUERY_TERMS = 48
_DOCUMENTS_A_TURN = 16

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_RUN = re.compile(f"([{_CJK}]+)|([^\\W_{_CJK}]+)")
_HUMP = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")
_FILLER = re.compile(r"an?|and|are|for|how|i|in|is|it|me|my|of|on|or|that|the|this|to|with")


class Index:
    """Slow to build, so build it in a thread. A query then only adds up stored weights."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._size = len(documents)
        counts = []
        for number, document in enumerate(documents):
            _give_way(number)
            counts.append(Counter(_terms(document, single_characters=True)))
        average = sum(count.total() for count in counts) / max(self._size, 1) or 1
        self._documents: dict[str, list[int]] = defaultdict(list)
        self._weights: dict[str, list[float]] = defaultdict(list)
        for number, count in enumerate(counts):
            _give_way(number)
            damping = _K1 * (1 - _B + _B * count.total() / average)
            for term, times in count.items():
                self._documents[term].append(number)
                self._weights[term].append(times * (_K1 + 1) / (times + damping))

    def rank(self, query: str) -> list[int]:
        """The documents that share a term with the query, best first."""
        known = {term for term in _terms(query) if term in self._documents}
        rarest = sorted(known, key=lambda term: (len(self._documents[term]), term))
        scores = [0.0] * self._size
        for term in rarest[:_MAX_QUERY_TERMS]:
            holders = self._documents[term]
            rarity = math.log(1 + (self._size - len(holders) + 0.5) / (len(holders) + 0.5))
            for number, weight in zip(holders, self._weights[term], strict=True):
                scores[number] += rarity * weight
        matching = [number for number, score in enumerate(scores) if score]
        return sorted(matching, key=scores.__getitem__, reverse=True)


def _terms(text: str, *, single_characters: bool = False) -> list[str]:
    """Documents also hold single characters, for the queries that are no longer than that."""
    terms = []
    for characters, word in _RUN.findall(unicodedata.normalize("NFKC", text)):
        if characters:
            terms += [characters[at : at + 2] for at in range(len(characters) - 1)]
            if single_characters or len(characters) == 1:
                terms += characters
            continue
        humps = _HUMP.findall(word) if word.isascii() and not word.islower() else ()
        for part in map(str.casefold, (word, *humps) if len(humps) > 1 else (word,)):
            if not _FILLER.fullmatch(part):
                terms.append(_ENDING.sub("", part))
    return terms


def _give_way(number: int) -> None:
    """Lets the event loop have the GIL."""
    if number % _DOCUMENTS_A_TURN == 0:
        time.sleep(0)
