"""Timelines as one HTML page that runs no script and fetches nothing."""

import base64
import hashlib
import os
import re
from collections.abc import Container, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from shadowd.domain.errors import InvalidInputError
from shadowd.domain.text import plain
from shadowd.views import words
from shadowd.views.tally import by_shadow, together
from shadowd.views.timeline import Timeline, clip

_CITATION = re.compile(r"(?<![\w&])#(\d{1,9})\b")


def check_destination(path: Path) -> None:
    if not path.parent.is_dir():
        raise InvalidInputError(f"cannot write {path}: there is no folder {path.parent}")
    # As in `--html *.jsonl`, where the page's name was forgotten.
    if path.is_file() and path.resolve().suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"--html would overwrite {path}; name a new .html file")


def write_page(path: Path, timelines: Sequence[Timeline], *, replayed: bool) -> None:
    """Readable by its owner alone, since it holds the session's text."""
    check_destination(path)
    page = render_page(timelines, replayed=replayed)
    try:
        if path.is_file():
            path.chmod(0o600)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(page.encode())
    except OSError as error:
        raise InvalidInputError(f"cannot write {path}: {error.strerror}") from None


def render_page(timelines: Sequence[Timeline], *, replayed: bool) -> str:
    environment = Environment(
        loader=PackageLoader("shadowd.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"markdown": _ReportMarkdown().render, "clip": clip}
    style = (files("shadowd.views") / "templates" / "page.css").read_text("utf-8")
    tallies = by_shadow(timeline.tallies for timeline in timelines)
    page = environment.get_template("page.html").render(
        timelines=timelines,
        tallies=tallies,
        total=together(tallies.values()),
        replayed=replayed,
        words=words,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )
    return plain(page)


class _ReportMarkdown:
    """A model wrote the text, so the only links are our own, to the entries that it cites."""

    def __init__(self) -> None:
        self._parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
        self._parser.disable(["image", "link", "autolink", "reference"]).enable("table")
        self._parser.add_render_rule("text", _link_citations)

    def render(self, text: str, prefix: str, known: Container[int]) -> Markup:
        return Markup(self._parser.render(text, {"prefix": prefix, "known": known}))


def _link_citations(
    _self: Any, tokens: Sequence[Token], index: int, _options: Any, env: Any
) -> str:
    def link(found: re.Match[str]) -> str:
        seq = int(found[1])
        return f'<a href="#{env["prefix"]}-{seq}">#{seq}</a>' if seq in env["known"] else found[0]

    return _CITATION.sub(link, str(escape(tokens[index].content)))
