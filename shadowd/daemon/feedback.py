"""What people have marked wrong in a project, as it is this moment."""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from shadowd.domain.reports import Feedback, Mark
from shadowd.store.database import FILE_NAME
from shadowd.store.feedback import MAX_IN_FORCE, given

_BUSY_SECONDS = 0.05


class MarkedWrong:
    """Read on the loop, like the definitions: it must be in force for the very next report.

    So it does not queue behind the store's writes, and is read only when a model run starts or a
    report is about to be judged. With a write-ahead log, a reader waits for nobody.
    """

    def __init__(self, state_dir: Path | None) -> None:
        self._file = state_dir and state_dir.absolute() / FILE_NAME
        self._project = ""
        self._known: Sequence[Feedback] = ()

    def read(self, project: str) -> Sequence[Feedback]:
        """Newest first. If the store cannot be read, what was last known stays in force."""
        if project != self._project:
            self._project, self._known = project, ()
        if self._file:
            address = f"{self._file.as_uri()}?mode=ro"
            with (
                contextlib.suppress(sqlite3.Error, ValueError),
                contextlib.closing(sqlite3.connect(address, timeout=_BUSY_SECONDS, uri=True)) as db,
            ):
                db.row_factory = sqlite3.Row
                self._known = given(db, project, Mark.WRONG, MAX_IN_FORCE)
        return self._known
