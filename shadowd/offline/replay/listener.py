"""What listens to a replay's daemon, in place of the host and the store."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import Notice
from shadowd.domain.shadow import Shadow
from shadowd.domain.types import JsonObject
from shadowd.protocol.params import DEFAULT_SESSION
from shadowd.views.timeline import Timeline

Notify: TypeAlias = Callable[[str, JsonObject], None]


class ReplayListener:
    def __init__(self, title: str, notify: Notify | None, *, complete: bool) -> None:
        self._title = title
        self._names: dict[str, str] = {}
        self._notify = notify
        self._complete = complete
        self._timelines: dict[str, Timeline] = {}

    @property
    def timelines(self) -> list[Timeline]:
        """One for each session, and at least one."""
        return list(self._timelines.values()) or [Timeline(self._title)]

    def introduce(self, shadows: Sequence[Shadow]) -> None:
        """So that a Shadow goes by its name even if it never runs."""
        self._names = {shadow.id: shadow.name for shadow in shadows}

    def notify(self, method: str, params: JsonObject, *, droppable: bool = False) -> None:
        if self._notify:
            self._notify(method, params)

    async def request(self, method: str, params: JsonObject) -> object:
        raise ConnectionError("A replay has no host.")

    def note(self, session: SessionLabel, notice: Notice) -> None:
        if session.id not in self._timelines:
            named = "" if session.session_id == DEFAULT_SESSION else f" ({session.session_id})"
            self._timelines[session.id] = Timeline(
                self._title + named, complete=self._complete, names=self._names
            )
        self._timelines[session.id].add(notice)
