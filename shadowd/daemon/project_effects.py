"""Carries out the effects that read the project: snapshots, and probes of quoted passages."""

import importlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import trio

from shadowd.core import events
from shadowd.core.effects import TakeSnapshot
from shadowd.definitions.catalog import Catalog
from shadowd.definitions.repository import top_of
from shadowd.domain.change_log import Differ
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem, UnavailableError, log_bug
from shadowd.domain.host import AgentEnvironment
from shadowd.domain.reports import Report
from shadowd.domain.snapshots import Observation
from shadowd.findings.quotes import contains_quote
from shadowd.project.git import NoRepositoryError, SnapshotError
from shadowd.project.work_trees import repositories_below, share_repository
from shadowd.project.workspace import LocalWorkspace
from shadowd.runs.context import RunServices
from shadowd.store import folder_findings
from shadowd.store.store import Store

if TYPE_CHECKING:
    from shadowd.project.tracker import Tracker

# Git has a shorter time limit of its own. This one covers a disk that does not answer.
_SNAPSHOT_SECONDS = 60
_PROBE_SECONDS = 4
_MEANWHILE = "Reviews go on, with only the changes that the agent's edit calls show."
_Feed: TypeAlias = Callable[[events.Event], object]


class Snapshots:
    def __init__(
        self,
        services: RunServices,
        session_id: str,
        warn: Callable[[Problem], None],
        catalog: Callable[[Path], Catalog],
    ) -> None:
        self._session_id = session_id
        self._services = services
        self._warn = warn
        self._catalog = catalog
        self._root: Path | None = None
        self._tracker: Tracker | None = None
        self._taking = trio.CancelScope()
        self._has_warned = False

    @property
    def differ(self) -> Differ | None:
        return self._tracker.diff if self._tracker else None

    def agents_files(self) -> dict[str, str]:
        tracker = self._tracker
        return tracker.agents_files() if tracker else {}

    def reaches(self, folder: Path | None) -> bool:
        """Whether the snapshots follow the agent into this folder."""
        if self._root is None or folder is None:
            return False
        tops = top_of(self._root), top_of(folder)
        if tops[0] and tops[1] and share_repository(Path(tops[0]), Path(tops[1])):
            return True
        return bool(tops[1]) and self._root in folder.parents

    def follow(self, catalog: Catalog, feed: _Feed) -> None:
        """Switch snapshots on or off, or to another repository, to match the folder and config."""
        root = catalog.project_root
        if not (_allows_snapshots(catalog) and root and (top_of(root) or repositories_below(root))):
            root = None
        if root != self._root:
            self.close()
            self._root, self._tracker = root, None
            feed(events.SnapshotsSwitched(on=root is not None))

    def take(self, effect: TakeSnapshot, feed: _Feed) -> None:
        asked_at = time.time() - (trio.current_time() - effect.asked_at)
        root, scope = self._root, trio.CancelScope()
        assert root is not None
        self._taking = scope

        async def take() -> None:
            with scope:
                await self._take(effect, asked_at, feed, root)

        self._services.background.spawn(take)

    def close(self, *, may_resume: bool = False) -> None:
        self._taking.cancel()
        if self._tracker:
            self._tracker.close(may_resume=may_resume)
        self._root = None

    async def _take(self, effect: TakeSnapshot, asked_at: float, feed: _Feed, root: Path) -> None:
        observation: Observation | None = None
        try:
            with trio.fail_after(_SNAPSHOT_SECONDS):
                observation = await self._observe(effect, asked_at, root)
            trouble = SnapshotError(observation.trouble) if observation.trouble else None
        except SnapshotError as error:
            trouble = error
        except trio.TooSlowError:
            trouble = SnapshotError(f"A snapshot of {root} took too long.")
        except Exception as error:
            log_bug(error)
            trouble = SnapshotError(f"A snapshot failed on a bug ({type(error).__name__}).")
        await trio.lowlevel.checkpoint_if_cancelled()
        if trouble and not self._has_warned and not isinstance(trouble, NoRepositoryError):
            self._has_warned = True
            self._warn(Problem(Level.WARNING, f"{trouble} {_MEANWHILE}"))
        if trouble and trouble.lasting:
            if self._tracker:
                self._tracker.close()
            feed(events.SnapshotsSwitched(on=False))
        else:
            feed(events.SnapshotTaken(effect.number, observation))

    async def _observe(self, effect: TakeSnapshot, asked_at: float, root: Path) -> Observation:
        if self._tracker is None:
            # The module is not imported through `load`, which may be busy with an SDK when the
            # agent makes its first edit.
            module = await trio.to_thread.run_sync(
                importlib.import_module, "shadowd.project.tracker", abandon_on_cancel=True
            )
            await trio.lowlevel.checkpoint_if_cancelled()
            self._tracker = module.Tracker(
                root, self._services.home.state_dir, self._session_id, self._may_follow
            )
        assert self._tracker is not None
        observe = partial(self._tracker.observe, effect.request, asked_at)
        return await trio.to_thread.run_sync(observe, abandon_on_cancel=True)

    def _may_follow(self, top: Path) -> bool:
        """Whether the repository at `top` allows snapshots. The tracker's thread calls this."""
        return _allows_snapshots(trio.from_thread.run_sync(self._catalog, top))


def _allows_snapshots(catalog: Catalog) -> bool:
    return catalog.config.enabled and catalog.config.snapshots


async def answer_probe(
    reports: Sequence[Report], setting: AgentEnvironment, store: Store | None, feed: _Feed
) -> None:
    """Tell the core which reports still match the files, and reserve their findings for sending.

    A report that cannot be checked in time counts as stale, so it goes to the inbox.
    """
    answer = events.Probed(tuple(report.id for report in reports))
    try:
        with (
            trio.move_on_after(_PROBE_SECONDS),
            suppress(OSError, ValueError, UnavailableError),
        ):
            if setting.cwd and setting.root:
                answer = await _probe(reports, setting.cwd, setting.root, store)
    except Exception as error:
        log_bug(error)
    feed(answer)


async def _probe(
    reports: Sequence[Report], cwd: str, root: str, store: Store | None
) -> events.Probed:
    advice = [report for report in reports if not report.findings]
    lasting = [report for report in reports if report.findings]
    stale = await trio.to_thread.run_sync(_stale, advice, cwd, abandon_on_cancel=True)
    if store is None or not lasting:
        return events.Probed(stale)

    def claim(db: sqlite3.Connection) -> events.Probed:
        claimed = []
        for report in lasting:
            findings = folder_findings.claim(db, root, report.id, report.findings)
            claimed.append((report.id, tuple(findings)))
        return events.Probed(stale, tuple(claimed))

    return await store.query(claim)


def _stale(reports: Sequence[Report], cwd: str) -> tuple[str, ...]:
    workspace = LocalWorkspace(cwd)
    return tuple(
        report.id
        for report in reports
        if not all(
            contains_quote(workspace.read(evidence.path) or "", evidence.quote)
            for evidence in report.advice.evidence
            if evidence.path
        )
    )
