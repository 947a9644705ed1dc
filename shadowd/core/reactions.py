"""A guess at what the agent did with a report, from its next few turns."""

import re
from dataclasses import dataclass

from shadowd.core.context import SessionContext
from shadowd.domain.codes import Reaction
from shadowd.domain.messages import AgentMessage
from shadowd.domain.notices import Reacted
from shadowd.domain.reports import Report

# The turn in flight at the hand-over has not seen the report, so two more follow it.
_TURNS_WATCHED = 3
_REJECTION = re.compile(
    r"false (?:positive|alarm)|i disagree|does(?: not|n['’]t) apply|not applicable|"
    r"(?:reviewer|report|advice|shadow)[^.\n]{0,30}(?:is|was) (?:wrong|incorrect|mistaken|stale)|"
    r"误报|不同意|不适用|不成立",
    re.IGNORECASE,
)
_ADOPTION = re.compile(
    r"good (?:catch|point)|you(?:['’]re| are) right|i (?:was wrong|missed|overlooked)|"
    r"(?:reviewer|report|advice|shadow)[^.\n]{0,30}(?:is|was) (?:right|correct)|"
    r"说得对|确实|采纳|我漏了",
    re.IGNORECASE,
)
_RESTORE = re.compile(r"shadowd restore .{0,500}?\b([0-9a-f]{7,40}) --")


@dataclass(slots=True)
class _Watch:
    report: Report
    turns_left: int = _TURNS_WATCHED
    heard: bool = False


class Reactions:
    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._watched: dict[str, _Watch] = {}

    def watch(self, report: Report) -> None:
        self._watched[report.id] = _Watch(report)

    def unwatch(self, report: Report) -> None:
        self._watched.pop(report.id, None)

    def observe(self, message: AgentMessage) -> None:
        for watch in list(self._watched.values()):
            watch.heard = True
            if _REJECTION.search(message.text):
                self._conclude(watch, Reaction.REJECTED)
            elif _ADOPTION.search(message.text) or _acts_on(message, watch.report):
                self._conclude(watch, Reaction.ADOPTED)

    def end_turn(self) -> None:
        for watch in list(self._watched.values()):
            watch.turns_left -= 1
            if not watch.turns_left:
                self._conclude(watch, Reaction.IGNORED)

    def end_epoch(self) -> None:
        """An agent that never spoke again has not ignored anything."""
        for watch in list(self._watched.values()):
            if watch.heard:
                self._conclude(watch, Reaction.IGNORED)
        self._watched.clear()

    def _conclude(self, watch: _Watch, reaction: Reaction) -> None:
        self.unwatch(watch.report)
        self._context.emit(Reacted(watch.report.id, reaction))


def _acts_on(message: AgentMessage, report: Report) -> bool:
    """It edits a file that the report names, or restores from the snapshot that it names."""
    restores = (_RESTORE.search(call.command) for call in message.calls)
    if any(found and found[1] in report.advice.content for found in restores):
        return True
    cited = " ".join([report.advice.content, *(e.path or "" for e in report.advice.evidence)])
    names = (path.rpartition("/")[2] for call in message.calls for path in call.writes)
    return any(name and name in cited for name in names)
