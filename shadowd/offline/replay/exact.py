"""`replay --exact`: a recording through the core alone, which must decide as it did then."""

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
from shadowd.transcripts.recording import FORMAT_KEY, check_header, decisions, decode_event
from shadowd.transcripts.records import Records
from shadowd.transcripts.transcript import open_bytes

Observer = Callable[[SessionLabel, Session, events.Event, list[Effect]], None]
"""Is told of each event, once the session has handled it."""


@dataclass(slots=True)
class Comparison:
    events: int = 0
    decisions: int = 0
    skipped_lines: int = 0
    difference: str | None = None
    """The first one. What follows it would differ too."""


class _Row(NamedTuple):
    event: events.Event | events.Opened
    name: str
    session: str
    session_id: str
    now: float
    decisions: object


def verify(path: Path, observe: Observer | None = None) -> Comparison:
    comparison = Comparison()
    sessions: dict[str, tuple[SessionLabel, Session]] = {}
    with open_bytes(path) as stream, closing((records := Records(stream)).read()) as rows:
        header = next(rows, {})
        if FORMAT_KEY not in header:
            raise InvalidInputError(f"{path}: --exact needs a file from `shadowd serve --record`.")
        check_header(header)
        for row in rows:
            try:
                recorded = _Row(
                    decode_event(row),
                    row["event"],
                    row["session"],
                    row["session_id"],
                    float(row["now"]),
                    row["decisions"],
                )
            except (KeyError, TypeError, ValueError):
                comparison.skipped_lines += FORMAT_KEY not in row
            else:
                _play(recorded, sessions, comparison, observe)
            if comparison.difference:
                break
    comparison.skipped_lines += records.damaged
    return comparison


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
