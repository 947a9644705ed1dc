"""Carries out the effects that read the project: snapshots, and probes of quoted passages."""

import importlib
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
from shadowd.domain.errors import Problem, log_bug
from shadowd.domain.reports import Report
from shadowd.domain.snapshots import Observation
from shadowd.project.git import NoRepositoryError, SnapshotError
from shadowd.project.work_trees import repositories_below
from shadowd.runs.context import RunServices

if TYPE_CHECKING:
    from shadowd.project.tracker import Tracker

# Git has a shorter time limit of its own. This one covers a disk that does not answer.
_SNAPSHOT_SECONDS = 60
_PROBE_SECONDS = 2
_MEANWHILE = "Reviews go on, with only the changes that the agent's edit calls show."
_Feed: TypeAlias = Callable[[events.Event], object]


class Snapshots:
    def __init__(
        self, services: RunServices, session_id: str, warn: Callable[[Problem], None]
    ) -> None:
        self._session_id = session_id
        self._services = services
        self._warn = warn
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

    def follow(self, catalog: Catalog, feed: _Feed) -> None:
        """Switch snapshots on or off, or to another repository, to match the folder and config."""
        config, root = catalog.config, catalog.project_root
        if not (
            config.enabled
            and config.snapshots
            and root
            and (top_of(root) or repositories_below(root))
        ):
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
            # This avoids `load`, which may be busy with an SDK while the agent makes its first
            # edit.
            module = await trio.to_thread.run_sync(
                importlib.import_module, "shadowd.project.tracker", abandon_on_cancel=True
            )
            await trio.lowlevel.checkpoint_if_cancelled()
            self._tracker = module.Tracker(root, self._services.home.state_dir, self._session_id)
        assert self._tracker is not None
        observe = partial(self._tracker.observe, effect.request, asked_at)
        return await trio.to_thread.run_sync(observe, abandon_on_cancel=True)


async def answer_probe(reports: Sequence[Report], cwd: str | None, feed: _Feed) -> None:
    """Tell the core which reports are stale, because a passage that they quote has left its file.

    A report that cannot be checked in time counts as stale, which safely sends it to the inbox.
    """
    stale = tuple(report.id for report in reports)
    try:
        if cwd is not None:
            with trio.move_on_after(_PROBE_SECONDS), suppress(OSError, ValueError):
                stale = await trio.to_thread.run_sync(_stale, reports, cwd, abandon_on_cancel=True)
    except Exception as error:
        log_bug(error)
    feed(events.Probed(stale))


def _stale(reports: Sequence[Report], cwd: str) -> tuple[str, ...]:
    from shadowd.findings.quotes import contains_quote
    from shadowd.project.workspace import LocalWorkspace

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
