"""`shadowd ui` without a browser."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from shadowd.definitions.gallery import gallery_shadows
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from shadowd.domain.findings import Finding, Location
from shadowd.store.database import open_database
from shadowd.store.findings import ProjectFindings
from tests.support.dashboard import Dashboard
from tests.support.model_server import report

PAGES = (
    *("/", "/settled", "/sessions", "/inbox"),
    *("/shadows", "/shadows/review", "/new-shadow", "/settings", "/cost"),
)


def change_of(answer):
    return re.search(r'action="(/changes/[^?]+)', json.loads(answer[1])["dialog"])[1]


def filled(dashboard, path, values, **query):
    """Posts a page's form with these fields changed."""
    digests = dict(
        re.findall(r'name="was\.([\w.]+)" value="(\w+)"', dashboard.request(path, **query)[1])
    )
    was = {f"was.{name}": digests.get(name, "") for name in values}
    return dashboard.request(path, values | was, **query)


def session_of(dashboard):
    while not (found := re.search(r"/sessions/\w+", dashboard.request("/")[1])):
        time.sleep(0.05)
    return found[0]


def test_without_the_token_the_host_and_the_origin_nothing_shows_or_changes(
    dashboard, home, server, spawn
):
    home.shadow("review", triggers=["completion"], delivery="notify")
    server.script = report("The parser drops a field.")
    host = spawn()
    host.prompt()
    host.answer()
    report_id = host.event("report", state="inbox")["report_id"]
    session, before = session_of(dashboard), (home.path / "review.md").read_text()
    change = change_of(dashboard.request("/shadows/review/switch", {}))
    actions = (f"{session}/pause", f"/reports/{report_id}/dismiss", change, "/settings")
    strangers = [
        {"token": ""},
        {"token": dashboard.token[:-1]},
        {"token": "é"},
        {"token": "", "headers": {"Cookie": f"token={dashboard.token}", "Referer": dashboard.link}},
        {"headers": {"Host": f"shadowd.example:{dashboard.port}"}},
        {"headers": {"Host": "127.0.0.1"}},
        {"headers": {"Origin": "http://shadowd.example"}},
        {"headers": {"Origin": f"http://127.0.0.1:{dashboard.port + 1}"}},
        {"headers": {"Origin": "null"}},
    ]
    answers = {
        dashboard.request(path, form, **stranger)[:2]
        for stranger in strangers
        for paths, form in [
            ((*PAGES, session, "/events", "/static/app.js", "/x"), None),
            (actions, {}),
        ]
        for path in paths
    }
    answers |= {dashboard.request(path, {}, {"Origin": None})[:2] for path in actions}
    assert answers == {
        (403, "This needs the link that `shadowd ui` printed when it last started.\n")
    }

    def state():
        inbox = host.call("inbox_list")["reports"]
        return (
            host.call("status")["paused"],
            len(inbox),
            (home.path / "review.md").read_text() == before,
        )

    assert state() == (False, 1, True)
    assert [dashboard.request(path, {})[0] for path in actions] == [200] * 4
    assert state() == (True, 0, False)


def test_it_listens_on_loopback_with_a_fresh_token_and_daemons_on_nothing(dashboard, home, spawn):
    def listening(process):
        found = psutil.Process(process.pid).net_connections("all")
        return [tuple(each.laddr) for each in found if each.status == psutil.CONN_LISTEN]

    host = spawn()
    host.prompt()
    assert dashboard.request(f"{session_of(dashboard)}/pause", {})[0] == 200
    assert listening(dashboard.process) == [("127.0.0.1", dashboard.port)]
    assert listening(host.process) == []
    headers = dashboard.request("/")[2]
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self' ")
    assert (headers["Referrer-Policy"], headers["Set-Cookie"]) == ("no-referrer", None)

    taken = home.cli("ui", "--no-open", "--port", dashboard.port)
    assert (taken.returncode, taken.stdout) == (1, "")
    assert "already in use" in taken.stderr
    dashboard.process.send_signal(signal.SIGINT)
    assert dashboard.process.wait(30) == 0
    with Dashboard(home.path, dashboard.port) as again:
        assert [again.request("/", token=t)[0] for t in (dashboard.token, again.token)] == [
            403,
            200,
        ]


def test_it_opens_a_browser_with_no_token_on_its_command_line(home, tmp_path):
    opened, program = tmp_path / "opened", tmp_path / "browser"
    program.write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    program.chmod(0o700)
    with Dashboard(home.path, options=(), env=os.environ | {"BROWSER": str(program)}) as dashboard:
        while not opened.exists():
            time.sleep(0.05)
        page = Path(opened.read_text().strip().removeprefix("file://"))
        assert f"url={dashboard.link}" in page.read_text()
        assert page.stat().st_mode & 0o077 == 0
    assert not page.exists()


def test_a_suspended_daemon_does_not_act_late(dashboard, spawn):
    host = spawn()
    host.prompt()
    session = session_of(dashboard)
    host.call("inbox_list")
    host.process.send_signal(signal.SIGSTOP)
    try:
        assert "did not answer" in dashboard.request(f"{session}/pause", {})[1]
    finally:
        host.process.send_signal(signal.SIGCONT)
    assert "There is no Shadow 'x'" in dashboard.request(f"{session}/run", {"subject": "x"})[1]
    assert not host.call("status")["paused"]
    host.call("session_end")
    assert "has ended" in dashboard.request(f"{session}/pause", {})[1]


def test_providers_and_strange_folders_are_out_of_reach(dashboard, home, server, tmp_path):
    before = (home.path / "config.json").read_text()
    routes = {"providers": "{}", "providers.mock.base_url": "x", "services.context7_url": "x"}
    assert "Nothing has changed" in filled(dashboard, "/settings", routes)[1]
    assert dashboard.request("/gallery/stuck-loop", {}, project=tmp_path)[0] == 404
    assert (home.path / "config.json").read_text() == before


def test_a_change_for_one_project_is_an_overlay_there(dashboard, home, project, spawn):
    file, host = home.shadow("review", "Look.", triggers=[]), spawn()
    before = file.read_text()
    host.prompt()
    session_of(dashboard)
    values = {"when_changed": "*.{ts,tsx}\r\nsrc/\r\n", "triggers": ["failure"], "max_turns": "3"}
    change = change_of(filled(dashboard, "/shadows/review", values, project=project))
    assert dashboard.request(change, {})[0] == 200
    (shadow,) = host.call("status")["shadows"]
    assert [shadow[name] for name in values] == [["*.{ts,tsx}", "src/"], ["failure"], 3]
    assert file.read_text() == before

    (project / ".shadowd" / "config.json").write_text('{"max_queued": 1}')
    status, text, _ = filled(dashboard, "/settings", {"daily_budget_usd": "1"}, project=project)
    assert (status, "shadowd trust" in text) == (422, True)


def test_bad_input_is_explained(dashboard, home):
    home.shadow("review")
    values = {"max_turns": "many", "output_schema": "{", "pattern": "("}
    status, text, _ = filled(dashboard, "/shadows/review", values)
    assert (status, json.loads(text)["errors"].keys()) == (422, values.keys())
    assert dashboard.request("/settings", {"x": "y" * (1 << 20)})[0] == 413
    for path, query, told in [
        ("/cost", {"days": "9" * 5000}, "must be a number"),
        ("/inbox", {"shelf": "x"}, "no such list"),
        ("/sessions/x", {}, "keeps nothing"),
        ("/shadows/x", {}, "x is gone"),
        ("/static/../site.py", {}, "no such page"),
    ]:
        assert told in dashboard.request(path, **query)[1]
    (home.path / "config.json").write_text("{")
    assert "valid JSON" in dashboard.request("/settings")[1]
    assert [dashboard.request(path)[0] for path in PAGES] == [200] * len(PAGES)
    (home.path / "store.sqlite3").write_text("not a database" * 100)
    assert "The store is damaged" in dashboard.request("/")[1]


@pytest.mark.parametrize("command", ["serve", "--help"])
def test_no_other_command_loads_the_web_server(command):
    traced = [sys.executable, "-X", "importtime", "-m", "shadowd", command]
    done = subprocess.run(traced, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "click" in done.stderr
    assert not re.search("starlette|hypercorn", done.stderr)


def test_all_of_the_gallery_can_be_added_as_it_is(dashboard, home):
    for name in re.findall(r'action="(/gallery/[^?]+)', dashboard.request("/shadows")[1]):
        assert dashboard.request(change_of(dashboard.request(name, {})), {})[0] == 200
    assert Library(Home.locate(home.path)).catalog(None).shadows == gallery_shadows()


def test_a_finding_outlives_the_row_of_its_session(dashboard, home, project):
    (project / "a.py").write_text("a = 1\n")
    found = Finding("It is wrong.", shadow_id="review", locations=(Location("a.py"),))
    with closing(open_database(home.path)) as db:
        run = {"shadow_id": "review", "session": "pruned", "started_at": 0, "bases": {}}
        ProjectFindings(db, str(project)).record([found], (), **run)
    assert "It is wrong." in dashboard.request("/")[1]
    assert "No project" in dashboard.request("/cost")[1]


def test_the_list_says_why_a_shadow_cannot_run(dashboard, home):
    home.shadow("loop", "", check="stuck-loop")
    home.shadow("review", run_with_model="anthropic/claude-haiku-4-5")
    page = dashboard.request("/shadows")[1]
    assert page.count("cannot run") == 1
    assert "ANTHROPIC_API_KEY" in page
