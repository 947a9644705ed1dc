"""Opening and migrating the store, an SQLite file that any number of daemons share."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from shadowd.domain.errors import InvalidInputError

FORMAT_VERSION = 3
FILE_NAME = "store.sqlite3"
_BUSY_SECONDS = 2
_MIGRATION_SECONDS = 60
_NETWORK_TYPES = {
    *("9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "gcsfuse", "glusterfs", "gpfs"),
    *("lustre", "nfs", "nfs4", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "vboxsf", "webdav"),
}


def open_database(state_dir: Path) -> sqlite3.Connection:
    """Open the store, and create or migrate it if needed. Raises `sqlite3.Error` or `OSError`."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = state_dir / FILE_NAME
    create_private(path)
    db = _connect(str(path))
    try:
        _ensure_schema(db)
        if is_on_network(path):
            _use_rollback_journal(db)
        else:
            _use_write_ahead_log(db)
    except BaseException:
        db.close()
        raise
    return db


def open_in_memory() -> sqlite3.Connection:
    db = _connect(":memory:")
    _ensure_schema(db)
    return db


@contextlib.contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """Open the store for a command. If there is no store yet, use an empty one in memory."""
    path = state_dir / FILE_NAME
    try:
        with contextlib.closing(
            open_database(state_dir) if path.exists() else open_in_memory()
        ) as db:
            yield db
    except (sqlite3.Error, PermissionError) as error:
        raise InvalidInputError(f"{path}: {explain(error)}") from error


@contextlib.contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Begin a transaction with the write lock, since SQLite will not wait for the lock later."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def create_private(path: Path) -> None:
    """Create a file that only its owner can read. SQLite's journal files copy its permissions."""
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def explain(error: Exception) -> str:
    """Turn an error of the store into a message that names the cause and the fix."""
    if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return "The store is damaged, and was left as it is. Move it away to start a new one."
    if isinstance(error, sqlite3.NotSupportedError):
        return str(error)
    cause = error.strerror if isinstance(error, OSError) else error
    return f"The store cannot be used ({cause}). Check the disk's free space and the permissions."


def _code(error: Exception) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def _connect(target: str) -> sqlite3.Connection:
    db = sqlite3.connect(target, timeout=_BUSY_SECONDS, isolation_level=None)
    db.row_factory = sqlite3.Row
    return db


def _version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise sqlite3.NotSupportedError(
            f"The store has format {version}, and this shadowd reads {FORMAT_VERSION}. Upgrade it."
        )
    return version


def _ensure_schema(db: sqlite3.Connection) -> None:
    """Migrate the store in one transaction, so that a failed migration changes nothing."""
    if _version(db) == FORMAT_VERSION:
        return
    # Another process may be migrating, which takes seconds on a large store.
    db.execute(f"PRAGMA busy_timeout = {_MIGRATION_SECONDS * 1000}")
    with transaction(db):
        for version in range(_version(db) + 1, FORMAT_VERSION + 1):
            for statement in _statements(Path(__file__).with_name(f"format_{version}.sql")):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {version}")
    db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")


def _statements(script: Path) -> Iterator[str]:
    """Split an SQL file into statements, because `executescript` would commit the transaction."""
    statement = ""
    for line in script.read_text("utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _use_rollback_journal(db: sqlite3.Connection) -> None:
    """Turn the write-ahead log off. It needs shared memory, so it is unsafe on a network mount."""
    try:
        db.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        # The mode cannot change while another process uses the log. A later start will change it.
        if not is_busy(error):
            raise


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """Turn the write-ahead log on. This pragma ignores the busy timeout, so it is retried here."""
    for attempts_left in reversed(range(20)):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if not (attempts_left and is_busy(error)):
                raise
            time.sleep(0.05)
    db.execute("PRAGMA synchronous = NORMAL")


def is_on_network(path: Path) -> bool:
    import psutil

    path = path.resolve()
    if path.drive.startswith("\\\\"):
        return True
    try:
        mounts = psutil.disk_partitions(all=True)
    except OSError:
        return False
    # The file is on the deepest mount above it. If two have the same path, the later one wins.
    holding = [mount for mount in reversed(mounts) if path.is_relative_to(mount.mountpoint)]
    mount = max(holding, key=lambda mount: len(mount.mountpoint), default=None)
    if mount is None:
        return False
    kind = mount.fstype.lower().removeprefix("fuse.")
    return kind in _NETWORK_TYPES or "remote" in mount.opts.split(",")
