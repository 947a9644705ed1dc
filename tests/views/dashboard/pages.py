"""What a person does on the dashboard's pages."""

from playwright.sync_api import expect


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def open_menu(place, name):
    place.locator("summary", has_text=name).click()


def confirm(page, verb="Save"):
    button(page.get_by_role("dialog"), verb).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def click_twice(page, control):
    """Click the same spot again after 250 ms, whatever is there by then."""
    control.hover()
    for pause in (250, 0):
        page.mouse.down()
        page.mouse.up()
        page.wait_for_timeout(pause)
    expect(page.locator("body.acting")).to_have_count(0)


def open_session(page, dashboard):
    page.goto(dashboard.url("/sessions"))
    page.locator(".session h3 a").first.click()
    expect(page.locator("#standing")).to_be_visible()
