"""Whether a report says anything, and whether that has been said before."""

import re
from dataclasses import dataclass

from shadowd.domain.codes import Verdict
from shadowd.domain.reports import Report

_COMPARED_CHARS = 4000
_PATH = re.compile(
    r"(?<![\w./-])((?:[\w.-]+/)*[\w-]+\.[A-Za-z]{1,5})(?![\w(])(?::(\d+))?", re.ASCII
)
_NAME = re.compile(r"\b(?:\w*[a-z0-9](?:_[A-Za-z0-9]|[A-Z][a-z])\w*|\w+(?=\())", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z\u3040-\u9fff]+")
_CJK_RUN = re.compile(r"[\u3040-\u9fff]+")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ions?|ures?|ing|ed|es|ly|e|s)$")

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those it its is are was were be been being has have had do does
        did to of in on at by for from with without into as and or but so if when whenever then
        than there here which who what while because since also still just yet now currently
        please should must can could would will may might need needs you your we our i me they
        them their not no never any all each every some s t don doesn isn aren didn hasn won
        function method code file line note seems appears looks like consider make sure""",
    )
)
_STOP_CHARS = re.compile(
    "函数|方法|文件|代码|应该|需要|建议|仍然|目前|没有|[的了是在中里时和与及并就都也还会请这该把被未没不对将为]"
)
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """ok okay good great fine nice well lgtm look looks looking seem seems everything nothing
        none n issue issues problem problems concern concerns finding findings found find see
        report add flag far keep going continue proceed carry work working job progress track
        right correct done complete completed finished stop wait further more action needed
        required change changes comment comments advice relevant clear agent task review reviewed
        noted thanks thank acknowledged time moment point up at expected new""",
    )
)
_FILLER_CHARS = re.compile(
    "一切|正常|没有|未发现|发现|任何|明显|问题|异常|无需|修改|继续|保持|很好|不错|看起来|目前|暂时|"
    "进展|顺利|良好|完成|停止|好的|可以|[没无暂都很好了的请吧已]"
)

# The Dice coefficient of two reports' terms from which they count as one finding.
_ALIKE = 0.5
_ALIKE_ON_SHARED_GROUND = 0.4


def is_low_value(report: Report) -> bool:
    """A confirmation, or words that would fit any session."""
    if report.finding.verdict is Verdict.CONFIRM:
        return True
    text = _FILLER_CHARS.sub(" ", report.finding.content[:_COMPARED_CHARS].lower())
    return all(word in _FILLER or word in _STOP_WORDS for word in re.findall(r"[^\W_]+", text))


@dataclass(frozen=True, slots=True)
class Gist:
    """What is compared of a report. Where it points is kept apart from what it says."""

    key: tuple[str, str] | None
    terms: frozenset[str]
    files: frozenset[str]
    names: frozenset[str]
    grounds: frozenset[str]

    @classmethod
    def of(cls, report: Report) -> "Gist":
        finding = report.finding
        text = finding.content[:_COMPARED_CHARS]
        places = [(path.rpartition("/")[2], line) for path, line in _PATH.findall(text)]
        prose = _PATH.sub(" ", text)
        grounds = {f"{file}:{line}" for file, line in places if line}
        grounds |= {" ".join(evidence.quote.split()) for evidence in finding.evidence}
        if finding.refs:
            grounds.add(str(sorted(finding.refs)))
        return cls(
            None if finding.key is None else (report.shadow_id, finding.key),
            _terms(prose),
            frozenset(file for file, _ in places),
            frozenset(_NAME.findall(prose)),
            frozenset(grounds),
        )

    def repeats(self, other: "Gist") -> bool:
        if self.key and other.key:
            return self.key == other.key
        if _diverge(self.files, other.files) or _diverge(self.names, other.names):
            return False
        shared = 2 * len(self.terms & other.terms) / max(len(self.terms) + len(other.terms), 1)
        return shared >= (_ALIKE_ON_SHARED_GROUND if self.grounds & other.grounds else _ALIKE)


def _diverge(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    """The same words about another file or function are another finding."""
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _terms(text: str) -> frozenset[str]:
    # A name counts once however many words it has, or it would outweigh what is said of it.
    terms = set(_NAME.findall(text))
    words = (word.lower() for word in _WORD.findall(_NAME.sub(" ", text)))
    terms.update(_SUFFIX.sub("", word)[:6] for word in words if word not in _STOP_WORDS)
    terms.update("".join(_CJK_RUN.findall(_STOP_CHARS.sub(" ", text))))
    return frozenset(terms)
