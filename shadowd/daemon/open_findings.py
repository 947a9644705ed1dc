"""The `open-findings` check, which looks at the agent's commits and pushes.

A push first waits for its changes to be reviewed. A commit or a push that contains the code of an
open finding is refused once, and goes through if the agent repeats it.
"""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

import trio

from shadowd.core import envelope, events
from shadowd.definitions.home import Home
from shadowd.definitions.repository import top_of
from shadowd.domain.codes import Permission, Reason
from shadowd.domain.errors import ShadowdError
from shadowd.domain.findings import Finding, FindingState, worst_first
from shadowd.domain.shadow import Shadow
from shadowd.domain.snapshots import ON_ANOTHER_BRANCH, FileStep
from shadowd.domain.text import count, one_line
from shadowd.guard.calls import Publishing, absolute
from shadowd.guard.guard import SURVEY_SECONDS, CallDecision
from shadowd.guard.outgoing import Files, Outgoing, PublishedFiles, left_in_history, outgoing_files
from shadowd.store.findings import ProjectFindings, mark_given
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.daemon.gate import HeldCall
    from shadowd.daemon.live import LiveSession

_SNAPSHOT_SECONDS = 2
_SECONDS_TO_ANSWER = 2
"""A wait ends this long before the host's deadline, which leaves time to look up the findings."""
_FINDINGS_NAMED = 3
_LONGEST_ERROR = 200


class _Where(Enum):
    """Where a call would publish a finding's code. A finding is refused once for each place."""

    COMMIT = auto()
    PUSH = auto()
    HISTORY = auto()
    """The finding is a secret that one of the pushed commits adds, and a later one removes."""


class OpenFindings:
    def __init__(self, live: "LiveSession", home: Home, store: Store | None) -> None:
        self._live, self._view = live, live.view
        self._home, self._store = home, store
        self._refused: set[tuple[str, _Where]] = set()
        """The id of each finding that was in a refusal, and where the refused call held it."""
        self._given: set[str] = set()

    async def decide(self, held: "HeldCall", shadow_id: str) -> CallDecision:
        actions = {each.action for each in held.call.publications}
        action = next(it for it in reversed(Publishing) if it in actions)
        noun, problem = action.replace("_", " "), "Finding out took too long."
        with trio.move_on_at(held.deadline - _SECONDS_TO_ANSWER / 4):
            try:
                return replace(await self._decide(held, noun), shadow_id=shadow_id)
            except (ShadowdError, OSError) as error:
                problem = one_line(str(error), _LONGEST_ERROR)
            except trio.TooSlowError:
                pass
        return CallDecision(shadow_id=shadow_id, notice=f"The {noun} went unchecked. {problem}")

    async def _decide(self, held: "HeldCall", noun: str) -> CallDecision:
        root = self._view.setting.root or held.call.folder
        with trio.fail_after(SURVEY_SECONDS):
            survey = partial(outgoing_files, held.call, self._home, root, SURVEY_SECONDS)
            trees = await trio.to_thread.run_sync(survey, abandon_on_cancel=True)
        with trio.move_on_after(_SNAPSHOT_SECONDS):
            await self._live.snapshot_taken()
        pushed = {path for outgoing in trees for path in outgoing.pushed}
        with self._holding(held, is_needed=bool(pushed)):
            if pushed:
                await self._await_reviews(held, noun, pushed)
            with trio.fail_after(SURVEY_SECONDS):
                found = await self._findings_in(trees)
                if any(self._is_news(*each) for each in found):
                    return await self._refuse(found, noun)
        notices = []
        if found:
            notices.append(f"The {noun} went with {_named([each for each, _ in found])}.")
        if noun != Publishing.COMMIT and (why := self._why_unreviewed(held, pushed)):
            notices.append(f"The {noun} went unreviewed: {why}.")
        return CallDecision(notice=" ".join(notices))

    # Waiting for reviews.

    @contextmanager
    def _holding(self, held: "HeldCall", *, is_needed: bool) -> Iterator[None]:
        if not is_needed:
            yield
            return
        self._live.feed(events.CallHeld(held.call.id))
        try:
            yield
        finally:
            self._live.feed(events.CallReleased(held.masked, held.cwd))

    async def _await_reviews(self, held: "HeldCall", noun: str, pushed: Collection[str]) -> None:
        """Wait until the pushed files are reviewed. A Shadow that fails is not started again."""
        seconds = self._view.config.push_wait_seconds
        end = min(trio.current_time() + seconds, held.deadline - _SECONDS_TO_ANSWER)
        asked: set[str] = set()
        with trio.move_on_at(end):
            while seconds:
                busy = self._busy()
                idle = (it for it in self._view.change_reviewers if it not in busy)
                if due := [it.id for it in idle if it.id not in asked and self._owes(it, pushed)]:
                    asked.update(due)
                    self._live.feed(events.ReviewsRequested(tuple(due)))
                elif busy or self._live.awaits_snapshot:
                    names = ", ".join(shadow.name for shadow in busy) or "a snapshot"
                    held.why = f"The {noun} waits for {names}, for at most {seconds:g} s."
                    await self._live.next_event()
                else:
                    return

    def _busy(self) -> list[Shadow]:
        under_way = {run.shadow_id for run in self._view.running}
        under_way.update(run.shadow_id for run in self._view.queued)
        return [shadow for shadow in self._view.change_reviewers if shadow.id in under_way]

    def _owes(self, shadow: Shadow, paths: Collection[str]) -> bool:
        return not self._unreviewed_files(shadow).isdisjoint(paths)

    def _unreviewed_files(self, shadow: Shadow) -> set[str]:
        """The absolute paths that the agent has changed since the Shadow last looked."""
        root, paths = os.path.realpath(self._view.setting.root or ""), set()
        for change in self._view.changes_unreviewed_by(shadow):
            tree = change.what.tree if isinstance(change.what, FileStep) else ""
            paths.add(absolute(root if tree in ("", ON_ANOTHER_BRANCH) else tree, change.what.path))
        return paths

    def _why_unreviewed(self, held: "HeldCall", pushed: Collection[str]) -> str:
        reviewers = self._view.change_reviewers
        reasons = [self._why_not(shadow) for shadow in reviewers if self._owes(shadow, pushed)]
        if reviewers and pushed and self._view.has_missed_changes:
            reasons.append("no snapshot shows what the agent changed")
        is_committing = any(it.action is Publishing.COMMIT for it in held.call.publications)
        if reviewers and is_committing and any(top_of(path) for path in held.call.writes):
            reasons.append("the same call changes files first")
        return "; ".join(dict.fromkeys(reasons))

    def _why_not(self, shadow: Shadow) -> str:
        view = self._view
        if view.paused:
            return "shadowd is paused"
        if not view.config.push_wait_seconds:
            return "push_wait_seconds is 0"
        if shadow in self._busy():
            return f"{shadow.name} did not finish in time"
        if shadow.needs_model and view.models_are_blocked:
            return "your settings cannot be read"
        if shadow.needs_model and view.budget_stops_runs:
            return "the budget is spent"
        last = next((it for it in view.recent_runs[::-1] if it.run.shadow_id == shadow.id), None)
        if last and last.reason is Reason.MODEL_UNAVAILABLE:
            return f"{shadow.name} has no model that it can use"
        if last and last.reason:
            return f"{shadow.name} did not finish ({last.reason})"
        return f"{shadow.name} has not read all of it"

    # Judging the findings.

    async def _findings_in(self, trees: Sequence[Outgoing]) -> list[tuple[Finding, _Where]]:
        """The findings whose code the call would commit or push, worst first."""
        found: dict[str, tuple[Finding, _Where]] = {}
        for outgoing in trees:
            for root in self._roots_for(outgoing.top):
                held = {
                    _Where.COMMIT: await self._held_by(outgoing.committed, root, outgoing.top),
                    _Where.HISTORY: await self._secrets_in_history(outgoing, root),
                    _Where.PUSH: await self._held_by(outgoing.pushed, root, outgoing.top),
                }
                found |= {it.id: (it, where) for where, some in held.items() for it in some}
        return sorted(found.values(), key=lambda each: worst_first(each[0]))

    def _roots_for(self, top: str) -> list[str]:
        """The folders in this repository that a finding's paths may be relative to."""
        roots = {self._view.setting.root, self._live.work_setting.root, top}
        return [it for it in roots if it and top_of(os.path.realpath(it)) in (None, top)]

    async def _held_by(self, files: Files, root: str, top: str) -> list[Finding]:
        if not (files and self._store):
            return []
        published, shadows = PublishedFiles(files, root, top), self._view.shadows

        def look_up(db: sqlite3.Connection) -> tuple[list[Finding], list[Finding]]:
            project = ProjectFindings(db, root)
            return project.listed(), project.ever_in(published.versions)

        shown, others = await self._store.query(look_up)
        unreviewed = {key: self._unreviewed_files(shadow) for key, shadow in shadows.items()}
        edited = {
            finding.id
            for finding in shown
            for place in finding.locations[:1]
            if absolute(published.root, place.path) in unreviewed.get(finding.shadow_id, ())
        }
        chosen = await trio.to_thread.run_sync(
            lambda: published.not_on_disk(others) + published.held_among(shown, shadows, edited),
            abandon_on_cancel=True,
        )
        return [finding for finding in chosen if not finding.is_minor]

    async def _secrets_in_history(self, outgoing: Outgoing, root: str) -> list[Finding]:
        """Find secrets in the commits to be pushed. Other faults do no harm in an old commit."""
        if not (outgoing.commits and self._store):
            return []
        secrets = await self._store.query(lambda db: ProjectFindings(db, root).secrets())
        return await trio.to_thread.run_sync(
            left_in_history, secrets, outgoing, root, abandon_on_cancel=True
        )

    def _is_news(self, finding: Finding, where: _Where) -> bool:
        """Whether the finding should stop the call: it has not yet, or it came back after a fix."""
        return (finding.id, where) not in self._refused or (
            finding.id in self._given and not finding.is_sent
        )

    async def _refuse(self, found: Sequence[tuple[Finding, _Where]], noun: str) -> CallDecision:
        assert self._store
        findings = [_explained(*each) for each in found]
        listing, given = envelope.listing(findings, self._view.config.max_batch_chars)
        await self._store.query(partial(mark_given, given))
        self._given.update(given)
        for finding, where in found:
            self._refused |= {(finding.id, _Where.COMMIT), (finding.id, where)}
        reason = (
            f"shadowd stopped this call, and no part of it ran. The {noun} holds "
            f"{count(len(findings), 'open finding')} from background reviewers.{listing}\n\n"
            "Fix what is right, and try again. If a finding is wrong or already fixed, or the "
            "person wants this all the same, repeat the call and tell them. It will then run."
        )
        return CallDecision(
            Permission.DENY, reason, notice=f"Stopped a {noun} with {_named(findings)}."
        )


def _explained(finding: Finding, where: _Where) -> Finding:
    if where is _Where.HISTORY:
        note = (
            "It was removed, but an earlier commit still holds it, and would be published too. "
            "Rewrite the unpushed commits so that none holds it."
        )
    elif finding.state is FindingState.OPEN:
        return finding
    else:
        note = (
            "Your files no longer have this fault, but the fix is not in what this call publishes."
        )
    return replace(finding, content=f"{finding.content}\n{note}")


def _named(findings: Sequence[Finding]) -> str:
    names = [each.reference for each in findings[:_FINDINGS_NAMED]]
    more = "; and more" if len(findings) > _FINDINGS_NAMED else ""
    return f"{count(len(findings), 'open finding')}: {'; '.join(names)}{more}"
