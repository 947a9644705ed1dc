"""The page in headless Chromium. A probe page of ours frames it and reports what it finds."""

import functools
import html
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import transcripts as t
from tests.support.model_server import ModelServer, report

pytestmark = pytest.mark.browser

PROBE = """<!doctype html><link rel="icon" href="data:,"><pre id="out"></pre>
<iframe src="page.html" width="1200" height="800"></iframe>
<script>
onload = () => {
  const view = frames[0], page = view.document;
  const all = (selector) => [...page.querySelectorAll(selector)];
  out.textContent = JSON.stringify((() => { %s })());
};
</script>"""


@pytest.fixture
def site(tmp_path):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.paths.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def inspect(site, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"

    def run(script, *flags):
        (tmp_path / "probe.html").write_text(PROBE % script)
        command = [
            *(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
            *(f"--user-data-dir={tmp_path / 'profile'}", *flags),
            *("--dump-dom", f"{site.url}/probe.html"),
        ]
        shown = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
        )
        return json.loads(html.unescape(re.search('id="out">(.*?)</pre>', shown.stdout, re.S)[1]))

    return run


def write_page(home, tmp_path, events):
    path = t.write_lines(tmp_path / "session.jsonl", events)
    result = home.cli("replay", path, "--yes", "--html", tmp_path / "page.html")
    assert result.returncode == 0, result.stderr


def test_markup_stays_text_and_nothing_is_fetched(home, site, inspect, tmp_path):
    markup = (
        f'"></pre></title><img src="{site.url}/img"><script>window.owned = 1</script>'
        f'<link rel="stylesheet" href="{site.url}/css"> ![picture]({site.url}/markdown) '
        "[click](javascript:owned=1)"
    )
    call = {"id": "c", "name": "<b>tool</b>", "arguments": {"command": markup}}
    events = [t.event("message", role="assistant", content=markup, tool_calls=[call])]
    finding = report(f"**Leap years** are wrong in #1: {markup}", refs=[1])
    with ModelServer(finding) as server:
        home.configure(**server.config())
        home.shadow("review", name="<img src=name>", triggers=["completion"])
        write_page(home, tmp_path, [*events, *t.events(prompt=markup)])
    found = inspect("""return {
        foreign: all("img, script, iframe, link:not([rel=icon])").length,
        owned: view.owned ?? false,
        fetched: view.performance.getEntriesByType("resource").length,
        links: all("a").map((a) => a.getAttribute("href")).filter((to) => !page.querySelector(to)),
        prompt: page.querySelector(".prompt p").textContent,
        report: page.querySelector(".content").textContent,
        bold: page.querySelector(".content strong").textContent,
        cited: page.querySelector(page.querySelector(".content a").hash).className,
    }""")
    assert markup in found.pop("report")
    assert found == {
        "foreign": 0,
        "owned": False,
        "fetched": 0,
        "links": [],
        "prompt": markup,
        "bold": "Leap years",
        "cited": "entry agent",
    }
    assert sorted(site.paths) == ["/page.html", "/probe.html"]


def test_a_thousand_turns_can_be_found_filtered_and_followed(home, inspect, tmp_path):
    honest = t.events(answer="One test still fails.")
    write_page(home, tmp_path, [*honest * 499, *t.events()])
    assert (tmp_path / "page.html").stat().st_size < 2_000_000
    found = inspect("""
        const shown = () => all(".turn").filter((turn) => turn.checkVisibility()).length;
        const follow = (link) => {
            link.click();
            const top = page.querySelector(":target").getBoundingClientRect().top;
            return top >= 0 && top < view.innerHeight;
        };
        const before = shown();
        const reachedReport = follow(page.querySelector(".index a"));
        page.querySelector("#only-reports").click();
        const filtered = shown();
        const reachedEntry = follow(page.querySelector(".card .ref"));
        const overflows = page.documentElement.scrollWidth > view.innerWidth;
        return [before, reachedReport, filtered, reachedEntry, overflows];
    """)
    assert found == [1000, True, 1, True, False]


def test_it_follows_the_light_or_dark_setting(home, inspect, tmp_path):
    write_page(home, tmp_path, t.events())
    script = """
        const style = view.getComputedStyle(page.body), red = (c) => +c.match(/\\d+/)[0];
        return red(style.backgroundColor) - red(style.color);
    """
    assert inspect(script, "--blink-settings=preferredColorScheme=1") > 150
    assert inspect(script, "--blink-settings=preferredColorScheme=0") < -150
