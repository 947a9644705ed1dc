"""Timelines as one HTML page that runs no script and fetches nothing."""

import base64
import hashlib
import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import count, plain, visible
from shadowd.domain.types import frozen
from shadowd.domain.usage import dollars
from shadowd.store.totals import Totals, by_shadow, together
from shadowd.views import words
from shadowd.views.timeline import Timeline, clip

_CITATION = re.compile(r"(?<![\w&])#(\d{1,9})\b")
_SPOOLED_BYTES = 8 << 20
_PIECES_AT_ONCE = 500


class Timelines(Protocol):
    """The sessions of a page. They are iterated once, so only one need be in memory at a time."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Timeline]: ...


@frozen
class _ReportLine:
    anchor: str
    name: str
    seq: int
    start: str
    was_sent: bool


@frozen
class _Overview:
    title: str
    details: list[str]
    reports: list[_ReportLine]


def check_destination(path: Path) -> None:
    if not path.parent.is_dir():
        raise InvalidInputError(f"cannot write {path}: there is no folder {path.parent}")
    # If the user forgets the page's name in `--html *.jsonl`, the shell puts a transcript in its
    # place. This check keeps that transcript from being overwritten.
    if path.is_file() and path.resolve().suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"--html would overwrite {path}; name a new .html file")


def write_page(path: Path, timelines: Timelines, *, replayed: bool) -> None:
    """Write the page so that only its owner can read it, because it holds the session's text."""
    check_destination(path)
    try:
        with _page(timelines, replayed) as pieces:
            if path.is_file():
                path.chmod(0o600)
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None


def template_environment(package: str) -> Environment:
    """Set up the templates of a package. They escape every value, and can use the vocabulary."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"markdown": ReportMarkdown().render, "clip": clip, "visible": visible}
    environment.globals |= {"words": words, "count": count, "dollars": dollars}
    return environment


@contextmanager
def _page(timelines: Timelines, replayed: bool) -> Iterator[Iterator[str]]:
    """Render the page in pieces.

    The overview at the top needs every session, so the sessions go to a temporary file first.
    """
    environment = template_environment("shadowd.views")
    environment.globals |= {"replayed": replayed, "several": len(timelines) > 1}
    style = (files("shadowd.views") / "templates" / "page.css").read_text("utf-8")
    sessions: list[_Overview] = []
    tallies: dict[str, Totals] = {}
    with SpooledTemporaryFile(_SPOOLED_BYTES, "w+", encoding="utf-8", newline="") as rendered:
        for number, timeline in enumerate(timelines, 1):
            prefix = f"s{number}"
            stream = environment.get_template("session.html").stream(
                timeline=timeline, prefix=prefix
            )
            stream.enable_buffering(_PIECES_AT_ONCE)
            for text in stream:
                rendered.write(plain(text))
            sessions.append(_overview(timeline, prefix))
            tallies = by_shadow((tallies, timeline.tallies))
        rendered.seek(0)
        pieces = environment.get_template("page.html").generate(
            sessions=sessions,
            rendered_sessions=map(Markup, iter(lambda: rendered.read(1 << 16), "")),
            tallies=tallies,
            total=together(tallies.values()),
            style=Markup(style),
            style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        )
        yield (plain(str(piece)) for piece in pieces)


def _overview(timeline: Timeline, prefix: str) -> _Overview:
    reports = [
        _ReportLine(
            f"{prefix}-{shown.report.id}",
            card.run.name,
            card.run.captured_through_seq,
            clip(shown.report.advice.content, 160),
            shown.was_sent,
        )
        for card in timeline.reporting_cards()
        for shown in card.reports
    ]
    return _Overview(timeline.title, timeline.details, reports)


class ReportMarkdown:
    """Renders a report's Markdown. A model wrote it, so only links to cited entries are allowed."""

    def __init__(self) -> None:
        self._parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
        self._parser.disable(["image", "link", "autolink", "reference"]).enable("table")
        self._parser.add_render_rule("text", _link_citations)

    def render(self, text: str, prefix: str = "", known: Container[int] = ()) -> Markup:
        return Markup(self._parser.render(text, {"prefix": prefix, "known": known}))


def _link_citations(
    _self: Any, tokens: Sequence[Token], index: int, _options: Any, env: Any
) -> str:
    def link(found: re.Match[str]) -> str:
        seq = int(found[1])
        return f'<a href="#{env["prefix"]}-{seq}">#{seq}</a>' if seq in env["known"] else found[0]

    return _CITATION.sub(link, str(escape(tokens[index].content)))
