"""The catalog of the agent's skills and tools, its keyword search, and finding skills on disk."""

import json
import math
import os
import re
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from shadowd.definitions.frontmatter import FrontMatter, split
from shadowd.definitions.repository import is_top
from shadowd.definitions.source import Source, UnreadableError, read_source
from shadowd.domain.host import Capability, CapabilityKind
from shadowd.domain.types import JsonObject
from shadowd.masking.text import mask

_K1, _B = 1.2, 0.75
_MAX_QUERY_TERMS = 48
_DOCUMENTS_PER_GIL_RELEASE = 16

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_CJK_OR_WORD = re.compile(f"([{_CJK}]+)|([^\\W_{_CJK}]+)")
_CAMEL_CASE_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")
_STOP_WORD = re.compile(r"an?|and|are|for|how|i|in|is|it|me|my|of|on|or|that|the|this|to|with")


class Bm25Index:
    """A BM25 keyword index. Building it is slow, so do that in a thread. Queries are fast."""

    def __init__(self, documents: Sequence[str]) -> None:
        self._size = len(documents)
        counts = []
        for number, document in enumerate(documents):
            _release_gil(number)
            counts.append(Counter(_terms(document, single_characters=True)))
        average = sum(count.total() for count in counts) / max(self._size, 1) or 1
        self._documents: dict[str, list[int]] = defaultdict(list)
        self._weights: dict[str, list[float]] = defaultdict(list)
        for number, count in enumerate(counts):
            _release_gil(number)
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
            documents = self._documents[term]
            rarity = math.log(1 + (self._size - len(documents) + 0.5) / (len(documents) + 0.5))
            for number, weight in zip(documents, self._weights[term], strict=True):
                scores[number] += rarity * weight
        matching = [number for number, score in enumerate(scores) if score]
        return sorted(matching, key=scores.__getitem__, reverse=True)


def _terms(text: str, *, single_characters: bool = False) -> list[str]:
    """Split text into search terms: stemmed words, and pairs of CJK characters.

    Documents are indexed with `single_characters`, so that a one-character query can match.
    """
    terms = []
    for characters, word in _CJK_OR_WORD.findall(unicodedata.normalize("NFKC", text)):
        if characters:
            terms += [characters[at : at + 2] for at in range(len(characters) - 1)]
            if single_characters or len(characters) == 1:
                terms += characters
            continue
        parts = _CAMEL_CASE_PART.findall(word) if word.isascii() and not word.islower() else ()
        for part in map(str.casefold, (word, *parts) if len(parts) > 1 else (word,)):
            if not _STOP_WORD.fullmatch(part):
                terms.append(_ENDING.sub("", part))
    return terms


def _release_gil(number: int) -> None:
    """Pause now and then, so that the event loop's thread can run."""
    if number % _DOCUMENTS_PER_GIL_RELEASE == 0:
        time.sleep(0)


_MAX_DESCRIPTION_CHARS = 1024


class CapabilityCatalog:
    """The capabilities and their search index. Its methods are slow, so call them in a thread."""

    def __init__(self, capabilities: Iterable[Capability]) -> None:
        self.given = tuple(capabilities)
        self.by_id = {capability.id: capability for capability in self.given}
        self.all = tuple(self.by_id.values())

    @cached_property
    def folded_ids(self) -> frozenset[str]:
        return frozenset(capability.id.casefold() for capability in self.all)

    def rank(self, query: str) -> list[Capability]:
        return [self.all[number] for number in self._index.rank(query)]

    def shortlist(self, query: str, max_chars: int) -> list[Capability]:
        """Return all capabilities in a stable order if they fit, or else the best matches."""
        whole = _fitting(self.all, max_chars)
        if len(whole) == len(self.all):
            return whole
        return _fitting(dict.fromkeys((*self.rank(query), *self.all)), max_chars)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The ids in lower case, without any `kind:` prefix."""
        return tuple(each.id.casefold().removeprefix(f"{each.kind}:") for each in self.all)

    @cached_property
    def _index(self) -> Bm25Index:
        # The id is repeated so that its words count twice as much as the description's.
        return Bm25Index([f"{each.id} {each.id} {description(each)}" for each in self.all])


def description(capability: Capability) -> str:
    return " ".join(capability.description[:_MAX_DESCRIPTION_CHARS].split())


def listing_line(capability: Capability) -> str:
    """Render a capability as one line of JSON, so its description cannot pose as another entry."""
    fields = {"id": capability.id, "description": description(capability), "path": capability.path}
    return json.dumps({key: value for key, value in fields.items() if value}, ensure_ascii=False)


def _fitting(capabilities: Iterable[Capability], room: int) -> list[Capability]:
    fitting = []
    for capability in capabilities:
        room -= len(listing_line(capability)) + 1
        if room < 0:
            break
        fitting.append(capability)
    return fitting


_IN_PROJECT = (".agents", ".claude", ".codex", ".pi", ".opencode")
_IN_HOME = (".agents", ".claude", ".codex", ".pi/agent", ".config/opencode")
_MAX_SKILLS = 1000
_PLAIN_FIELD = re.compile(r"""^([\w-]+): +["']?(\w.*?)["']?$""", re.MULTILINE)


def find_skills(cwd: str | None) -> tuple[Capability, ...]:
    """Read skills from disk, for hosts that list none. On a name clash, the nearest one wins."""
    skills: dict[str, Capability] = {}
    for file in islice(_skill_files(cwd), _MAX_SKILLS):
        try:
            status = file.stat()
        except OSError:
            continue
        if skill := _skill(file, (status.st_mtime_ns, status.st_size)):
            skills.setdefault(skill.id, skill)
    return tuple(skills.values())


def _skill_files(cwd: str | None) -> Iterator[Path]:
    folders = [base / name for base in _project_levels(cwd) for name in _IN_PROJECT]
    folders += [Path(os.path.expanduser("~"), name) for name in _IN_HOME]
    for folder in folders:
        try:
            names = sorted(os.listdir(folder / "skills"))
        except OSError:
            continue
        yield from (folder / "skills" / name / "SKILL.md" for name in names)


def _project_levels(cwd: str | None) -> list[Path]:
    """The folders from `cwd` up to the top of its repository."""
    levels = [Path(cwd), *Path(cwd).parents] if cwd else []
    top = next((at for at, path in enumerate(levels) if is_top(path)), 0)
    return levels[: top + 1]


@lru_cache(maxsize=_MAX_SKILLS)
def _skill(file: Path, _version: tuple[int, int]) -> Capability | None:
    """Parse a SKILL.md, or return None if it is invalid or hidden from models.

    `_version` is only there to invalidate the cache when the file changes.
    """
    source = read_source(str(file))
    try:
        fields = _fields(source) if source else {}
    except UnreadableError:
        return None
    name, description = fields.get("name") or file.parent.name, fields.get("description")
    if not isinstance(name, str) or not isinstance(description, str):
        return None
    if str(fields.get("disable-model-invocation")).lower() == "true":
        return None
    return Capability(f"skill:{name}", CapabilityKind.SKILL, mask(description.strip()), str(file))


def _fields(source: Source) -> JsonObject:
    try:
        return FrontMatter(source).document.data
    except UnreadableError:
        # People write `description: Use when: ...`, which is invalid YAML but clear enough to read.
        return dict(_PLAIN_FIELD.findall(split(source).yaml))
