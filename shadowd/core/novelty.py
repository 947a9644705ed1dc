"""Whether a report says anything, and whether that has been said before."""

import re
from functools import lru_cache
from itertools import accumulate, chain

from shadowd.core.vocabulary import is_filler, names_in, terms_of
from shadowd.domain.codes import Verdict
from shadowd.domain.frozen import frozen
from shadowd.domain.reports import Evidence, Report

_COMPARED_CHARS = 4000
_EXTENSIONS = (
    "pyi?|[cm]?[jt]sx?|go|rs|java|kts?|swift|rb|php|cs|[ch](?:pp)?|cc|scala|exs?|lua|dart|vue|"
    "svelte|sh|sql|html|s?css|md|rst|txt|json|ya?ml|toml|ini|cfg|xml|tf|proto|gradle|lock"
)
_PATH = re.compile(
    rf"(?<![\w./-])((?:[\w.-]*/)*[\w.-]+\.(?:{_EXTENSIONS}))(?![\w(])(?::(\d+))?", re.ASCII
)
_CLAUSE_END = re.compile(r"[.!?;,]\s|[。！？；，\n]| (?:and|but|so|which|because) ")

# The Dice coefficient of two reports' terms from which they count as one finding.
_ALIKE = 0.5
_ALIKE_ON_SHARED_GROUND = 0.4
_FRAME_WEIGHT = 1.5
# Opening clauses of this many words state a finding, whatever consequence follows it.
_WHOLE_CLAIM = 4


def is_low_value(report: Report) -> bool:
    """A confirmation, or words that would fit any session."""
    if report.finding.verdict is Verdict.CONFIRM:
        return True
    return is_filler(report.finding.content[:_COMPARED_CHARS])


@frozen
class Gist:
    """What is compared of a report. Where it points is kept apart from what it says."""

    key: tuple[str, str] | None
    terms: tuple[str, ...]
    clause_ends: tuple[int, ...]
    """Positions in `terms`."""
    files: frozenset[str]
    names: frozenset[str]
    grounds: frozenset[str]

    @classmethod
    def of(cls, report: Report) -> "Gist":
        finding = report.finding
        key = None if finding.key is None else (report.shadow_id, finding.key)
        return _gist(key, finding.content[:_COMPARED_CHARS], finding.evidence, finding.refs)

    def repeats(self, other: "Gist") -> bool:
        if self.key and other.key:
            return self.key == other.key
        if _diverge(self.files, other.files) or _diverge(self.names, other.names):
            return False
        alike = _ALIKE_ON_SHARED_GROUND if self.grounds & other.grounds else _ALIKE
        return self._likeness(other) >= alike

    def _likeness(self, other: "Gist") -> float:
        pairs = zip(self.terms, other.terms, strict=False)
        frame = next((index for index, (a, b) in enumerate(pairs) if a != b), 0)
        words = sum(1 if term.isascii() else 0.5 for term in self.terms[:frame])
        if words >= _WHOLE_CLAIM and frame in self.clause_ends and frame in other.clause_ends:
            return 1
        # Clauses that open alike and then part ways share a mere frame, which counts for little.
        if min(self.clause_ends[0], other.clause_ends[0]) - frame < 2:
            frame = 0
        ours, theirs = set(self.terms[frame:]), set(other.terms[frame:])
        weight = min(frame, _FRAME_WEIGHT)
        return 2 * (len(ours & theirs) + weight) / max(len(ours) + len(theirs) + 2 * weight, 1)


# A report is judged several times on its way out.
@lru_cache(maxsize=64)
def _gist(
    key: tuple[str, str] | None, text: str, evidence: tuple[Evidence, ...], refs: tuple[int, ...]
) -> Gist:
    places = [(path.rpartition("/")[2], line) for path, line in _PATH.findall(text)]
    prose = _PATH.sub(" ", text)
    grounds = {f"{file}:{line}" for file, line in places if line}
    grounds |= {" ".join(each.quote.split()) for each in evidence}
    # One entry, such as a large edit, may well have several faults.
    if len(refs) > 1:
        grounds.add(str(sorted(refs)))
    clauses = [terms_of(clause) for clause in _CLAUSE_END.split(prose.strip())]
    return Gist(
        key,
        tuple(chain.from_iterable(clauses)),
        tuple(accumulate(map(len, clauses))),
        frozenset(file for file, _ in places),
        frozenset(names_in(prose)),
        frozenset(grounds),
    )


def _diverge(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """The same words about another file or function are another finding."""
    return bool(ours and theirs) and ours.isdisjoint(theirs)
