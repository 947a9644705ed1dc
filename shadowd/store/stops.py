"""Reading the calls that were stopped before they ran."""

import sqlite3

from shadowd.domain.host import SessionLabel
from shadowd.store.writes import session_key

_PROMPTS = "SELECT count(*) FROM entries WHERE kind = 'prompt' AND session ="


def open_questions(session: SessionLabel, daemon: str, db: sqlite3.Connection) -> list[str]:
    """The calls that the agent was told to ask about, just before this session was resumed.

    They must be from the last prompt before the resume, and exactly one prompt must have followed.
    """
    rows = db.execute(
        "SELECT question FROM stops WHERE question != '' AND session = ("
        " SELECT id FROM sessions WHERE key = :key AND id != :id ORDER BY opened_at DESC LIMIT 1"
        f") AND ({_PROMPTS} stops.session AND seq > stops.seq) = 0"
        f" AND ({_PROMPTS} :id) = ({_PROMPTS} stops.session) + 1",
        {"key": session_key(session, daemon), "id": session.id},
    )
    return [question for (question,) in rows]
