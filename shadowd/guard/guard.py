"""One session's guard: it answers each call, and remembers what it has refused.

| the call would destroy | the first time | the second time |
|---|---|---|
| nothing that matters | allow | |
| work that can be copied, or it is not known what | deny | save a copy, and allow |
| what no copy brings back | ask | ask |

If the host cannot ask, the agent is told to, and the call is allowed once under the next prompt.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from shadowd.definitions.home import Home
from shadowd.domain.calls import ToolCall, ToolKind
from shadowd.domain.codes import Permission, Trigger
from shadowd.domain.shadow import Shadow, ShadowKind
from shadowd.domain.text import one_line, plain
from shadowd.domain.types import frozen
from shadowd.guard.calls import Call, look_at
from shadowd.guard.oversight import oversight_stakes
from shadowd.guard.own_work import OwnWork
from shadowd.guard.rules import breach_of
from shadowd.guard.stakes import Gravity, Stake, advice_for, facts_of
from shadowd.masking.text import mask

CHECK = "guard"
SURVEY_SECONDS = 5.0
_PATTERN_SECONDS = 1.0
_LONGEST_NOTICE = 300
_STOPPED = "shadowd stopped this call before it ran."
_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


@frozen
class CallDecision:
    decision: Permission = Permission.ALLOW
    reason: str = ""
    """Why the call was stopped. The agent reads a refusal, and the person reads a question."""
    shadow_id: str | None = None
    notice: str = ""
    """What to tell the person, if anything."""
    question: str = ""
    """The call's `identity` hash, if the agent was told to ask the person about the call."""


class _EarlierAnswer(Enum):
    """How the guard answered the last time that the agent made this same call."""

    NONE = auto()
    REFUSED = auto()
    APPROVED = auto()


class Guard:
    def __init__(
        self, home: Home, root: str, agents_files: Callable[[], Mapping[str, str]] = dict
    ) -> None:
        """`root` is the session's folder. See `OwnWork` for `agents_files`."""
        self._home, self._root = home, root
        self._own = OwnWork(agents_files)
        self._refused: set[str] = set()
        self._asked_in: dict[str, int] = {}
        self._epoch = 0

    def read(self, call_id: str, name: str, arguments: object, cwd: str | None) -> Call:
        """Classifies a tool call. This is quick enough for the event loop, since it runs no git."""
        return look_at(call_id, name, arguments, os.path.join(self._root, cwd or ""))

    def call_ended(self, call_id: str) -> None:
        self._own.end(call_id)

    def allows_at_once(self, call: ToolCall, cwd: str | None, shadows: Iterable[Shadow]) -> bool:
        """Whether the call only reads and no rule applies, so that it need not be read again."""
        has_rules = any(shadow.kind is ShadowKind.PATTERN for shadow in shadows)
        # An unknown tool may have a harmless name and still run SQL, so it needs the full check. So
        # does a call that works in another folder.
        if has_rules or call.may_write or call.kind is ToolKind.OTHER or call.folders:
            return False
        self._own.note_reads(call.reads, os.path.join(self._root, cwd or ""))
        return True

    def recall_questions(self, questions: Iterable[str], epoch: int) -> None:
        """After a daemon restart, restores the calls that the agent was told to ask the person
        about. `epoch` is the number of the prompt during which it was told."""
        self._asked_in |= dict.fromkeys(questions, epoch)

    async def decide(
        self, call: Call, shadows: Iterable[Shadow], *, can_ask: bool, epoch: int
    ) -> CallDecision:
        """Decides on a call within `SURVEY_SECONDS`. `epoch` counts the person's prompts."""
        deadline = time.monotonic() + SURVEY_SECONDS
        if epoch != self._epoch:
            self._epoch = epoch
            self._own.end_all()
        watching = [shadow for shadow in shadows if Trigger.BEFORE_TOOL in shadow.triggers]
        rules = [shadow for shadow in watching if shadow.kind is ShadowKind.PATTERN]
        guard = next((shadow for shadow in watching if shadow.check == CHECK), None)
        answer = await self._apply_rules(call, rules, deadline)
        if guard and not call.only_reads and answer.decision is Permission.ALLOW:
            judged = await self._judge(call, guard.id, can_ask, deadline)
            answer = judged if judged.notice else answer
        if guard and answer.decision is not Permission.DENY:
            self._own.note_reads(call.effects.reads, call.folder)
            if not call.only_reads:
                self._own.start(call)
        return cleaned(answer)

    async def _apply_rules(
        self, call: Call, rules: Sequence[Shadow], deadline: float
    ) -> CallDecision:
        unchecked = ""
        for rule in rules:
            seconds = min(_PATTERN_SECONDS, deadline - time.monotonic())
            breach = await _in_thread(partial(breach_of, rule, call, self._root), seconds)
            if breach:
                reason = f"The rule {rule.name} refused this call, which {breach}.\n{rule.body}"
                notice = f"The rule {rule.name} stopped a call that {breach}."
                return CallDecision(Permission.DENY, reason.strip(), rule.id, notice)
            if breach is None and not unchecked:
                unchecked = f"The rule {rule.name} took too long, so a call ran unchecked."
        return CallDecision(notice=unchecked)

    async def _judge(
        self, call: Call, shadow_id: str, can_ask: bool, deadline: float
    ) -> CallDecision:
        stakes = oversight_stakes(call, self._home, self._root)
        if not stakes and not call.looks_destructive:
            return CallDecision()
        if call.looks_destructive:
            work = partial(self._survey, call, deadline)
            found = await _in_thread(work, deadline - time.monotonic())
            stakes += (
                [Stake.unknown("finding out failed or took too long")] if found is None else found
            )
        if not stakes:
            return CallDecision()
        earlier = self._take_earlier_answer(call)
        is_final = any(stake.gravity is Gravity.FINAL for stake in stakes)
        if earlier is _EarlierAnswer.APPROVED or (
            earlier is _EarlierAnswer.REFUSED and not is_final
        ):
            saved, problem = await self._save(stakes, deadline)
            if not problem or earlier is _EarlierAnswer.APPROVED:
                notice = f"The agent repeated a call that {_summary(stakes)}, and it ran."
                return CallDecision(
                    shadow_id=shadow_id, notice=f"{notice} {saved or problem}".strip()
                )
            stakes, is_final = [*stakes, Stake.not_copied(problem)], True
        facts, stopped = facts_of(stakes), f"Stopped a call that {_summary(stakes)}."
        if not is_final:
            self._refused.add(call.identity)
            again = "If the person wants this done all the same, repeat the same call."
            if any(stake.gravity is Gravity.COPYABLE for stake in stakes):
                again += " shadowd will then save a copy, and let it run."
            reason = f"{_STOPPED} {facts}\n{advice_for(stakes)}{again}"
            return CallDecision(Permission.DENY, reason, shadow_id, stopped)
        if can_ask:
            # The person's answer never reaches the guard, so the copy is saved now.
            saved, _ = await self._save(stakes, deadline) if _can_copy(stakes) else ("", "")
            notice = f"Asked you about a call that {_summary(stakes)}. {saved}"
            return CallDecision(Permission.ASK, facts, shadow_id, notice.strip())
        self._asked_in[call.identity] = self._epoch
        reason = (
            f"{_STOPPED} {facts}\n{advice_for(stakes)}"
            "Only the person can allow this, so do not look for another way to do it. Ask them and"
            " end your turn. If they agree, the same call is allowed once after their reply."
        )
        notice = f"{stopped} The agent must ask you."
        return CallDecision(Permission.DENY, reason, shadow_id, notice, call.identity)

    def _take_earlier_answer(self, call: Call) -> _EarlierAnswer:
        identity = call.identity
        was_refused = identity in self._refused
        self._refused.discard(identity)
        if self._asked_in.pop(identity, None) == self._epoch - 1:
            return _EarlierAnswer.APPROVED
        return _EarlierAnswer.REFUSED if was_refused else _EarlierAnswer.NONE

    def _survey(self, call: Call, deadline: float) -> list[Stake]:
        from shadowd.guard.judging import stakes_of

        # The search for losses gets an earlier deadline, so that it can return what it has found
        # before the guard stops waiting.
        return stakes_of(call, self._own, self._home, self._root, deadline - 0.3)

    async def _save(self, stakes: Sequence[Stake], deadline: float) -> tuple[str, str]:
        """Returns what to tell the person about the copy, and why it is incomplete, if it is."""
        if not _can_copy(stakes):
            return "No copy was saved.", ""

        def save() -> tuple[str, str]:
            from shadowd.guard.judging import doomed_in
            from shadowd.project.copies import save_copy

            copy = save_copy(self._home, Path(self._root), doomed_in(stakes), seconds)
            return copy.text, copy.problem

        seconds = deadline - time.monotonic()
        return await _in_thread(save, seconds) or ("", "Saving a copy took too long.")


async def _in_thread(work: Callable[[], _Result], seconds: float) -> _Result | None:
    """Returns None if the work fails or takes too long."""
    with trio.move_on_after(max(0, seconds)):
        try:
            return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
        except Exception as error:
            # The error's text may quote the call, which is not masked.
            _log.error("The guard failed with %s.", type(error).__name__)
    return None


def _can_copy(stakes: Sequence[Stake]) -> bool:
    return any(stake.paths or stake.refs for stake in stakes)


def _summary(stakes: Sequence[Stake]) -> str:
    gravest = max(stakes, key=lambda stake: stake.gravity)
    more = ", and more" if len(stakes) > 1 else ""
    return one_line(mask(gravest.effect), _LONGEST_NOTICE) + more


def cleaned(answer: CallDecision) -> CallDecision:
    """Masks secrets and escapes control characters in a decision's reason and notice."""
    if not answer.notice:
        return answer
    reason, notice = plain(mask(answer.reason)), plain(mask(answer.notice))
    return replace(answer, reason=reason, notice=notice)
