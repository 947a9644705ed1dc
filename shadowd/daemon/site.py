"""What a run needs of the session that it belongs to."""

from collections.abc import Callable, Sequence

from shadowd.core import events
from shadowd.daemon.announcer import Announcer
from shadowd.definitions.catalog import Catalog
from shadowd.domain.change_log import Differ
from shadowd.domain.host import HostTraits
from shadowd.domain.reports import Feedback
from shadowd.domain.types import frozen


@frozen
class RunContext:
    """With the files as they were when the run started."""

    session_id: str
    catalog: Catalog
    traits: HostTraits
    feed: Callable[[events.Event], object]
    announcer: Announcer
    is_over_budget: Callable[[], bool]
    differ: Differ | None
    """None where no snapshot has been taken."""
    marked_wrong: Callable[[], Sequence[Feedback]]
