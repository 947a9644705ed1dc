"""`holdout-keys.json`: for each Shadow, the strings that it must never see or say."""

from shadowd.definitions.document import parse_json
from shadowd.definitions.source import Source, UnreadableError
from shadowd.domain.codes import Level
from shadowd.domain.errors import Problem

HOLDOUT_FILE = "holdout-keys.json"


def read_holdout(source: Source | None) -> tuple[dict[str, tuple[str, ...]], list[Problem]]:
    """An id with a bad entry gets none, which stops its Shadow rather than let a string through."""
    if source is None:
        return {}, []
    try:
        document = parse_json(source)
    except UnreadableError as error:
        return {}, [error.problem]
    holdout: dict[str, tuple[str, ...]] = {}
    problems: list[Problem] = []
    for shadow_id, strings in document.data.items():
        if isinstance(strings, list) and all(isinstance(s, str) and s.strip() for s in strings):
            if strings:
                holdout[shadow_id] = tuple(dict.fromkeys(strings))
        else:
            advice = 'should be a list of strings that are not blank: ["text to hide"]'
            problems.append(document.problem(Level.ERROR, (shadow_id,), advice))
    return holdout, problems
