import shutil

import pytest

from tests.support.dashboard import Dashboard
from tests.support.model_server import ModelServer


@pytest.fixture
def dashboard(home):
    with Dashboard(home.path) as running:
        yield running


@pytest.fixture
def server(home):
    """The model of a Shadow called Review, which runs on each answer."""
    with ModelServer() as running:
        price = {"scripted": {"price": {"input": 1000, "output": 1000}}}
        home.configure(**running.config(models=price))
        home.shadow("review", name="Review", triggers=["completion"])
        yield running


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


@pytest.fixture
def page(browser, dashboard):
    """No script may fail, break the content security policy, or ask another server."""
    with browser.new_context() as context:
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda said: "Security Policy" in said.text and faults.append(said.text)
        )
        context.on("request", lambda r: r.url.startswith(dashboard.origin) or faults.append(r.url))
        yield context.new_page()
        assert faults == []
