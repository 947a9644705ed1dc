"""The rules that the person was offered, and the calls that rules and the guard have stopped."""

import sqlite3
from collections.abc import Sequence

from shadowd.domain.errors import NotFoundError
from shadowd.domain.host import SessionLabel
from shadowd.domain.reports import Correction
from shadowd.domain.text import letters
from shadowd.intake.shapes import well_formed
from shadowd.store.database import transaction
from shadowd.store.writes import session_key

_PROMPTS = "SELECT count(*) FROM entries WHERE kind = 'prompt' AND session ="


def new_offers(
    db: sqlite3.Connection, repository: str, session: str, corrections: Sequence[Correction]
) -> dict[int, str]:
    """Number the corrections, but for those whose prompt or text has led to an offer before."""
    repository = well_formed(repository)
    offers: dict[int, str] = {}
    with transaction(db):
        rows = db.execute("SELECT prompt, text FROM offers WHERE repository = ?", [repository])
        known = {each for prompt, text in rows for each in (prompt, letters(text))}
        for correction in corrections:
            if known.isdisjoint((correction.prompt_digest, letters(correction.text))):
                known.add(letters(correction.text))
                row = (session, repository, correction.prompt_digest, correction.text)
                added = db.execute("INSERT INTO offers VALUES (NULL, ?, ?, ?, ?)", row)
                offers[added.lastrowid or 0] = correction.text
    return offers


def offered(db: sqlite3.Connection, repository: str, number: str) -> str:
    query = "SELECT text FROM offers WHERE repository = ? AND number = ?"
    for (text,) in db.execute(query, (well_formed(repository), number)):
        return str(text)
    raise NotFoundError("No offer in this repository has that number. Write the rule out instead.")


def stops_by_project(db: sqlite3.Connection) -> list[tuple[str, str, int, float]]:
    """Rows of (Shadow, project, how many calls it stopped there, when it last did)."""
    query = """
        SELECT shadow_id, project, count(*), max(at) FROM stops JOIN sessions ON id = session
        WHERE decision != 'allow' GROUP BY 1, 2
    """
    return [tuple(row) for row in db.execute(query)]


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
