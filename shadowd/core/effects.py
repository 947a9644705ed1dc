"""What a session asks the daemon to do."""

from typing import TypeAlias

from shadowd.domain.notices import Notice
from shadowd.domain.reports import Batch, Report
from shadowd.domain.runs import Run
from shadowd.domain.snapshots import SnapshotRequest
from shadowd.domain.types import frozen


@frozen
class StartRun:
    run: Run


@frozen
class Deliver:
    """Push the batch to the host."""

    batch: Batch


@frozen
class Probe:
    """Check that the reports' quotes are still in the files, and answer with `Probed`.

    The daemon also reserves the reports' findings in the store, so that no other session sends
    them.
    """

    reports: tuple[Report, ...]


@frozen
class TakeSnapshot:
    """Take a snapshot, and answer with `SnapshotTaken` even if it fails. One runs at a time."""

    number: int
    request: SnapshotRequest
    asked_at: float


@frozen
class DrainDone:
    token: int
    quiet: bool
    running: tuple[str, ...]
    batches: tuple[Batch, ...]


@frozen
class Answer:
    """The result for the protocol method that caused the event: a run id, seconds to wait, or a
    batch."""

    value: str | float | Batch


# A `RunEnded` notice also tells the daemon to stop that run's work, if it is still going on.
Effect: TypeAlias = StartRun | Deliver | Probe | TakeSnapshot | DrainDone | Answer | Notice
