"""`replay --exact`: checks that the core makes the same decisions as it did in a recording."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shadowd.core import events
from shadowd.core.effects import Effect
from shadowd.core.session import Session
from shadowd.domain.errors import InvalidInputError, ShadowdError, log_bug
from shadowd.domain.host import SessionLabel
from shadowd.domain.types import JsonObject
from shadowd.transcripts.recording import FORMAT, FORMAT_KEY, decisions, decode_event, format_of
from shadowd.transcripts.records import Records
from shadowd.transcripts.transcript import open_bytes

Observer = Callable[[SessionLabel, Session, events.Event, list[Effect]], None]
"""Called with each event after the session has handled it."""


@dataclass(slots=True)
class Comparison:
    events: int = 0
    decisions: int = 0
    skipped_lines: int = 0
    difference: str | None = None
    """Why the recording was not reproduced. The comparison stops at the first difference."""


class _Row(NamedTuple):
    event: events.Event | events.Opened
    name: str
    session: str
    session_id: str
    now: float
    decisions: object


def verify(path: Path, observe: Observer | None = None) -> Comparison:
    """Feed the recorded events to the core, and compare its decisions with the recorded ones."""
    comparison = Comparison()
    sessions: dict[str, tuple[SessionLabel, Session]] = {}
    old_events = 0
    with open_bytes(path) as stream, closing((records := Records(stream)).read()) as rows:
        header = next(rows, {})
        if FORMAT_KEY not in header:
            raise InvalidInputError(f"{path}: --exact needs a file from `shadowd serve --record`.")
        version = format_of(header)
        for row in rows:
            if FORMAT_KEY in row:
                version = format_of(row)
            elif version < FORMAT:
                old_events += 1
            elif recorded := _decode(row):
                _play(recorded, sessions, comparison, observe)
            else:
                comparison.skipped_lines += 1
            if comparison.difference:
                break
    comparison.skipped_lines += records.damaged
    if old_events and not comparison.difference:
        comparison.difference = (
            f"Another version of shadowd decided {old_events} of this recording's events, so they "
            "cannot be reproduced. To review them afresh, leave out --exact."
        )
    return comparison


def _decode(row: JsonObject) -> _Row | None:
    try:
        event, now = decode_event(row), float(row["now"])
        return _Row(event, row["event"], row["session"], row["session_id"], now, row["decisions"])
    except (KeyError, TypeError, ValueError):
        return None


def _play(
    row: _Row,
    sessions: dict[str, tuple[SessionLabel, Session]],
    comparison: Comparison,
    observe: Observer | None,
) -> None:
    event, key, recorded = row.event, row.session, row.decisions
    if isinstance(event, events.Opened):
        label = SessionLabel(id=key, session_id=row.session_id, client="recording", project="")
        sessions[key] = label, Session(event)
        return
    comparison.events += 1
    place = f"Event {comparison.events} ({row.name}, session {row.session_id!r})"
    if key not in sessions:
        comparison.difference = f"{place} belongs to a session that the recording never opens."
        return
    label, session = sessions.pop(key) if isinstance(event, events.Closed) else sessions[key]
    try:
        effects = session.handle(event, row.now)
    except ShadowdError as error:
        comparison.difference = f"{place} was carried out then, and is refused now: {error}"
        return
    except Exception as error:
        log_bug(error)
        comparison.difference = f"{place} makes shadowd fail ({type(error).__name__})."
        return
    if observe:
        observe(label, session, event, effects)
    replayed = decisions(effects)
    comparison.decisions += len(replayed)
    if replayed != recorded:
        comparison.difference = (
            f"{place} differs.\n  recorded: {json.dumps(recorded)}\n  now: {json.dumps(replayed)}"
        )
