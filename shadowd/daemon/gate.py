"""Holds a session's tool calls while the guard decides, and tells of each call that it stops.

The agent waits here, so nothing goes through the scheduler, and every wait has a bound.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import trio

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.core.triggers import matches_model
from shadowd.definitions.home import Home
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.codes import Permission, Trigger
from shadowd.domain.messages import Prompt
from shadowd.domain.notices import CallDecided, StillDeciding
from shadowd.domain.shadow import Shadow, ShadowKind
from shadowd.guard.calls import Call
from shadowd.guard.guard import Answer, Guard

if TYPE_CHECKING:
    from shadowd.daemon.live import LiveSession

_SNAPSHOT_SECONDS = 0.25
_SIGN_OF_LIFE_SECONDS = 1
_INTERRUPTED = Answer(Permission.DENY, "The agent was interrupted before this call ran.")


@dataclass(slots=True, eq=False)
class HeldCall:
    """A call that waits for its decision."""

    call: Call
    masked: ToolCall
    deadline: float
    """When the host needs its answer, on trio's clock."""
    why: str = ""
    """What the person is told while the call waits."""
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)


class Gate:
    def __init__(self, live: "LiveSession", home: Home) -> None:
        self._live = live
        self._home = home
        self._guard = self._new_guard()
        self._held: list[HeldCall] = []
        self._running: set[str] = set()
        # The core's epoch will not do: a rewind raises it too, and is nobody's consent.
        self._prompts = 0

    def decide(
        self, masked: ToolCall, arguments: object, cwd: str | None, seconds: float
    ) -> Answer | Callable[[], Awaitable[Answer]]:
        """Returns the answer if there is nothing to wait for, or else a function to await."""
        call = self._guard.read(masked.id, masked.name, arguments, cwd)
        shadows = self._shadows()
        has_rules = any(shadow.kind is ShadowKind.PATTERN for shadow in shadows)
        if call.only_reads and not (has_rules or masked.may_write):
            self._start(masked, cwd)
            return Answer()
        held = HeldCall(call, masked, trio.current_time() + seconds)
        self._held.append(held)
        return partial(self._hold, held, shadows, cwd)

    def observe(self, event: events.Event, _effects: Sequence[Effect]) -> None:
        if type(event) is ToolResult:
            self._end({event.call_id})
        elif type(event) is events.Aborted:
            self._end(self._running | {held.call.id for held in self._held})
        elif type(event) is events.TurnEnded:
            # No host reports the results of a sub-agent's calls.
            self._end(set(self._running))
        elif type(event) is Prompt:
            self._prompts += 1
        elif type(event) is events.Described and event.setting.root != self._root:
            self._guard = self._new_guard()

    def _new_guard(self) -> Guard:
        self._root = self._live.view.setting.root
        return Guard(self._home, self._root or "", self._live.agents_files)

    def _shadows(self) -> list[Shadow]:
        view = self._live.view
        return [
            shadow
            for shadow in view.shadows.values()
            if Trigger.BEFORE_TOOL in shadow.triggers
            and shadow.enabled
            and view.config.enabled
            and shadow.id not in view.muted
            and matches_model(shadow, view.setting.model)
        ]

    async def _hold(self, held: HeldCall, shadows: Sequence[Shadow], cwd: str | None) -> Answer:
        answer = _INTERRUPTED
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._show_life, held)
                with held.scope:
                    answer = await self._judge(held, shadows)
                    self._tell(held.masked, answer)
                    # A refused call gets a result too, which must not claim what others saved.
                    self._start(held.masked, cwd)
                    if held.masked.may_write and answer.decision is not Permission.DENY:
                        await self._await_snapshot()
                nursery.cancel_scope.cancel()
        finally:
            self._held.remove(held)
        return answer

    async def _judge(self, held: HeldCall, shadows: Sequence[Shadow]) -> Answer:
        if held.call.looks_destructive and shadows:
            # The last snapshot says which of the files at stake are the agent's own.
            await self._await_snapshot()
        can_ask = self._live.view.traits.can_ask
        return await self._guard.decide(held.call, shadows, can_ask=can_ask, epoch=self._prompts)

    async def _show_life(self, held: HeldCall) -> None:
        """Lets the host tell a slow decision from a frozen daemon."""
        while True:
            await trio.sleep(_SIGN_OF_LIFE_SECONDS)
            self._live.announcer.announce(StillDeciding(held.call.id, held.why))

    async def _await_snapshot(self) -> None:
        if self._live.awaits_snapshot:
            with trio.move_on_after(_SNAPSHOT_SECONDS):
                await self._live.snapshot_taken()

    def _tell(self, call: ToolCall, answer: Answer) -> None:
        if answer.notice:
            decided = CallDecided(
                call, answer.decision, answer.shadow_id, answer.reason, answer.notice
            )
            self._live.announcer.announce(decided)

    def _start(self, call: ToolCall, cwd: str | None) -> None:
        self._running.add(call.id)
        self._live.feed(events.CallStarting(call, cwd))

    def _end(self, call_ids: set[str]) -> None:
        """A call that ends while it is held was given up by the host, so it gets no decision."""
        self._running -= call_ids
        for call_id in call_ids:
            self._guard.call_ended(call_id)
        for held in self._held:
            if held.call.id in call_ids:
                held.scope.cancel()
