"""Writes and decodes recordings: the core's events in order, each with the core's decisions.

A recording is a JSON Lines file. A header line names the format of the lines after it, and each of
those is one event of one session. A daemon appends a new header and its own events to an existing
recording, so one file can hold several formats.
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
from shadowd.domain.errors import InvalidInputError, log
from shadowd.domain.reports import Batch, GivenHint
from shadowd.domain.types import JsonObject
from shadowd.intake.shapes import well_formed
from shadowd.masking.text import MASK, mask

FORMAT = 3
FORMAT_KEY = "shadowd_recording"
_MAX_QUEUED = 100_000
_CLOSE_SECONDS = 5

# These names are stored in recordings, so they must not change when a class is renamed.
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
    "call_starting": events.CallStarting,
    "call_held": events.CallHeld,
    "call_released": events.CallReleased,
    "reviews_requested": events.ReviewsRequested,
    "turn_ended": events.TurnEnded,
    "aborted": events.Aborted,
    "history": events.HistoryReplaced,
    "drain": events.DrainRequested,
    "acknowledged": events.Acknowledged,
    "pause": events.PauseSet,
    "mute": events.MuteSet,
    "marks": events.MarksChanged,
    "skipped": events.Skipped,
    "changes_inherited": events.ChangesInherited,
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
    "left": events.Left,
    "closed": events.Closed,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def format_of(header: JsonObject) -> int:
    """Raises `InvalidInputError` for the format of a later version."""
    if header[FORMAT_KEY] not in range(1, FORMAT + 1):
        raise InvalidInputError(
            f"this recording has format {header[FORMAT_KEY]!r}, and this shadowd reads "
            f"up to {FORMAT}. Upgrade shadowd."
        )
    return int(header[FORMAT_KEY])


def upgraded(row: JsonObject, version: int) -> JsonObject:
    """Convert a conversation event of an older format to the current one.

    This is the only code that knows the older formats. Their other events are never decoded, so
    those types may change freely.
    """
    data = row["data"]
    if row["event"] == "history":
        data = {**data, "messages": [upgraded(message, version) for message in data["messages"]]}
    elif row["event"] == "agent" and version < 3:
        data = {**data, "calls": [_with_diffs(call) for call in data.get("calls", ())]}
    elif row["event"] == "result" and version < 3:
        data = {**data, "key_lines": data.get("telling", "")}
    return {**row, "data": data}


def _with_diffs(call: JsonObject) -> JsonObject:
    """An old call's `changes` say which kind of credential a file gained, but not on which line."""
    diffs = list(call.get("diffs", ()))
    for change in call.get("changes", ()):
        if kind := change.get("credential"):
            line = {"sign": "+", "text": MASK, "credential": kind}
            diffs.append({"path": change["path"], "hunks": [{"lines": [line]}]})
    return {**call, "diffs": diffs}


def encode_event(event: events.Event | events.Opened) -> dict[str, Any]:
    if isinstance(event, events.HistoryReplaced):
        data = {"reason": event.reason, "messages": [encode_event(m) for m in event.messages]}
    elif isinstance(event, events.SnapshotTaken | events.ChangesInherited):
        # pydantic refuses file names that are not UTF-8. No decision depends on the exact bytes.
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
    """Decode one row. Raises `ValueError`, `KeyError` or `TypeError` if it holds no valid event."""
    name, data = row["event"], row["data"]
    if name == "history":
        decoded = tuple(map(decode_event, data["messages"]))
        return events.HistoryReplaced(events.HistoryReason(data["reason"]), decoded)
    return _adapter(name).validate_python(data)


def decisions(effects: Sequence[fx.Effect]) -> list[list[Any]]:
    """Summarize the core's effects for comparison, leaving out wording that may be improved."""
    return [decision for effect in effects if (decision := _decision(effect))]


class FileRecorder:
    """Writes a recording in a thread, and stops recording if the disk is too slow or fails."""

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
    header = json.dumps({FORMAT_KEY: FORMAT, "shadowd": __version__}).encode()
    file.seek(0)
    start = file.read(header.index(b":") + 1)
    if not header.startswith(start):
        raise InvalidInputError(f"{path} exists and is no recording. Name another file.")
    if path.is_file():
        path.chmod(0o600)
    # Start on a new line, because a daemon that was killed may have left half of one.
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
        case _:
            return None


def _batch(batch: Batch) -> list[Any]:
    reports = [report.id for report in batch.reports]
    return ["batch", batch.id, batch.epoch, batch.delivery, batch.wake, reports]
