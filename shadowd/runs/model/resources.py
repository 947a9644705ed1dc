"""What the daemon hands a run to work with."""

from collections.abc import Callable

from shadowd.domain.ports import Model, RunLog, Toolbox, Workspace
from shadowd.domain.runs import Progress
from shadowd.domain.types import frozen
from shadowd.runs.model.sights import Sights
from shadowd.runs.model.warming import WarmPrefixes


@frozen
class RunResources:
    model: Model
    toolbox: Toolbox
    workspace: Workspace | None
    log: RunLog | None
    holdout: tuple[str, ...]
    prefixes: WarmPrefixes
    on_progress: Callable[[Progress], None]
    is_over_budget: Callable[[], bool] = lambda: False
    """Once it is, the run gets one last turn, so that what it has paid for is not lost."""
    sights: Sights = Sights()
