"""Recordings: the core's inputs in order, each with the decisions that it led to.

A recording is JSON lines. A header names the format, and every other line is one event of one
session. A daemon that finds a recording in its way appends to it.
"""

import contextlib
import json
import os
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import TypeAdapter

from shadowd import __version__
from shadowd.core import effects as fx
from shadowd.core import events
from shadowd.domain import messages, notices
from shadowd.domain.calls import ToolResult
from shadowd.domain.errors import InvalidInputError, Problem, log
from shadowd.domain.reports import Batch, GivenHint
from shadowd.domain.types import JsonObject
from shadowd.intake.shapes import well_formed
from shadowd.masking.text import mask

FORMAT_KEY = "shadowd_recording"
_MAX_QUEUED = 100_000
_CLOSE_SECONDS = 5

# The names are the format's, and stay if a class is renamed.
_TYPES: dict[str, type[Any]] = {
    "opened": events.Opened,
    "configured": events.Configured,
    "described": events.Described,
    "prompt": messages.Prompt,
    "agent": messages.AgentMessage,
    "result": ToolResult,
    "summary": messages.Summary,
    "note": messages.Note,
    "instructions": messages.Instructions,
    "echo": messages.Echo,
    "turn_ended": events.TurnEnded,
    "aborted": events.Aborted,
    "history": events.HistoryReplaced,
    "drain": events.DrainRequested,
    "acknowledged": events.Acknowledged,
    "pause": events.PauseSet,
    "mute": events.MuteSet,
    "marks": events.MarksChanged,
    "skipped": events.Skipped,
    "run": events.RunRequested,
    "retry": events.RetryRequested,
    "cancel": events.CancelRequested,
    "send": events.SendRequested,
    "run_progressed": events.RunProgressed,
    "run_finished": events.RunFinished,
    "charged": events.Charged,
    "spent_today": events.SpentToday,
    "probed": events.Probed,
    "snapshots_switched": events.SnapshotsSwitched,
    "snapshot_taken": events.SnapshotTaken,
    "ticked": events.Ticked,
    "closed": events.Closed,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def check_header(header: JsonObject) -> None:
    if header[FORMAT_KEY] not in range(1, events.FORMAT + 1):
        raise InvalidInputError(
            f"this recording has format {header[FORMAT_KEY]!r}, and this shadowd reads "
            f"up to {events.FORMAT}. Upgrade shadowd."
        )


def encode_event(event: events.Event | events.Opened) -> dict[str, Any]:
    if isinstance(event, events.HistoryReplaced):
        data = {"reason": event.reason, "messages": [encode_event(m) for m in event.messages]}
    elif isinstance(event, events.SnapshotTaken):
        # pydantic takes no file name that is not UTF-8, and no decision depends on its bytes.
        data = json.loads(well_formed(json.dumps(asdict(event), ensure_ascii=False)))
    else:
        if isinstance(event, events.Configured):
            shadows = tuple(
                s.with_fields(body=mask(s.body), command=s.command and mask(s.command))
                for s in event.shadows
            )
            event = replace(event, shadows=shadows)
        data = _adapter(_NAMES[type(event)]).dump_python(event, mode="json", warnings=False)
    return {"event": _NAMES[type(event)], "data": data}


def decode_event(row: JsonObject) -> Any:
    """Raises `ValueError`, `KeyError` or `TypeError` for a row that holds no event."""
    name, data = row["event"], row["data"]
    if name == "history":
        decoded = tuple(map(decode_event, data["messages"]))
        return events.HistoryReplaced(events.HistoryReason(data["reason"]), decoded)
    return _adapter(name).validate_python(data)


def decisions(effects: Sequence[fx.Effect]) -> list[list[Any]]:
    """What was decided, without the wording, which a later version may improve."""
    return [decision for effect in effects if (decision := _decision(effect))]


class FileRecorder:
    """Encodes and writes in a thread. If that falls behind or fails, the recording ends there."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._rows: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._stopped = False
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)
        self._thread.start()

    def record(
        self,
        session: str,
        name: str,
        now: float,
        event: events.Event | events.Opened,
        effects: Sequence[fx.Effect],
    ) -> None:
        if self._rows.qsize() > _MAX_QUEUED:
            self._stop("the disk cannot keep up")
        if not self._stopped:
            self._rows.put((session, name, time.time(), now, event, decisions(effects)))

    def close(self) -> None:
        self._rows.put(None)
        self._thread.join(_CLOSE_SECONDS)

    def _work(self) -> None:
        while row := self._rows.get():
            session, name, at, now, event, decided = row
            line = {"session": session, "session_id": name, "at": at, "now": now}
            line |= {**encode_event(event), "decisions": decided}
            try:
                self._file.write(json.dumps(line).encode() + b"\n")
            except OSError as error:
                self._stop(str(error.strerror))
                return

    def _stop(self, cause: str) -> None:
        if not self._stopped:
            self._stopped = True
            log().error("the recording has stopped", cause=cause)


@contextlib.contextmanager
def open_recorder(path: Path) -> Iterator[FileRecorder]:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "a+b", buffering=0, opener=_open_private))
            _begin(path, file)
        except OSError as error:
            raise InvalidInputError(f"Cannot record to {path}: {error.strerror}.") from None
        recorder = FileRecorder(file)
        stack.callback(recorder.close)
        yield recorder


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _begin(path: Path, file: BinaryIO) -> None:
    header = json.dumps({FORMAT_KEY: events.FORMAT, "shadowd": __version__}).encode()
    file.seek(0)
    start = file.read(header.index(b":") + 1)
    if not header.startswith(start):
        raise InvalidInputError(f"{path} exists and is no recording. Name another file.")
    if path.is_file():
        path.chmod(0o600)
    # A daemon that was killed may have left half a line, and an older one its own format.
    file.write((b"\n" if start else b"") + header + b"\n")


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[name])


def _decision(effect: fx.Effect) -> list[Any] | None:
    match effect:
        case notices.EntriesWritten():
            return ["entries", *(entry.seq for entry in effect.entries)]
        case notices.Scheduled():
            rulings = [[r.shadow_id, r.decision, r.trigger, r.roll] for r in effect.rulings]
            return ["schedule", effect.roll, effect.fired, rulings]
        case notices.RunStarted(run):
            return ["run_started", run.id, run.shadow_id, list(run.triggers), run.model]
        case notices.RunEnded():
            return ["run_finished", effect.run.id, effect.outcome, effect.reason]
        case notices.ReportMoved():
            return ["report", effect.report.id, effect.state, effect.reason]
        case fx.Deliver(batch) | fx.Answer(Batch() as batch):
            return _batch(batch)
        case fx.Answer(value):
            return ["answer", value]
        case fx.Probe():
            return ["probe", *(report.id for report in effect.reports)]
        case fx.TakeSnapshot(number, request):
            return ["snapshot", number, request.author, request.then]
        case GivenHint():
            return ["hint", effect.shadow_id]
        case fx.DrainDone():
            return ["drained", effect.token, effect.quiet, *map(_batch, effect.batches)]
        case fx.StartRun() | notices.ReportMade() | notices.Reacted() | Problem():
            return None


def _batch(batch: Batch) -> list[Any]:
    reports = [report.id for report in batch.reports]
    return ["batch", batch.id, batch.epoch, batch.delivery, batch.wake, reports]
