"""Formats a review as Markdown, for a pull request comment or a job summary.

All text from the branch or from a model is escaped or put in code, so it cannot mention anyone, add
a link, an image or HTML, or act as a GitHub or GitLab command.
"""

import html
import re
from collections.abc import Iterator

from shadowd.domain.text import plain
from shadowd.offline.review import words
from shadowd.offline.review.result import Remark, Review
from shadowd.views.findings import code_lines

# GitHub limits a comment to 65,536 characters.
_MAX_CHARS = 60_000
_CODE = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_SYNTAX = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=/#:]|(?<=\d)[.)](?=\s|$)")
# GitHub and GitLab find mentions, references and URLs even when they are escaped, so an invisible
# joiner is inserted to break them.
_LINKED = re.compile(r"[@#]|:(?=//)|(?i:www)(?=\.)|(?i:GH)(?=-\d)")
_JOINER = "\u2060"


def markdown(review: Review) -> str:
    blocks = ["## shadowd review", f"**{_prose(words.headline(review))}**"]
    blocks.append("\n".join(f"- {_prose(words.gap_text(gap, review))}" for gap in review.gaps))
    closing = [
        "\n".join(f"- {_prose(words.hint_text(it))}" for it in review.hints),
        "\n".join(f"- Warning: {_prose(warning)}" for warning in review.warnings),
        *map(_prose, words.accounts(review)),
    ]
    room, left_out = _MAX_CHARS - sum(map(len, blocks)), 0
    for block in (*("\n\n".join(_finding(it)) for it in review.findings), *closing):
        if len(block) < room:
            blocks.append(block)
            room -= len(block) + 2
        else:
            left_out += 1
    if left_out:
        blocks.append(f"{left_out} more sections did not fit. `--format json` has them all.")
    return "\n\n".join(filter(None, blocks))


def _finding(remark: Remark) -> Iterator[str]:
    place = f": {_code(str(remark.places[0]))}" if remark.places else ""
    yield f"### {_prose(remark.shadow.name)}{place}"
    if title := words.title(remark):
        yield f"**{_prose(title)}**"
    yield from (_prose(line) for line in remark.text.splitlines() if line.strip())
    if remark.output:
        yield _fenced(remark.output)
    for at, each in enumerate(remark.places):
        if at:
            yield _code(str(each))
        lines = (f"{'>' if quoted else ' '} {line}" for line, _, quoted in code_lines(each))
        if each.excerpt:
            yield _fenced("\n".join(lines))
    yield from (f"> {_prose(quote)}" for quote in remark.quotes)


def _prose(text: str) -> str:
    """Put text on one line, and escape all Markdown in it except code spans."""
    pieces = _CODE.split(" ".join(plain(text).split()))
    return "".join(_code(it) if at % 2 else _escaped(it) for at, it in enumerate(pieces))


def _escaped(text: str) -> str:
    text = _LINKED.sub(rf"\g<0>{_JOINER}", _SYNTAX.sub(r"\\\g<0>", text))
    return html.escape(text, quote=False)


def _code(text: str) -> str:
    return f"`{' '.join(plain(text).replace('`', chr(39)).splitlines())}`"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    # Lines are indented because GitLab may run one that starts with a slash as a quick action.
    lines = (f" {line}" for line in plain(text).splitlines())
    return "\n".join([f"{fence}text", *lines, fence])
