"""What a dashboard must know of a session before anything has ended. No message causes a write."""

import time

from shadowd.domain.host import SessionLabel
from shadowd.domain.runs import RunLabel
from shadowd.store import live
from shadowd.store.store import Store


class Presence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._noted: live.OpenSession | None = None

    def open(self, session: live.OpenSession) -> None:
        if session != self._noted:
            self._noted = session
            self._store.write(lambda db: live.write_open(db, self._store.daemon, session))

    def review_started(self, session: SessionLabel, run: RunLabel) -> None:
        at = time.time()
        self._store.write(lambda db: live.write_review(db, self._store.daemon, session, at, run))

    def close(self, session: SessionLabel) -> None:
        self._store.write(lambda db: live.write_closed(db, session.id))
