"""The rules that the person was offered, and the calls that their rules have stopped."""

import sqlite3
from collections.abc import Sequence

from shadowd.domain.errors import NotFoundError
from shadowd.domain.reports import Correction
from shadowd.domain.text import letters
from shadowd.store.database import transaction


def new_offers(
    db: sqlite3.Connection, repository: str, session: str, corrections: Sequence[Correction]
) -> dict[int, str]:
    """Number the corrections, but for those whose prompt or text has led to an offer before."""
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
    for (text,) in db.execute(query, (repository, number)):
        return str(text)
    raise NotFoundError("No offer in this repository has that number. Write the rule out instead.")


def stops_by_project(db: sqlite3.Connection) -> list[tuple[str, str, int, float]]:
    """Rows of (Shadow, project, how many calls it stopped there, when it last did)."""
    query = """
        SELECT shadow_id, project, count(*), max(at) FROM stops JOIN sessions ON id = session
        WHERE decision != 'allow' GROUP BY 1, 2
    """
    return [tuple(row) for row in db.execute(query)]
