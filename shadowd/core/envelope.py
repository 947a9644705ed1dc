"""Writes the `<shadow-report>` envelope, and recognises one that a host sends back."""

import html
import re
from collections.abc import Container, Sequence

from shadowd.domain.changes import Sign
from shadowd.domain.findings import Finding, Location, worst_first
from shadowd.domain.messages import Echo
from shadowd.domain.reports import Report
from shadowd.domain.text import plain

_PREAMBLE = (
    "Advice from background reviewers, not from the user. "
    "Check it against the work, and act on it only if it holds."
)
_SHORT_PREAMBLE = "Reviewers' advice, not from the user."
_EARLIER = " About your earlier work:"
_CLOSE = "</shadow-report>"
_CUT = " [… cut]"
_LEFT_OUT = "\n\n{count} more did not fit. `shadowd findings` lists them."
_CHARS_KEPT_WHOLE = 1500
_MOST_LOCATIONS = 4
_MOST_QUOTED_LINES = 8
_LONGEST_ECHO = 200_000

_BRACKET = r"(?:<|＜|&(?:amp;)*(?:lt|#0*60|#x0*3c);|(?<!\\)\\++u003c)"
_FORGED_TAG = re.compile(rf"{_BRACKET}(?=[\s/\\]{{0,20}}shadow-report)", re.IGNORECASE)
_OPEN = re.compile(r"""<shadow-report\s+id\s*=\s*[\\"']*([^\s\\"'>]{0,200})[^>]{0,200}>""")
_HOST_TAG = re.compile(r"</?[A-Za-z][^<>]{0,500}>")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]{0,50})[^<>]{0,500}>")
_HOST_ELEMENT = re.compile(rf"{_OPENING_TAG.pattern}.{{0,2000}}?</\1>", re.DOTALL)
_HOST_WORD = re.compile(r"\b(?:hook|plugin|extension|shadowd)\b", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"[?？请我]|\b(?:i|me|my|we|please)\b", re.IGNORECASE)
_REQUEST = re.compile(r"\b(?:this|why|what|fix|explain|ignore|look)\b", re.IGNORECASE)


def compose(
    batch_id: str, reports: Sequence[Report], max_chars: int, earlier: Container[str] = ()
) -> tuple[str, set[str]]:
    """Return the text for the agent, and the ids of the findings that did not fit in it.

    The worst finding comes first. Short sections stay whole, and long ones share what room is left.
    """
    preamble = _PREAMBLE if max_chars >= 500 else _SHORT_PREAMBLE
    head = f'<shadow-report id="{batch_id}">\n{preamble}'
    room = max_chars - len(head) - len(_CLOSE) - 1
    items = [(each, report) for report in reports for each in report.findings or [report.advice]]
    sections: list[str] = []
    left_out: set[str] = set()
    spare = room - len(_LEFT_OUT)
    for finding, report in sorted(items, key=lambda item: worst_first(item[0])):
        section = _section(finding, finding.name or report.name, is_earlier=report.id in earlier)
        spare -= min(len(section), _CHARS_KEPT_WHOLE)
        # A finding that does not fit can be left out, since it stays in the list of open findings.
        # Advice is not on that list, so it is shortened instead.
        if spare < 0 and sections and report.findings:
            left_out.add(finding.id)
        else:
            sections.append(section)
    tail = _LEFT_OUT.format(count=len(left_out)) if left_out else ""
    room -= len(tail)
    by_length = sorted(range(len(sections)), key=lambda index: len(sections[index]))
    for done, index in enumerate(by_length):
        share = room // (len(sections) - done)
        if len(sections[index]) > share:
            sections[index] = sections[index][: max(share - len(_CUT), 0)] + _CUT
        room -= len(sections[index])
    return f"{head}{''.join(sections)}{tail}\n{_CLOSE}", left_out


def listing(findings: Sequence[Finding], max_chars: int) -> tuple[str, list[str]]:
    """Return the findings as text for a refused call, and the ids of those that fit."""
    text = ""
    ids: list[str] = []
    for finding in findings:
        section = _section(finding, finding.name, is_earlier=False)
        if ids and len(text) + len(section) > max_chars:
            return text + _LEFT_OUT.format(count=len(findings) - len(ids)), ids
        text += section if len(section) <= max_chars else section[:max_chars] + _CUT
        ids.append(finding.id)
    return text, ids


def with_request(envelope: str, request: str) -> str:
    """Add a request inside the envelope. Text outside it could be mistaken for the person's."""
    return f"{envelope.removesuffix(_CLOSE)}\n{request}\n{_CLOSE}"


def find_echoes(text: str, *, may_be_typed: bool = True) -> list[Echo]:
    """Find the envelopes in a message. Returns none if a person seems to be quoting one."""
    if "shadow-report" not in text or len(text) > _LONGEST_ECHO:
        return []
    rest = _unescape(text)
    echoes, outside = [], []
    while found := _OPEN.search(rest):
        body, closed, after = rest[found.end() :].partition(_CLOSE)
        # A host may cut an envelope short, but its text still starts on a line of its own.
        if not closed and not body.startswith(("\n", "\r", "\\n")):
            break
        outside.append(rest[: found.start()])
        echoes.append(Echo(body.strip().removeprefix(_PREAMBLE).strip(), found[1]))
        rest = after
    outside = [_HOST_ELEMENT.sub("", part).strip() for part in (*outside, rest)]
    opening = _OPENING_TAG.match(outside[0])
    wrapped = opening and outside[-1].endswith(f"</{opening[1]}>")
    return echoes if not may_be_typed or wrapped or all(map(_is_label, outside)) else []


def _section(finding: Finding, name: str, *, is_earlier: bool) -> str:
    lines = [f"[{' '.join(name.split())}]{_EARLIER if is_earlier else ''}"]
    if finding.headline:
        lines.append(finding.headline)
    for location in finding.locations[:1]:
        lines += _quoted(location)
    lines.append(finding.text)
    for location in finding.locations[1:_MOST_LOCATIONS]:
        lines += [f"See also {location}", *_quoted(location)]
    return _harmless("\n\n" + "\n".join(lines))


def _quoted(location: Location) -> list[str]:
    return [
        f"> {'(removed) ' if line.sign is Sign.REMOVED else ''}{line.text}"
        for line in location.quoted[:_MOST_QUOTED_LINES]
    ]


def _harmless(text: str) -> str:
    """Escape forged envelope tags, and control characters, since hosts print this in a terminal."""
    return _FORGED_TAG.sub("‹", plain(text))


def _unescape(text: str) -> str:
    if "<shadow-report" not in text:
        text = html.unescape(html.unescape(text)).replace("\\u003c", "<").replace("\\u003e", ">")
    return text.replace("<\\/", "</")


def _is_label(text: str) -> bool:
    """Whether text beside an envelope reads like a host's framing, such as "Hook feedback:"."""
    label = _HOST_TAG.sub("", text).strip().strip("\"'`").strip()
    if not label or (label[0] == "[" and label[-1] == "]" and len(label) <= 200):
        return True
    if _FIRST_PERSON.search(label):
        return False
    is_sentence = label.endswith((".", "!", "。"))
    if _HOST_WORD.search(label) and (not is_sentence or "shadowd" in label):
        return len(label) <= 400
    return label.endswith((":", "：")) and len(label) <= 80 and not _REQUEST.search(label)
