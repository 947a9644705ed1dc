"""The life of a finding, as one table.

A finding is `open` from the moment that a Shadow finds it. Prompts, sessions and restarts do not
change that. Only five things can happen to it:

- `FOUND`: a Shadow reports the same fault again. That reopens a fixed or gone finding. A dismissed
  one stays dismissed, so the person has to answer a fault only once.
- `FIXED`: its own Shadow gives the verdict that the fault is no longer there. A model says so in a
  review, a command passes, or a check no longer sees it. An edit of the quoted lines is no verdict.
  A gone finding can be fixed too, because undoing the faulty change may be the fix.
- `DISMISSED`: the person marks it wrong or dismisses it, or a review quotes their words that they
  want the code as it is. `UNDISMISSED` is the person taking that back.
- `THROWN_AWAY`: its file is deleted, or is again as it was before the faulty change.
- `BROUGHT_BACK`: the code of a gone finding appears again, as after `git stash pop`.

An event that a state's row does not list leaves the state as it is.
"""

from enum import Enum, auto

from shadowd.domain.findings import FindingState


class Happening(Enum):
    FOUND = auto()
    FIXED = auto()
    DISMISSED = auto()
    UNDISMISSED = auto()
    THROWN_AWAY = auto()
    BROUGHT_BACK = auto()


_TRANSITIONS = {
    FindingState.OPEN: {
        Happening.FIXED: FindingState.FIXED,
        Happening.DISMISSED: FindingState.DISMISSED,
        Happening.THROWN_AWAY: FindingState.GONE,
    },
    FindingState.FIXED: {
        Happening.FOUND: FindingState.OPEN,
        Happening.DISMISSED: FindingState.DISMISSED,
    },
    FindingState.DISMISSED: {
        Happening.UNDISMISSED: FindingState.OPEN,
    },
    FindingState.GONE: {
        Happening.FOUND: FindingState.OPEN,
        Happening.BROUGHT_BACK: FindingState.OPEN,
        Happening.FIXED: FindingState.FIXED,
        Happening.DISMISSED: FindingState.DISMISSED,
    },
}

VERDICTS = {FindingState.FIXED: Happening.FIXED, FindingState.DISMISSED: Happening.DISMISSED}
"""The states that a Shadow's run may give a finding, each with the event that leads there."""


def after(state: FindingState, happening: Happening) -> FindingState:
    return _TRANSITIONS[state].get(happening, state)
