"""Hints, from the store to each place that shows them."""

import json
import subprocess

import pytest
from rich.console import Console

from shadowd.domain.host import SessionLabel
from shadowd.domain.reports import GivenHint, Hint
from shadowd.store.store import Store
from shadowd.views.terminal import show_timeline, show_totals
from shadowd.views.timeline import Timeline
from tests.support.daemon import SERVE

HINT = GivenHint("claims", "Claims", 3, Hint("No test run <b>was</b> seen.", refs=(2,)))


def session(project):
    return SessionLabel(id=project, session_id="s", client="tester", project=project)


@pytest.fixture
async def store(home):
    opened = Store(home.path, print)
    yield opened
    await opened.aclose(5)


async def test_a_stored_hint_shows_in_watch_and_on_the_page(store, home, tmp_path):
    store.note(session("/a"), HINT)
    await store.flush()

    command = [*SERVE[:-1], "watch", "--json", "--home", home.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:  # noqa: ASYNC220
        seen = json.loads(watch.stdout.readline())
        watch.terminate()
    home.cli("report", "--html", tmp_path / "page.html")

    assert (seen["kind"], seen["shadow_id"], seen["text"]) == ("hint", "claims", HINT.hint.text)
    assert "No test run &lt;b&gt;was&lt;/b&gt; seen." in (tmp_path / "page.html").read_text()


def test_a_replay_lists_and_counts_its_hints():
    timeline = Timeline("a session", complete=False)
    timeline.add(HINT)
    console = Console(record=True, markup=False)

    show_timeline(console, timeline, replayed=True)
    show_totals(console, timeline.tallies)

    text = console.export_text()
    assert f"Claims at #3 · {HINT.hint.text}" in text
    assert text.splitlines()[-1].split()[:5] == ["claims", "0", "0", "0", "1"]
