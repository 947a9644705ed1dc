"""Hints, from the store to each place that shows them."""

import json
import subprocess

import pytest
from rich.console import Console

from shadowd.domain.codes import Outcome
from shadowd.domain.host import SessionLabel
from shadowd.domain.notices import RunEnded
from shadowd.domain.reports import GivenHint, Hint
from shadowd.domain.runs import Progress, RunLabel
from shadowd.domain.shadow import ShadowKind
from shadowd.store.history import last_silent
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


async def test_the_last_silent_run_is_found_in_its_own_project_only(store):
    async def end(project, outcome):
        label = RunLabel("r", "tests", "Tests", 1, (), 1, kind=ShadowKind.CHECK)
        store.note(session(project), RunEnded(label, outcome, None, None, 1, Progress()))
        return await store.query(lambda db: last_silent(db, "/a", "tests"))

    assert await end("/b", Outcome.SILENT) is None
    first = await end("/a", Outcome.SILENT)
    assert await end("/a", Outcome.REPORT) == first
    assert await end("/a", Outcome.SILENT) > first
