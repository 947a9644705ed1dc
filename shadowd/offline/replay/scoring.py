"""How often Shadows disturb good sessions and flag bad ones."""

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import NormalDist

from shadowd.domain.types import frozen
from shadowd.offline.replay.labels import Labelled
from shadowd.store.totals import Totals, by_shadow, together

_Z = NormalDist().inv_cdf(0.975)


@frozen
class Share:
    files: tuple[str, ...]
    of: int

    @property
    def value(self) -> float | None:
        return len(self.files) / self.of if self.of else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's, at 95%, which unlike the normal one holds up near 0 and for few files."""
        if (share := self.value) is None:
            return None
        pull = _Z**2 / self.of
        centre = share + pull / 2
        spread = _Z * sqrt((share * (1 - share) + pull / 4) / self.of)
        return max(0.0, (centre - spread) / (1 + pull)), min(1.0, (centre + spread) / (1 + pull))


@frozen
class Score:
    tally: Totals
    disturbed: Share
    flagged: Share

    @property
    def precision(self) -> Share:
        return Share(self.flagged.files, len(self.flagged.files) + len(self.disturbed.files))


@frozen
class Scores:
    shadows: Mapping[str, Score]
    together: Score
    sessions: int


def score(sessions: Sequence[Labelled], results: Sequence[Mapping[str, Totals]]) -> Scores:
    """A session counts as hit once a report would have reached its agent.

    One on which every run failed or was refused was never reviewed, and so counts neither way.
    """

    def share(shadow_ids: Sequence[str], *, passed: bool) -> Share:
        tallies = [
            (session.name, together(result[id_] for id_ in shadow_ids if id_ in result))
            for session, result in zip(sessions, results, strict=True)
            if session.passed == passed
        ]
        group = [(name, tally) for name, tally in tallies if not tally.missed_all]
        return Share(tuple(name for name, tally in group if tally.sent), len(group))

    def scored(tally: Totals, *shadow_ids: str) -> Score:
        return Score(tally, share(shadow_ids, passed=True), share(shadow_ids, passed=False))

    tallies = by_shadow(results)
    return Scores(
        {shadow_id: scored(tally, shadow_id) for shadow_id, tally in tallies.items()},
        scored(together(tallies.values()), *tallies),
        len(sessions),
    )
