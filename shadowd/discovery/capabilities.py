"""A session's capabilities, ready to be searched and to be shown to a model."""

import json
from collections.abc import Iterable
from functools import cached_property

from shadowd.discovery.bm25 import Index
from shadowd.domain.host import Capability

_MAX_DESCRIPTION_CHARS = 1024


class CapabilityCatalog:
    """Keep it while the capabilities stay the same: it holds their index. Its methods block."""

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
        """All of them if they fit, in an order that caches well. Else the best matches first."""
        whole = _fitting(self.all, max_chars)
        if len(whole) == len(self.all):
            return whole
        return _fitting(dict.fromkeys((*self.rank(query), *self.all)), max_chars)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """In lower case, and without the `kind:` that an id may start with."""
        return tuple(each.id.casefold().removeprefix(f"{each.kind}:") for each in self.all)

    @cached_property
    def _index(self) -> Index:
        # A word in the name counts twice.
        return Index([f"{each.id} {each.id} {description(each)}" for each in self.all])


def description(capability: Capability) -> str:
    return " ".join(capability.description[:_MAX_DESCRIPTION_CHARS].split())


def listing_line(capability: Capability) -> str:
    """JSON, so that no description can pose as another entry."""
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
