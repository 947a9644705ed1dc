"""Shadows, rules and settings in Chromium: a change does what it says, or is refused."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.repository import Repository
from tests.views.dashboard.pages import button, confirm

pytestmark = pytest.mark.browser


@pytest.fixture
def host(spawn):
    """A session in `project`, which makes that folder one that the dashboard knows."""
    host = spawn()
    host.prompt()
    host.call("inbox_list")
    return host


def in_force(host, field):
    return {shadow["id"]: shadow[field] for shadow in host.call("status")["shadows"]}


def submit(page, **values):
    page.evaluate("document.querySelectorAll('.group').forEach(group => group.open = true)")
    for name, value in values.items():
        page.locator(f"#field-{name}").fill(value)
    button(page, "Review changes").click()


def error(page, name):
    return page.locator(f"#field-{name}-error")


def switch(page, verb):
    page.get_by_role("switch").click()
    confirm(page, verb)


def test_a_projects_edits_follow_the_home_and_never_overwrite_an_editors(
    page, dashboard, home, project, host
):
    texts = {"completion": "At the end.", "failure": "After a failure."}
    home.shadow("review", description="Mine.", triggers=[*texts], trigger_instructions=texts)
    overlay = project / ".shadowd" / "review.md"
    page.goto(dashboard.url("/shadows", project=project))
    switch(page, "Switch off")
    switch(page, "Switch on")
    assert not overlay.exists()
    page.goto(dashboard.url("/shadows"))
    switch(page, "Switch off")
    assert in_force(host, "enabled") == {"review": False}

    page.goto(dashboard.url("/shadows/review", project=project))
    submit(page, description="")
    expect(error(page, "description")).to_contain_text("inherited")
    submit(page, description="Mine.", trigger_instructions='{"failure": "After a failure."}')
    confirm(page)
    assert in_force(host, "trigger_instructions") == {"review": {"failure": "After a failure."}}

    page.locator("#field-body").fill("From the page.")
    theirs = f"{overlay.read_text()}From an editor.\n"
    overlay.write_text(theirs)
    submit(page)
    expect(error(page, "body")).to_contain_text("changed outside this page")
    digest = home.cli("trust", "--print-hash", cwd=project).stdout.strip()
    assert home.cli("trust", "--hash", digest, cwd=project).returncode == 0
    submit(page)
    expect(error(page, "body")).to_contain_text("changed in the file")
    assert overlay.read_text() == theirs


def test_a_switch_for_all_projects_names_those_that_it_misses(page, dashboard, home, project, host):
    home.shadow("review", enabled=False)
    page.goto(dashboard.url("/shadows", project=project))
    switch(page, "Switch on")
    home.shadow("review")
    page.goto(dashboard.url("/shadows"))
    page.get_by_role("switch").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"stays in force: {project}")


def test_a_shared_folder_is_not_changed_in_one_projects_name(
    page, dashboard, home, spawn, tmp_path
):
    home.shadow("review")
    shared = tmp_path / "work" / ".shadowd"
    shared.mkdir(parents=True)
    api = Repository.create(shared.parent / "api").path
    host = spawn(cwd=api)
    host.prompt()
    host.call("inbox_list")
    page.goto(dashboard.url("/shadows", project=api))
    page.get_by_role("switch").click()
    expect(page.locator("#toast")).to_contain_text("would not be for it alone")
    assert list(shared.iterdir()) == []
    page.locator(".menu summary").click()
    page.get_by_role("link", name=re.compile("^work")).click()
    switch(page, "Switch off")
    assert in_force(host, "enabled") == {"review": False}


def test_the_list_shows_what_cannot_run_and_lets_it_be_mended(page, dashboard, home, project, host):
    home.shadow("keyless", run_with_model="anthropic/claude-haiku-4-5")
    home.shadow("misspelt", run_with_model="antropic/claude-haiku-4-5")
    home.shadow("typo", triggers=["completoin"])
    base = home.shadow("base")
    page.goto(dashboard.url("/shadows/base", project=project))
    submit(page, max_turns="3")
    confirm(page)
    base.unlink()
    page.goto(dashboard.url("/shadows", project=project))
    expect(page.locator("#shadows .pill", has_text="cannot run")).to_have_count(4)
    expect(page.locator("#shadow-keyless")).to_contain_text("ANTHROPIC_API_KEY")
    expect(page.locator("#shadow-misspelt")).to_contain_text("Runs: not now")
    expect(page.locator("#shadow-typo")).to_contain_text("completoin")
    button(page.locator("#shadow-base"), "Delete").click()
    confirm(page, "Delete")
    expect(page.locator("#shadow-base")).to_have_count(0)

    page.goto(dashboard.url("/new-shadow"))
    expect(page.locator("#field-triggers-row :checked")).to_have_count(0)
    for taken in ("keyless", "typo"):
        submit(page, id=taken, command="true")
        expect(error(page, "id")).to_contain_text(taken)
    submit(page, id="lint")
    expect(page.get_by_role("dialog")).to_contain_text("It will run: each final answer")
    confirm(page)
    assert in_force(host, "triggers")["lint"] == ["completion"]


def test_a_setting_that_would_be_ignored_is_refused(page, dashboard, home, project, server, host):
    home.configure(daily_budget_usd=5)
    page.goto(dashboard.url("/settings", project=project))
    submit(page, daily_budget_usd="50", default_shadow_model="mock/other")
    expect(error(page, "daily_budget_usd")).to_contain_text("can only tighten")
    expect(error(page, "default_shadow_model")).to_contain_text("cannot change that")
    assert not (project / ".shadowd").exists()
    button(page, "Reset").click()
    submit(page, daily_budget_usd="2")
    confirm(page)
    assert host.call("status")["config"]["daily_budget_usd"] == 2

    for path, field in (
        ("/settings", "default_shadow_timeout_seconds"),
        ("/shadows/review", "timeout_seconds"),
    ):
        page.goto(dashboard.url(path))
        submit(page, **{field: "9999"})
        expect(error(page, field)).to_contain_text("write 600 or less")
        button(page, "Reset").click()


def test_rules_are_listed_with_their_stops_and_removed(page, dashboard, home, project, host):
    def rules():
        return json.loads(home.cli("rules", "--json", cwd=project).stdout)["rules"]

    home.shadow("no-npm", "Use pnpm.", rule=True, triggers=["before_tool"], pattern="^npm ")
    assert home.cli("rules", "add", "-y", "Write short commits.", cwd=project).returncode == 0
    host.prompt()
    host.call("before_tool", name="bash", arguments={"command": "npm ci"})
    page.goto(dashboard.url("/shadows", project=project))
    rows = page.locator("#rules .row")
    expect(rows.filter(has_text="Use pnpm.")).to_contain_text("stopped 1 call")
    page.goto(dashboard.url("/shadows"))
    mine = rows.filter(has_text="Write short commits.")
    expect(mine).to_contain_text("Yours, in project")
    button(mine, "Remove").click()
    confirm(page, "Remove")
    expect(rows).to_have_count(1)
    assert [rule["id"] for rule in rules()] == ["no-npm"]
