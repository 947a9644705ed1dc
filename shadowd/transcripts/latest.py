"""Finds the newest session that a host recorded for a folder."""

import glob
import json
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.types import JsonObject
from shadowd.transcripts.host_folders import (
    claude_folder,
    codex_folder,
    copilot_folder,
    droid_folder,
    gemini_folder,
    opencode_data_folder,
    pi_folder,
    qwen_data_folder,
)
from shadowd.transcripts.records import SUFFIXES, Records, has_plain_sibling
from shadowd.transcripts.transcript import open_bytes, open_transcript

_CLAUDE_NAME_CHARS = 200


def _pi(folder: Path, _scratch: Path) -> Iterator[Path]:
    name = re.sub(r"[/\\:]", "-", str(folder).lstrip("/\\"))
    sessions = pi_folder() / "sessions" / f"--{name}--"
    return _sessions(sessions, "*.jsonl")


def _claude_code(folder: Path, _scratch: Path) -> Iterator[Path]:
    name = re.sub("[^A-Za-z0-9]", "-", str(folder))
    if len(name) > _CLAUDE_NAME_CHARS:
        name = f"{name[:_CLAUDE_NAME_CHARS]}-*"
    found = _sessions(claude_folder() / "projects", f"{name}/*.jsonl")
    return (path for path in found if not path.name.startswith("agent-"))


def _codex(folder: Path, _scratch: Path) -> Iterator[Path]:
    for path in _sessions(codex_folder() / "sessions", "**/*.jsonl"):
        try:
            meta = _header(path)["payload"]
            # A sub-agent's source is an object that names its parent.
            is_ours = Path(meta["cwd"]) == folder and not isinstance(meta.get("source"), dict)
        except (LookupError, TypeError):
            continue
        if is_ours:
            yield path


def _gemini(folder: Path, _scratch: Path) -> Iterator[Path]:
    """Gemini CLI names a project's folder in `projects.json`. Older versions used a hash."""
    names = [sha256(os.fsencode(folder)).hexdigest()]
    with suppress(OSError, ValueError, LookupError, TypeError):
        projects = json.loads((gemini_folder() / "projects.json").read_bytes())["projects"]
        names.append(glob.escape(projects[os.path.normcase(folder)]))
    patterns = (f"{name}/chats/session-*.{end}" for name in names for end in ("jsonl", "json"))
    return _sessions(gemini_folder() / "tmp", *patterns)


def _copilot(folder: Path, _scratch: Path) -> Iterator[Path]:
    for path in _sessions(copilot_folder() / "session-state", "*/events.jsonl"):
        match _header(path):
            case {"data": {"context": {"cwd": str(cwd)}}} if Path(cwd) == folder:
                yield path


def _qwen(folder: Path, _scratch: Path) -> Iterator[Path]:
    name = re.sub("[^A-Za-z0-9]", "-", os.path.normcase(folder))
    found = _sessions(qwen_data_folder() / "projects" / name / "chats", "*.jsonl")
    return (path for path in found if _may_be_of(folder, _header(path)))


def _droid(folder: Path, _scratch: Path) -> Iterator[Path]:
    name = "-" + folder.as_posix().strip("/").replace("/", "-")
    for path in _sessions(droid_folder() / "sessions" / name, "*.jsonl"):
        header = _header(path)
        if _may_be_of(folder, header) and not header.get("callingSessionId"):
            yield path


def _may_be_of(folder: Path, header: JsonObject) -> bool:
    """Check a session's own `cwd`, because projects `a/b` and `a-b` share a sessions folder."""
    return Path(str(header.get("cwd") or folder)) == folder


def _opencode(folder: Path, scratch: Path) -> Iterator[Path]:
    """OpenCode keeps its sessions in a database, so each is exported to `scratch`."""
    database = opencode_data_folder() / "opencode.db"
    with (
        suppress(sqlite3.Error, ValueError),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db,
    ):
        sessions = db.execute(
            "SELECT id, time_updated FROM session WHERE directory = ? AND parent_id IS NULL"
            " ORDER BY time_updated DESC",
            [str(folder)],
        )
        for session_id, updated_ms in sessions.fetchall():
            path = scratch / f"opencode-{re.sub('[^A-Za-z0-9_]', '', session_id)}.jsonl"
            with path.open("w", encoding="ascii") as file:
                file.writelines(f"{json.dumps(row)}\n" for row in _opencode_rows(db, session_id))
            os.utime(path, (updated_ms / 1000, updated_ms / 1000))
            yield path


def _opencode_rows(db: sqlite3.Connection, session_id: str) -> Iterator[object]:
    messages = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message_id, info in db.execute(messages, [session_id]).fetchall():
        parts = db.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [message_id])
        yield {
            "info": {**json.loads(info), "id": message_id},
            "parts": [json.loads(part) for (part,) in parts],
        }


HOSTS: dict[str, Callable[[Path, Path], Iterator[Path]]] = {
    "pi": _pi,
    "claude-code": _claude_code,
    "codex": _codex,
    "opencode": _opencode,
    "gemini": _gemini,
    "copilot": _copilot,
    "qwen": _qwen,
    "droid": _droid,
}


def latest_session(folder: Path, host: str | None, scratch: Path) -> Path:
    """Return the newest session in which the agent replied. The file may be in `scratch`."""
    names = [host] if host else list(HOSTS)
    newest = (next(filter(_has_turn, HOSTS[name](folder, scratch)), None) for name in names)
    for path in _newest_first(filter(None, newest)):
        return path
    raise InvalidInputError(
        f"no session of {', '.join(names)} was recorded in {folder}; "
        "run this where you started the agent, or name a transcript"
    )


def recent_sessions(folders: Iterable[Path], most: int, scratch: Path) -> list[tuple[str, Path]]:
    """The newest sessions in these folders, each with its host. The files may be in `scratch`."""
    hosts = {
        path: host
        for folder in folders
        for host, find in HOSTS.items()
        for path in islice(find(folder, scratch), most)
    }
    return [(hosts[path], path) for path in islice(_newest_first(iter(hosts)), most)]


def _sessions(top: Path, *patterns: str) -> Iterator[Path]:
    """The files that match, or would if they were not compressed, newest first."""
    endings = ("", *SUFFIXES)
    found = (path for pattern in patterns for end in endings for path in top.glob(pattern + end))
    return _newest_first(path for path in found if not has_plain_sibling(path))


def _header(path: Path) -> JsonObject:
    with (
        suppress(InvalidInputError),
        open_bytes(path) as stream,
        closing(Records(stream).read()) as records,
    ):
        return next(records, {})
    return {}


def _newest_first(paths: Iterator[Path]) -> Iterator[Path]:
    dated = []
    for path in paths:
        with suppress(OSError):
            dated.append((path.stat().st_mtime, path))
    return (path for _, path in sorted(dated, reverse=True))


def _has_turn(path: Path) -> bool:
    with suppress(InvalidInputError), open_transcript(path) as transcript:
        return any(event.params.get("role") == "assistant" for event in transcript.events())
    return False
