"""Every screen in Chromium, against real daemons."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import Dashboard
from tests.support.model_server import Answer, HttpError, report, stall
from tests.support.repository import Repository
from tests.views.dashboard.pages import button, confirm, open_menu, open_session

pytestmark = pytest.mark.browser

MARKUP = '"></pre><img src=x onerror="owned=1"><script>owned=1</script>'


def answer(host):
    host.prompt()
    host.answer()


def edit_file(host, repository, files):
    host.prompt()
    host.call("drain")
    call = {"id": "c", "name": "bash", "arguments": {"command": "./tidy"}}
    host.call("message", role="assistant", content="", tool_calls=[call])
    repository.write(files)
    host.call("message", role="tool", tool_call_id="c", content="ok")
    host.call("turn_end")


def test_a_card_changes_in_place_and_hostile_text_stays_text(
    page, dashboard, home, server, spawn, tmp_path
):
    name, line = '<img src=x onerror="owned=1">.py', f"total = '{MARKUP}'"
    repository = Repository.create(tmp_path / "<i>shop", {name: "a = 1\ntotal = 0\nb = 2\n"})
    home.shadow("review", name=MARKUP, triggers=["completion"], sees=["changes"])
    home.shadow("leak", check="secret-leak")
    finding = report(
        f"**Wrong** total. {MARKUP} [click](javascript:owned=1) ![x](http://127.0.0.1/x)",
        evidence=[{"path": name, "quote": line}],
    )
    release = threading.Event()
    server.script = Answer(calls=finding.calls, hold=release)
    page.goto(dashboard.link)
    expect(page.get_by_text("No session yet")).to_be_visible()

    host = spawn(cwd=repository.path)
    edit_file(host, repository, {name: f"a = 1\n{line}\nb = 2\n"})
    host.answer()
    open_session(page, dashboard)
    card = page.locator(".card")
    expect(card).to_contain_text("Running")
    element = card.element_handle()
    release.set()
    expect(card).to_contain_text("Sent to the agent")
    assert element.evaluate("card => card.isConnected")
    expect(card.locator(".price")).to_have_text("$0.11")
    expect(card.locator(".prose")).to_contain_text(MARKUP)
    expect(card.locator("figcaption")).to_have_text(f"{name}:2")
    expect(card.locator(".removed code")).to_have_text("total = 0")
    expect(card.locator(".added.quoted")).to_have_text(f"2+{line}")

    expect(page.locator("h1")).to_contain_text("<i>shop")
    expect(page.locator("#silent")).to_contain_text("found nothing: leak")
    open_menu(card, "Wrong")
    page.get_by_label("Why is it wrong?").fill(MARKUP)
    button(card, "Mark wrong").click()
    expect(card).to_contain_text(f"You said: {MARKUP}")
    places = [("/settled", {}), ("/inbox", {"shelf": "wrong"}), ("/shadows", {}), ("/cost", {})]
    for path, query in [*places, ("/shadows/review", {})]:
        page.goto(dashboard.url(path, **query))
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main :is(img, script, i:not([class]), .prose a)").count() == 0
        assert page.evaluate("window.owned") is None


def test_each_button_acts_on_the_live_session(page, dashboard, server, spawn):
    server.script = stall()
    host, other = spawn(), spawn()
    host.call("session_start")
    open_session(page, dashboard)
    other.call("session_start")

    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    assert [each.call("status")["paused"] for each in (host, other)] == [True, False]
    button(page, "Resume").click()
    expect(button(page, "Pause")).to_be_visible()
    assert not host.call("status")["paused"]

    host.prompt()
    open_menu(page, "Review now")
    button(page, "Review").click()
    cards = page.locator(".card")
    expect(cards).to_contain_text("(est.)")
    button(cards, "Cancel").click()
    expect(cards).to_contain_text("Cancelled")
    assert host.event("run_finished")["reason"] == "CANCELLED"

    server.script = HttpError(400, "No such model.")
    button(cards, "Retry").click()
    expect(cards.first).to_contain_text(re.compile("Not reviewed: .*No such model"))
    server.script = "NO_FINDINGS"
    button(cards.first, "Retry").click()
    expect(page.locator("#clean")).to_contain_text("1 review found nothing")
    expect(cards).to_have_count(3)


def test_the_page_outlives_its_daemon_and_its_server(page, dashboard, home, server, spawn):
    server.script = stall()
    home.shadow("tests", command="exit 0", name="Tests")
    killed = spawn()
    answer(killed)
    open_session(page, dashboard)
    expect(page.locator(".card")).to_contain_text("Running")
    killed.process.kill()
    expect(page.locator(".card")).to_contain_text("Interrupted")
    expect(button(page, "Pause")).to_have_count(0)

    host = spawn()
    host.prompt()
    host.call("inbox_list")
    open_session(page, dashboard)
    expect(button(page, "Pause")).to_be_visible()
    assert dashboard.stop() == 0
    expect(page.locator("#offline")).to_contain_text("Not connected")
    with Dashboard(home.path, dashboard.port) as restarted:
        expect(page.locator("#offline")).to_contain_text("Open the new link")
        page.context.new_page().goto(restarted.link)
        page.bring_to_front()
        expect(page.locator("#offline")).to_be_empty()
        open_menu(page, "Review now")
        page.get_by_role("button", name="Tests").click()
        expect(page.locator(".card").first).to_contain_text("Tests Passed")
        assert page.url.endswith(restarted.token)


def test_the_inbox_works_by_keyboard(page, dashboard, home, server, spawn):
    def press(name):
        """Tabs on to the next control of this name."""
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent.trim()") == name:
                return page.keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    def stored():
        return json.loads(home.cli("inbox", "--json").stdout)["reports"]

    home.shadow("review", name="Review", triggers=["completion"], delivery="notify")
    page.goto(dashboard.link)
    press("Inbox")
    expect(page.get_by_text("The inbox is empty")).to_be_visible()
    server.script = report("The parser drops the last field.")
    answer(spawn())
    card = page.locator(".card")
    expect(card).to_contain_text("In the inbox: this Shadow only notifies")
    expect(page.locator(".bar .count")).to_have_text("1")

    press("Mark read")
    expect(page.locator(".bar .count")).to_have_count(0)
    assert [each["read"] for each in stored()] == [True]
    press("Useful")
    expect(card).to_contain_text("Marked useful")
    press("Undo")
    expect(card).not_to_contain_text("Marked useful")
    press("Wrong")
    expect(page.get_by_label("Why is it wrong?")).to_be_focused()
    page.keyboard.type("It is a trailer.\n")
    expect(card).to_contain_text("You said: It is a trailer.")
    assert "It is a trailer." in home.cli("feedback").stdout
    press("Dismiss")
    expect(card).to_have_count(0)
    assert stored() == []
    page.get_by_role("link", name="Dismissed").press("Enter")
    expect(card).to_contain_text("drops the last field")


def test_shadows_are_added_switched_and_deleted_after_a_diff(page, dashboard, home, spawn):
    file, host = home.path / "secret-leak.md", spawn()
    page.goto(dashboard.url("/shadows"))
    page.locator("#offer-secret-leak button").click()
    expect(page.get_by_role("dialog")).to_contain_text("+check: secret-leak")
    page.keyboard.press("Escape")
    assert not file.exists()
    page.locator("#offer-secret-leak button").click()
    confirm(page, "Add")
    page.get_by_role("switch").click()
    confirm(page, "Switch off")
    expect(page.get_by_role("switch")).not_to_be_checked()
    assert [(s["id"], s["enabled"]) for s in host.call("status")["shadows"]] == [
        ("secret-leak", False)
    ]

    page.locator("#shadow-secret-leak a").click()
    button(page, "Delete").click()
    confirm(page, "Delete")
    expect(page.get_by_text("No Shadows yet")).to_be_visible()
    assert not file.exists()

    page.get_by_role("link", name="New Shadow").click()
    page.get_by_label("Id", exact=True).fill("lint")
    page.get_by_text("Without a model").click()
    page.get_by_label("Command").fill("ruff check {files}")
    button(page, "Review changes").click()
    expect(page.locator("dialog .notice")).to_contain_text("outside the host's sandbox")
    confirm(page)
    expect(page.locator("#shadow-lint")).to_contain_text("ruff check {files}")


def test_a_new_shadow_keeps_its_text_when_the_page_updates(page, dashboard, home):
    page.goto(dashboard.url("/new-shadow"))
    page.get_by_label("Id", exact=True).fill("lint")
    page.get_by_text("Without a model").click()
    home.shadow("broken", check=7)
    expect(page.locator("main")).to_contain_text("broken.md")
    expect(page.get_by_label("Id", exact=True)).to_have_value("lint")
    expect(page.get_by_label("Command")).to_be_visible()


def test_an_edit_made_in_an_editor_meanwhile_is_kept(page, dashboard, home):
    file = home.shadow("review", "Look.", name="Review")
    page.goto(dashboard.url("/shadows/review"))
    prompt, save = page.get_by_label("Prompt", exact=True), button(page, "Review changes")
    prompt.fill("Look harder.")
    home.shadow("review", "Look.", name="Renamed")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Renamed")
    expect(prompt).to_have_value("Look harder.")

    save.click()
    expect(page.locator("dialog .added").last).to_have_text("+Look harder.")
    theirs = home.shadow("review", "Look elsewhere.", name="Renamed").read_text()
    confirm(page)
    expect(page.locator("#toast")).to_contain_text("nothing was written")
    save.click()
    expect(page.locator("#field-body-error")).to_contain_text("changed in the file")
    assert file.read_text() == theirs

    button(page, "Reset").click()
    expect(prompt).to_have_value("Look elsewhere.")
    prompt.fill("Look everywhere.")
    save.click()
    confirm(page)
    assert file.read_text().split() == theirs.replace("elsewhere", "everywhere").split()


def test_settings_show_each_error_and_the_budget_reaches_the_chart(
    page, dashboard, home, server, spawn
):
    server.script = "NO_FINDINGS"
    page.goto(dashboard.url("/settings"))
    assert server.url not in page.content()
    budget, restarts = page.get_by_label("Daily budget"), page.get_by_label("Restarts for one")
    budget.fill("$2")
    restarts.fill("-1")
    restarts.press("Enter")
    expect(budget).to_be_focused()
    expect(budget).to_have_accessible_description(re.compile("should be a number"))
    expect(restarts).to_have_accessible_description(re.compile("greater than or equal to 0"))
    budget.fill("2")
    restarts.fill("2")
    restarts.press("Enter")
    confirm(page)
    written = json.loads((home.path / "config.json").read_text())
    assert written.keys() == {"providers", "default_shadow_model", "daily_budget_usd"}

    page.get_by_role("link", name="Cost").click()
    expect(page.get_by_text("Nothing spent")).to_be_visible()
    answer(spawn())
    expect(page.locator("#today")).to_contain_text(re.compile(r"\$0.11\s+of \$2.00 a day"))
    expect(page.locator("#by-shadow tbody")).to_contain_text(re.compile(r"Review\s+\$0.11"))
    expect(page.locator("#by-project tbody")).to_contain_text(re.compile(r"project\s+\$0.11"))
    chart, bar, line = (
        page.locator(part).last.bounding_box()
        for part in (".chart", ".chart .reported", ".chart .budget")
    )
    to_budget = chart["y"] + chart["height"] - line["y"]
    assert bar["height"] / to_budget == pytest.approx(0.11 / 2, rel=0.05)

    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("/", "/sessions", "/inbox", "/shadows", "/shadows/review", "/settings", "/cost"):
        page.goto(dashboard.url(path))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
