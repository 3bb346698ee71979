import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from django_aiui.chat.models import Agent
from tests.page import plays
from tests.page.chat import ask, button, composer, send


def expect_no_violation(page):
    # To preload style sheets, axe itself would break the page's Content-Security-Policy.
    options = {"resultTypes": ["violations"], "iframes": False, "preload": False}
    results = Axe().run(page, options=options)
    assert results.violations_count == 0, results.generate_report()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("dark", 390)])
def test_axe_finds_no_violation(open_page, alice, scheme, width):
    Agent.objects.create(name="billing")
    page = open_page(alice, color_scheme=scheme, viewport={"width": width, "height": 4000})
    expect_no_violation(page)

    ask(page, plays.everything, fail=True)
    ask(page, plays.every_element)
    expect(button(send(page, plays.refund), "Approve")).to_be_visible()
    page.locator("article details").evaluate_all("(all) => all.forEach((one) => one.open = true)")
    page.locator("[type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": plays.picture()}
    )
    expect(page.locator(".aiui-upload img")).to_be_visible()
    expect_no_violation(page)

    button(page, "Options for this chat").click()
    expect_no_violation(page)
    button(page, "Delete").click()
    expect_no_violation(page)
    assert page.problems == []


def test_the_keyboard_alone_reaches_the_menu_and_returns(page):
    expect(composer(page)).to_be_focused()
    ask(page, plays.say, text="One")
    options = button(page, "Options for this chat")
    options.press("Enter")
    expect(button(page, "Rename")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Title", exact=True)).to_be_focused()
    page.keyboard.press("Escape")
    expect(options).to_be_focused()


@pytest.mark.parametrize(("motion", "moving"), [("reduce", 0), ("no-preference", 1)])
def test_reduced_motion_stills_the_page(open_page, alice, gates, motion, moving):
    page = open_page(alice, reduced_motion=motion)
    expect(send(page, plays.report, gates=gates.folder)).to_contain_text("Running")
    assert page.evaluate("document.getAnimations().length") == moving
    button(page, "Stop").click()
