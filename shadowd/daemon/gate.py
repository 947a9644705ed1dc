"""Holds a session's tool calls while the guard decides, and announces each call that it stops.

The agent is waiting for the decision, so the scheduler is bypassed and every wait has a time limit.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import trio

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.core.triggers import matches_model
from shadowd.definitions.home import Home
from shadowd.domain.calls import ToolCall, ToolResult
from shadowd.domain.codes import Permission, Trigger
from shadowd.domain.errors import UnavailableError
from shadowd.domain.messages import Prompt
from shadowd.domain.notices import CallDecided, StillDeciding
from shadowd.domain.shadow import Shadow
from shadowd.guard.calls import Call
from shadowd.guard.guard import CallDecision, Guard, cleaned
from shadowd.store.rules import open_questions
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.daemon.live import LiveSession
    from shadowd.daemon.open_findings import OpenFindings

_SNAPSHOT_SECONDS = 0.2
"""A writing call must be answered within 250 ms, so its snapshot gets only a part of that time."""
_STORE_SECONDS = 0.25
_FIRST_PROMPT_AFTER_RESUME = 2
"""The highest epoch that this prompt can have.

Resuming starts one epoch, and the prompt another.
"""
_SIGN_OF_LIFE_SECONDS = 1
_INTERRUPTED = CallDecision(Permission.DENY, "The agent was interrupted before this call ran.")


@dataclass(slots=True, eq=False)
class HeldCall:
    """A call that waits for its decision."""

    call: Call
    masked: ToolCall
    cwd: str | None
    deadline: float
    """When the host needs its answer, on trio's clock."""
    why: str = ""
    """What the person is told while the call waits."""
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)


class Gate:
    def __init__(self, live: "LiveSession", home: Home, store: Store | None) -> None:
        self._live = live
        self._home = home
        self._store = store
        self._guard = self._new_guard()
        self._held: list[HeldCall] = []
        self._running: set[str] = set()
        # Prompts are counted here because a prompt can give consent to a call. The core's epoch
        # cannot be used, since a rewind raises it too.
        self._prompts = 0
        self._recalled_at: int | None = None

    def decide(
        self, masked: ToolCall, arguments: object, cwd: str | None, seconds: float
    ) -> CallDecision | Callable[[], Awaitable[CallDecision]]:
        """Returns the answer if there is nothing to wait for, or else a function to await."""
        self._running.add(masked.id)
        # Even a call that is then refused is announced, since the host will report its result.
        self._live.feed(events.CallStarting(masked, cwd))
        shadows = self._shadows()
        if self._guard.allows_at_once(masked, cwd, shadows):
            return CallDecision()
        call = self._guard.read(masked.id, masked.name, arguments, cwd)
        held = HeldCall(call, masked, cwd, trio.current_time() + seconds)
        self._held.append(held)
        return partial(self._hold, held, shadows)

    def observe(self, event: events.Event, _effects: Sequence[Effect]) -> None:
        if type(event) is ToolResult:
            self._end({event.call_id})
        elif type(event) is events.Aborted:
            self._end(set(self._running))
        elif type(event) is events.TurnEnded:
            # No host reports the results of a sub-agent's calls.
            self._end(self._running - {held.call.id for held in self._held})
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

    async def _hold(self, held: HeldCall, shadows: Sequence[Shadow]) -> CallDecision:
        answer = _INTERRUPTED
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._show_life, held)
                with held.scope:
                    answer = await self._judge(held, shadows)
                    self._tell(held.masked, answer)
                nursery.cancel_scope.cancel()
        finally:
            self._held.remove(held)
        return answer

    async def _judge(self, held: HeldCall, shadows: Sequence[Shadow]) -> CallDecision:
        await self._await_snapshot(held)
        if self._store and self._live.view.epoch <= _FIRST_PROMPT_AFTER_RESUME:
            await self._recall_questions(self._store)
        can_ask = self._live.view.traits.can_ask
        answer = await self._guard.decide(held.call, shadows, can_ask=can_ask, epoch=self._prompts)
        check = next((shadow for shadow in shadows if shadow.check == "open-findings"), None)
        if not (check and held.call.publications) or answer.decision is Permission.DENY:
            return answer
        later = cleaned(await self._open_findings.decide(held, check.id))
        await self._await_snapshot(held)
        if later.decision is Permission.DENY or not answer.notice:
            return later if later.notice else answer
        return replace(answer, notice=f"{answer.notice} {later.notice}".strip())

    async def _await_snapshot(self, held: HeldCall) -> None:
        if held.masked.may_write and self._live.awaits_snapshot:
            with trio.move_on_after(_SNAPSHOT_SECONDS):
                await self._live.snapshot_taken()

    @cached_property
    def _open_findings(self) -> "OpenFindings":
        from shadowd.daemon.open_findings import OpenFindings

        return OpenFindings(self._live, self._home, self._store)

    async def _recall_questions(self, store: Store) -> None:
        """Load from the store the calls that the agent was told to ask the person about.

        In a headless run, the person's reply reaches a new daemon that never saw the question.
        """
        if self._recalled_at == self._prompts:
            return
        label = self._live.announcer.label
        with trio.move_on_after(_STORE_SECONDS), contextlib.suppress(UnavailableError):
            questions = await store.query(partial(open_questions, label, store.daemon))
            if self._recalled_at != self._prompts:
                self._guard.recall_questions(questions, self._prompts - 1)
        self._recalled_at = self._prompts

    async def _show_life(self, held: HeldCall) -> None:
        """Send regular events, so that the host can tell a slow decision from a frozen daemon."""
        while True:
            await trio.sleep(_SIGN_OF_LIFE_SECONDS)
            self._live.announcer.announce(StillDeciding(held.call.id, held.why))

    def _tell(self, call: ToolCall, answer: CallDecision) -> None:
        if answer.notice:
            decided = CallDecided(
                call=call,
                seq=self._live.view.seq,
                decision=answer.decision,
                shadow_id=answer.shadow_id,
                reason=answer.reason,
                text=answer.notice,
                question=answer.question,
            )
            self._live.announcer.announce(decided)

    def _end(self, call_ids: set[str]) -> None:
        """A call that ends while it is held was given up by the host, so it gets no decision."""
        self._running -= call_ids
        for call_id in call_ids:
            self._guard.call_ended(call_id)
        for held in self._held:
            if held.call.id in call_ids:
                held.scope.cancel()
