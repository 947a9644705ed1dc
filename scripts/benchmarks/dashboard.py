"""How soon the dashboard shows things, in Chromium, on a store of 90 days."""

import contextlib
import re
import shutil
import tempfile
import time
from pathlib import Path

import psutil

from scripts.benchmarks import heavy_store
from tests.support.daemon import HomeFolder, Host
from tests.support.dashboard import Dashboard
from tests.support.model_server import ModelServer, stall

_ROUNDS = 5
_IDLE_SECONDS = 10


def measure():
    """Yields what was timed, and the slowest round in seconds."""
    from playwright.sync_api import sync_playwright

    with contextlib.ExitStack() as stack:
        home = HomeFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        heavy_store.generate(home.path)
        heavy_store.add_findings(home.path, home.path.resolve() / "project")
        home.configure(**stack.enter_context(ModelServer(stall())).config())
        home.shadow("review", triggers=[])
        dashboard = stack.enter_context(Dashboard(home.path))
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        session = re.search(r"/sessions/\w+", dashboard.request("/sessions")[1])[0]
        pages = {
            "Findings, with 200 open": dashboard.url(),
            "Settled findings": dashboard.url("/settled"),
            "Sessions": dashboard.url("/sessions"),
            "one session": dashboard.url(session),
            "Inbox": dashboard.url("/inbox"),
            "Shadows": dashboard.url("/shadows"),
            "Settings": dashboard.url("/settings"),
            "Cost over 90 days": dashboard.url("/cost", days=90),
        }
        page.goto(dashboard.url())
        for name, url in pages.items():
            yield f"opening {name}", max(_timed(page.goto, url) for _ in range(_ROUNDS))

        page.goto(dashboard.url("/sessions"))
        host = stack.enter_context(Host(home.path, cwd=home.path))
        host.prompt()

        def run_until_shown():
            run_id = host.call("run", shadow_id="review")["run_id"]
            while not page.locator(f"#{run_id}").count():
                time.sleep(0.01)
            host.call("cancel", run_id=run_id)

        yield "from a run's start to its card", max(_timed(run_until_shown) for _ in range(_ROUNDS))


def idle_share():
    """Of one core, for a daemon with a session and no dashboard."""
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder), cwd=folder) as host:
        host.prompt()
        time.sleep(2)
        process = psutil.Process(host.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(_IDLE_SECONDS)
        return (sum(process.cpu_times()[:2]) - before) / _IDLE_SECONDS


def _timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
