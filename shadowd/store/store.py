"""A daemon's access to the store: one thread that writes and reads, in the order asked."""

import contextlib
import math
import queue
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import trio

from shadowd.domain import notices
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem, UnavailableError, log_bug
from shadowd.domain.host import SessionLabel
from shadowd.domain.types import frozen
from shadowd.store import database, live, writes
from shadowd.store.costs import RunCost, write_cost

_T = TypeVar("_T")
_ABOUT_REPORTS = (notices.ReportMade, notices.ReportMoved)
# Once the queue is this long, routine notices are dropped, so a stuck disk cannot fill the memory.
_MAX_QUEUED = 20_000
_LINGER_SECONDS = 0.1
_QUERY_SECONDS = 3
# Another writer retries a locked store about this often, so this pause gives it a turn.
_PRUNE_PAUSE_SECONDS = 0.1
_DAY = 24 * 3600
_LOCKED = "The store is busy, or another process has it locked. Try again in a moment."
_MAX_REPORTS_IN_MEMORY = 1000


@frozen
class _Note:
    session: SessionLabel
    at: float
    notice: notices.Notice | RunCost


@frozen
class _Query:
    read: Callable[[sqlite3.Connection], Any]
    result: Future[Any]
    deadline: float


class Store:
    """Reads and writes the store on a thread of its own, so that the event loop never waits.

    If the file fails, it warns once and from then on keeps the inbox in memory.
    """

    def __init__(self, state_dir: Path, on_problem: Callable[[Problem], None]) -> None:
        self.daemon = secrets.token_hex(8)
        self.failure: str | None = None
        """Why the store's file is no longer used, or None while it works."""
        self._state_dir = state_dir
        self._on_problem = on_problem
        self._trio = trio.lowlevel.current_trio_token()
        self._jobs: queue.SimpleQueue[_Note | _Query | None] = queue.SimpleQueue()
        self._urgent = threading.Event()
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        self._lock: live.DaemonLock | None = None
        self._in_memory = False
        self._prune_before: float | None = None
        self._thread.start()

    def note(self, session: SessionLabel, notice: notices.Notice) -> None:
        if isinstance(notice, _ABOUT_REPORTS):
            self._submit(_Note(session, time.time(), notice))
        elif isinstance(notice, notices.RunStarted | notices.StillDeciding | Problem):
            return
        elif not self._in_memory and self._jobs.qsize() < _MAX_QUEUED:
            self._jobs.put(_Note(session, time.time(), notice))

    def note_cost(self, session: SessionLabel, cost: RunCost) -> None:
        if not self._in_memory:
            self._submit(_Note(session, time.time(), cost))

    def write(self, write: Callable[[sqlite3.Connection], object]) -> None:
        """Queue a write for other processes to read. Nobody waits for it, and it may be dropped."""
        if not self._in_memory and self._jobs.qsize() < _MAX_QUEUED:
            self._submit(_Query(write, Future(), math.inf))

    async def query(self, read: Callable[[sqlite3.Connection], _T]) -> _T:
        """Run a function on the database, after everything that was queued before it is written."""
        result: Future[_T] = Future()
        done = trio.Event()
        result.add_done_callback(lambda _: self._on_loop(done.set))
        self._submit(_Query(read, result, time.monotonic() + _QUERY_SECONDS))
        try:
            with trio.move_on_after(_QUERY_SECONDS):
                await done.wait()
            # A query that has started cannot be cancelled and may change a report, so wait for it.
            if result.cancel():
                raise UnavailableError(_LOCKED)
            await done.wait()
        finally:
            result.cancel()
        return result.result()

    def recover(self, db: sqlite3.Connection) -> None:
        """Recover the reports of daemons that died after this one started. Use it in a query."""
        if not self._in_memory:
            live.recover(db, self._state_dir)

    def prune(self, now: float, retention_days: int) -> None:
        """Delete expired sessions: one batch now, and the rest whenever the thread is idle."""

        def begin(_db: sqlite3.Connection) -> None:
            self._prune_before = now - retention_days * _DAY
            self._prune()

        self._submit(_Query(begin, Future(), time.monotonic() + _QUERY_SECONDS))

    async def flush(self) -> None:
        with contextlib.suppress(UnavailableError):
            await self.query(lambda _: None)

    async def aclose(self, seconds: float) -> None:
        self._submit(None)
        await trio.to_thread.run_sync(self._thread.join, seconds)

    def _submit(self, job: _Note | _Query | None) -> None:
        self._jobs.put(job)
        self._urgent.set()

    def _on_loop(self, call: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._trio.run_sync_soon(call, *arguments)

    def _work(self) -> None:
        self._persist(self._open)
        while True:
            job = self._next_job()
            # Wait briefly for more routine notices, so that one transaction writes them all.
            if isinstance(job, _Note):
                self._urgent.wait(_LINGER_SECONDS)
            self._urgent.clear()
            notes = []
            while isinstance(job, _Note):
                notes.append(job)
                if self._jobs.empty():
                    break
                job = self._jobs.get()
            if notes:
                self._persist(partial(self._write, notes))
            if isinstance(job, _Query) and job.result.set_running_or_notify_cancel():
                self._persist(partial(self._answer, job))
            elif job is None:
                break
            # Another query may wait behind the next notice, and must not wait for more notices.
            if not isinstance(job, _Note) and not self._jobs.empty():
                self._urgent.set()
        self._db.close()
        if self._lock:
            self._lock.release()

    def _next_job(self) -> _Note | _Query | None:
        while self._prune_before is not None:
            try:
                return self._jobs.get(timeout=_PRUNE_PAUSE_SECONDS)
            except queue.Empty:
                self._persist(self._prune)
        return self._jobs.get()

    def _prune(self) -> None:
        """Delete one batch. If the store is busy, the next daemon deletes the rest."""
        cutoff, self._prune_before = self._prune_before, None
        if cutoff is not None and writes.prune_some(self._db, cutoff):
            self._prune_before = cutoff

    def _persist(self, step: Callable[[], None]) -> None:
        """Run a step, and retry while the store is busy. If the file fails, switch to memory."""
        while True:
            try:
                return step()
            except Exception as error:
                if self._in_memory:
                    return log_bug(error)
                if not database.is_busy(error):
                    self._fall_back(error)

    def _open(self) -> None:
        if self._in_memory:
            return
        self._db = database.open_database(self._state_dir)
        self._lock = self._lock or live.DaemonLock(self._state_dir, self.daemon)
        live.recover(self._db, self._state_dir)
        live.remove_dead_locks(self._state_dir)

    def _write(self, notes: list[_Note]) -> None:
        db = self._db
        with database.transaction(db):
            for note in {note.session.id: note for note in notes}.values():
                writes.write_session(db, note.session, self.daemon, note.at)
            for note in notes:
                if not self._in_memory or isinstance(note.notice, _ABOUT_REPORTS):
                    # If SQLite cannot store a value, skip that row and keep the others.
                    with contextlib.suppress(OverflowError, ValueError):
                        _write_note(db, note)
            if self._in_memory:
                db.execute(
                    "DELETE FROM reports WHERE rowid <= (SELECT max(rowid) FROM reports) - ?",
                    (_MAX_REPORTS_IN_MEMORY,),
                )

    def _answer(self, query: _Query) -> None:
        try:
            query.result.set_result(query.read(self._db))
        except sqlite3.Error as error:
            if self._in_memory:
                query.result.set_exception(error)
            elif database.is_busy(error) and time.monotonic() > query.deadline:
                query.result.set_exception(UnavailableError(_LOCKED))
            else:
                raise
        except Exception as error:
            query.result.set_exception(error)

    def _fall_back(self, error: Exception) -> None:
        failed: sqlite3.Connection | None = getattr(self, "_db", None)
        self.failure = database.explain(error)
        self._db, self._in_memory = database.open_in_memory(), True
        if failed is not None:
            with contextlib.closing(failed), contextlib.suppress(sqlite3.Error):
                _copy_inbox(failed, self._db)
        message = f"{self.failure} Until it is mended, the inbox lasts only until exit."
        path = str(self._state_dir / database.FILE_NAME)
        self._on_loop(self._on_problem, Problem(Level.WARNING, message, path))


def _write_note(db: sqlite3.Connection, note: _Note) -> None:
    if isinstance(note.notice, RunCost):
        write_cost(db, note.session.id, note.at, note.notice)
    else:
        writes.write_notice(db, note.session.id, note.at, note.notice)


def _copy_inbox(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """Copy the inbox to memory. That works when the file is full or read-only, but not damaged."""
    for table, condition in (
        ("sessions", "id IN (SELECT session FROM reports WHERE state = 'inbox')"),
        ("reports", "state = 'inbox' AND json_valid(finding)"),
    ):
        for row in source.execute(f"SELECT * FROM {table} WHERE {condition}"):
            target.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", tuple(row))
