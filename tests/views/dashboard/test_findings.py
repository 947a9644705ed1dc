"""The first screen, the sessions and the totals in Chromium, against real daemons."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from shadowd.store.costs import Period
from tests.e2e.test_findings import EMPTY, FAULTY, HALF_FIXED, UNCLOSED, finds
from tests.support.dashboard import Dashboard
from tests.support.model_server import HttpError, call, report, stall
from tests.support.repository import Repository
from tests.support.working import FILES, Working
from tests.views.dashboard.pages import button, click_twice, open_menu, open_session

pytestmark = pytest.mark.browser


@pytest.fixture
def start(home, server, spawn, tmp_path):
    """Starts an agent in a new repository, where Review reads each change."""
    home.shadow(
        "review", name="Review", triggers=["completion"], when_changed=["**"], sees=["changes"]
    )

    def start(folder, branch="main"):
        repository = Repository.create(tmp_path / folder, FILES)
        repository.git("checkout", "-qB", branch)
        return Working(spawn(cwd=repository.path), repository).prompt("A private request.")

    return start


def fixed(work):
    ids = [each["id"] for each in work.host.call("findings_list")["findings"]]
    verdict = {"id": ids[0], "state": "fixed", "why": "The divisor is at least 1."}
    return call("report_to_main", settled=[verdict])


def review_now(host, **params):
    run_id = host.call("run", shadow_id="review", **params)["run_id"]
    host.event("run_finished", run_id=run_id)


def test_one_open_finding_stands_out_among_clean_reviews_and_is_fixed_in_place(
    page, dashboard, home, server, start
):
    faulty, mended, quiet = start("shop/api", "averages"), start("blog/api"), start("docs")
    server.script = finds(EMPTY)
    faulty.write("stats.py", FAULTY).answer()
    mended.write("stats.py", FAULTY).answer()
    server.script = fixed(mended)
    mended.write("stats.py", HALF_FIXED).answer()
    server.script = "NO_FINDINGS"
    quiet.write("notes.md", "# More\n").answer()
    for _ in range(29):
        review_now(quiet.host)
    for number in range(13):
        review_now(quiet.host, session_id=f"short-{number}")
        quiet.host.call("session_end", session_id=f"short-{number}")

    card = page.locator(".finding")
    for width, height in ((360, 640), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(dashboard.link)
        expect(card).to_have_count(1)
        expect(card).to_be_in_viewport(ratio=1)
        expect(page.locator(".place")).to_have_text(re.compile(r"shop/api\s+averages"))
        expect(card.locator(".origin")).to_contain_text("on stats.py")
    expect(card.locator(".quoted")).to_contain_text("len(prices)")
    expect(page.locator("#clean")).to_have_text("44 reviews found nothing today.")
    rows = page.locator(".session")
    expect(rows.locator("h3")).to_have_text(
        ["docs main", "blog/api main", "shop/api averages 1 open finding"]
    )
    expect(rows.locator(".files")).to_have_text(["notes.md", "stats.py", "stats.py"])
    expect(rows.nth(1)).to_contain_text("1 finding fixed")
    with closing(sqlite3.connect(home.path / "store.sqlite3")) as db:
        assert "private request" not in "".join(db.iterdump())

    element = card.element_handle()
    server.script = fixed(faulty)
    faulty.write("stats.py", HALF_FIXED).answer()
    expect(card).to_contain_text("Fixed: The divisor is at least 1.")
    expect(page.locator("h1")).to_have_text("No open findings")
    assert element.evaluate("card => card.isConnected")

    rows.get_by_role("link", name="docs").click()
    expect(page.locator("#clean summary")).to_have_text("30 reviews found nothing")
    expect(page.locator(".card:visible")).to_have_count(0)

    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(dashboard.url("/sessions"))
    expect(rows.first).to_be_in_viewport(ratio=1)
    for _ in range(8):
        page.keyboard.press("Tab")
    expect(rows.first.get_by_role("link")).to_be_focused()


def test_a_finding_is_handed_over_dismissed_and_outlasts_its_session(
    page, dashboard, home, server, start, spawn
):
    work = start("shop")
    server.script = finds(UNCLOSED, EMPTY)
    work.write("stats.py", FAULTY).answer().answer("It is fine.")
    page.goto(dashboard.link)
    cards, title = page.locator(".finding"), page.locator("h1")
    expect(cards.locator("h3")).to_contain_text(["Empty list", "Open file"])

    click_twice(page, button(cards.last, "Hand to the agent"))
    expect(page.locator("#toast")).to_have_text("Handed to the agent.")
    work.settle()
    (_, handed) = work.host.reports()
    assert [each["title"] for each in handed["reports"][0]["findings"]] == ["Open file"]

    click_twice(page, button(cards.first, "Dismiss"))
    expect(title).to_have_text("1 open finding")
    button(cards.first, "Undo").click()
    expect(title).to_have_text("2 open findings")
    open_menu(cards.last, "Wrong")
    page.get_by_label("Why is it wrong?").last.fill("The caller closes it.")
    button(cards.last, "Mark wrong").click()
    expect(cards.last).to_contain_text("Marked wrong: The caller closes it.")
    page.get_by_role("link", name="Settled").click()
    button(cards, "Undo").click()
    expect(page.get_by_text("Nothing is settled yet")).to_be_visible()
    assert home.cli("feedback").stdout == "No feedback has been given.\n"

    work.host.finish()
    server.script, other = "NO_FINDINGS", spawn()
    for number in range(13):
        review_now(other, session_id=f"short-{number}")
    other.finish()
    page.goto(dashboard.url("/sessions"))
    expect(page.locator("#ended .session").last).to_contain_text("2 open findings")
    work.repository.commit()
    work.repository.git("checkout", "-qb", "earlier", "HEAD~")
    page.goto(dashboard.link)
    expect(page.locator(".place")).to_have_text(re.compile(r"shop\s+main\s*not checked out"))


def test_a_session_says_what_its_host_says_and_what_was_stopped(
    page, dashboard, home, server, start
):
    def expect_the_hosts_line(cause):
        line = work.host.call("status")["status_line"]["text"]
        assert cause in line
        expect(page.locator("#standing .status")).to_have_text(line)

    home.configure(daily_budget_usd=0.1)
    home.shadow("guard", check="guard")
    server.script, work = "NO_FINDINGS", start("shop")
    work.write("cart.py", "total = 1\n").answer()
    open_session(page, dashboard)
    expect_the_hosts_line("reviewed cart.py")
    work.prompt().write("cart.py", "total = 2\n").answer()
    expect_the_hosts_line("not reviewed: today's budget is spent")
    expect(page.locator(".card:visible")).to_have_count(0)
    work.host.call("pause")
    work.prompt().write("cart.py", "total = 3\n").answer()
    expect_the_hosts_line("paused")

    work.repository.write({"notes.md": "The person's own notes.\n"})
    work.prompt()
    command = {"name": "bash", "arguments": {"command": "git checkout -- notes.md"}}
    decisions = [work.host.call("before_tool", id=id, **command)["decision"] for id in "ab"]
    assert decisions == ["deny", "allow"]
    stops = page.locator("#stops .row")
    expect(stops.last).to_contain_text("Stopped git checkout -- notes.md")
    restore = stops.first.locator(".prose code", has_text="shadowd restore")
    expect(restore).to_contain_text(" -- notes.md")
    page.goto(dashboard.link)
    expect(page.locator("#gaps")).to_have_text("1 session is not fully reviewed.")
    page.goto(dashboard.url("/shadows"))
    expect(page.locator("#shadow-review")).to_contain_text("Runs: not now (no budget is left)")


def test_a_second_click_does_nothing_and_a_queued_run_has_a_card(page, dashboard, server, spawn):
    server.script, host = stall(), spawn()
    host.prompt()
    host.call("run", shadow_id="review")
    open_session(page, dashboard)
    open_menu(page, "Review now")
    button(page, "Review").click()
    cards = page.locator(".card")
    expect(cards.locator(".outcome")).to_have_text(["Running", "Queued"])
    click_twice(page, button(cards.last, "Cancel"))
    click_twice(page, button(cards.first, "Cancel"))
    expect(cards.locator(".outcome")).to_have_text(["Cancelled", "Cancelled"])
    assert len(host.events("run_started")) == 1

    click_twice(page, button(cards.last, "Retry"))
    status = host.call("status")
    assert (len(status["running"]), status["queued"]) == (1, [])
    click_twice(page, button(page, "Pause"))
    assert host.call("status")["paused"]
    button(page, "Resume").focus()
    for _ in range(2):
        page.keyboard.press("Enter")
        page.wait_for_timeout(250)
    expect(button(page, "Pause")).to_be_visible()
    assert not host.call("status")["paused"]


def test_old_cards_keep_typed_text_can_be_retried_and_say_what_happened(
    page, dashboard, home, server, start
):
    work = start("shop")
    server.script = report("The plan is sound.", verdict="confirm")
    review_now(work.host)
    open_session(page, dashboard)
    page.goto(f"{page.url}&reviews=2")
    cards = page.locator("#cards .card")
    expect(cards.locator(".outcome")).to_have_text("Confirmed the work")
    open_menu(cards, "Wrong")
    reason = page.get_by_label("Why is it wrong?")
    reason.fill("It is not")
    server.script = HttpError(400, "No such model.")
    for _ in range(2):
        review_now(work.host)
    expect(button(cards, "Retry")).to_have_count(2)
    expect(reason).to_be_focused()
    page.keyboard.type(" sound.\n")
    expect(cards).to_have_count(2)
    assert "It is not sound." in home.cli("feedback").stdout

    home.shadow("quick", command="true", triggers=[])
    for _ in range(50):
        work.host.event("run_finished", **work.host.call("run", shadow_id="quick"))
    server.script = stall()
    button(cards.last, "Retry").click()
    expect(cards.first).to_contain_text("Running")

    server.script = finds(EMPTY)
    work.repository.write({"stats.py": FAULTY})
    assert home.cli("review", "--yes", cwd=work.repository.path).returncode == 1
    page.goto(dashboard.url("/sessions"))
    page.locator(".session", has_text="Branch review").get_by_role("link").click()
    expect(cards.locator(".fate")).to_have_text("Shown by shadowd review")


def test_dismissing_twice_takes_one_report_and_can_be_undone(page, dashboard, home, server, spawn):
    home.shadow("review", triggers=[], delivery="notify")
    host = spawn()
    host.prompt()
    for text in ("The parser drops the last field.", "Nothing was committed."):
        server.script = report(text)
        review_now(host)
    page.goto(dashboard.url("/inbox"))
    cards = page.locator(".card")
    expect(cards).to_have_count(2)
    click_twice(page, button(cards.first, "Dismiss"))
    assert len(host.call("inbox_list")["reports"]) == 1
    button(page, "Undo").click()
    expect(cards).to_have_count(2)


def test_the_totals_are_those_of_stats(page, dashboard, home, server, start):
    shop, blog = start("shop"), start("blog")
    for work in (shop, blog):
        server.script = finds(EMPTY, UNCLOSED)
        work.write("stats.py", FAULTY).answer()
    server.script = fixed(shop)
    shop.write("stats.py", HALF_FIXED).answer()
    home.cli("feedback", blog.host.call("findings_list")["findings"][0]["id"], "wrong")
    for work in (shop, blog):
        work.host.finish()
    # This run is within the last 168 hours, and before the last seven calendar days.
    with closing(sqlite3.connect(home.path / "store.sqlite3")) as db, db:
        first = "at = (SELECT min(at) FROM costs)"
        db.execute(f"UPDATE costs SET at = ? WHERE {first}", (Period.last_days(7).start - 1,))

    seen = []
    for days, project in ((7, ""), (30, ""), (7, shop.repository.path), (7, blog.repository.path)):
        options = ["--here"] if project else []
        printed = home.cli("stats", "--json", "--days", days, *options, cwd=project or None)
        (stats,) = json.loads(printed.stdout)["shadows"]
        page.goto(dashboard.url("/cost", days=days, project=project))
        cost, reports = f"${stats['usage']['cost_usd']:.2f}", sum(stats["reports"].values())
        expect(page.locator(":is(#period, #reports, #fixed) b")).to_have_text(
            [cost, str(reports), str(stats["fixed"])]
        )
        cells = page.locator("#by-shadow tbody td").all_inner_texts()
        counts = (reports, stats["fixed"], stats["useful"], stats["wrong"])
        assert [cells[0], *cells[3:7]] == [cost, *map(str, counts)]
        seen.append((cost, stats["fixed"], stats["wrong"]))
    assert seen == [("$0.22", 1, 1), ("$0.33", 1, 1), ("$0.11", 1, 0), ("$0.11", 0, 1)]


def test_reload_and_back_recover_after_a_restart(page, dashboard, home):
    page.goto(dashboard.url("/inbox"))
    other = page.context.new_page()
    other.goto(dashboard.url("/cost"))
    dashboard.stop()
    with Dashboard(home.path, dashboard.port) as restarted:
        other.reload()
        expect(other.get_by_text("This link is out of date")).to_be_visible()
        page.goto(restarted.link)
        expect(other.locator("h1")).to_have_text("Cost and value")
        other.close()
        page.go_back()
        expect(page).to_have_url(restarted.url("/inbox"))
        expect(page.locator("h1")).to_have_text("Inbox")
        late = page.context.new_page()
        late.goto(dashboard.url("/settings"))
        expect(late.locator("h1")).to_have_text("Settings")
