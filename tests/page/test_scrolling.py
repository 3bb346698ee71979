"""Following a reply, and long histories."""

import json

from playwright.sync_api import expect

from tests.harness.processes import until
from tests.page import plays
from tests.page.chat import ask, button, composer, ended, expect_loaded, next_frames, send, shape
from tests.page.stored import store_conversation

GAP = "(box) => box.scrollHeight - box.scrollTop - box.clientHeight"


def scroller(page):
    return page.locator(".aiui-scroller")


def expect_at_end(page):
    until(lambda: scroller(page).evaluate(GAP) < 2)


def test_scrolling_up_during_a_reply_is_left_alone_until_the_jump(page, gates):
    reply = send(page, plays.count, gates=gates.folder, stops=[60, 120], end=180, gap="\n\n")
    expect(reply.get_by_text("60", exact=True)).to_be_in_viewport()
    page.mouse.move(700, 300)
    page.mouse.wheel(0, -500)
    jump = button(page, "Jump to the latest")
    expect(jump).to_be_visible()
    until(lambda: scroller(page).evaluate(GAP) >= 499)
    top = scroller(page).evaluate("(box) => box.scrollTop")

    gates.open(60)
    expect(reply.get_by_text("120", exact=True)).to_be_attached()
    next_frames(page)
    assert scroller(page).evaluate("(box) => box.scrollTop") == top

    jump.click()
    gates.open(120)
    ended(reply)
    expect_at_end(page)
    expect(jump).to_be_hidden()


def test_a_tall_image_loads_without_moving_anything(page, gates):
    held = []
    page.route("**/api/chat/media/**", lambda route: held.append(route))
    reply = send(page, plays.tall_picture, gates=gates.folder)
    gates.open("picture")
    ended(reply)
    expect_at_end(page)
    before = reply.get_by_text("Below it.").bounding_box()
    until(lambda: page.evaluate("1") and held)[0].continue_()
    expect_loaded(reply.locator("img"))
    next_frames(page)
    assert reply.get_by_text("Below it.").bounding_box() == before


def test_500_messages_load_on_scroll_and_typing_goes_on_while_a_reply_streams(
    open_page, alice, gates
):
    store_conversation(alice.user, "long", 500)
    page = open_page(alice, "/c/long")
    messages = page.locator("article")
    expect(messages).to_have_count(50)
    expect_at_end(page)
    for shown in range(50, 500, 50):
        scroller(page).evaluate("(box) => box.scrollTop = 0")
        expect(messages).to_have_count(shown + 50)
        expect(messages.nth(50)).to_be_in_viewport()
    expect(messages.first).to_contain_text("Message 0")
    expect(page.get_by_text("Earlier messages")).to_be_hidden()

    # Counted, not timed: nothing that is already on the page may be touched.
    page.evaluate("""() => {
      window.touched = 0;
      const observer = new MutationObserver((changes) => window.touched += changes.length);
      for (const message of document.querySelectorAll("article")) {
        observer.observe(message, {subtree: true, childList: true, attributes: true});
      }
    }""")
    composer(page).focus()
    reply = send(page, plays.count, gates=gates.folder, stops=[299])
    page.keyboard.type("Typed while it streams")
    gates.open(299)
    ended(reply)
    expect(composer(page)).to_have_value("Typed while it streams")
    expect(messages).to_have_count(502)
    assert page.evaluate("window.touched") == 0
    assert page.problems == []


def test_a_new_tool_card_does_not_restyle_those_before_it(page, browser):
    cards = 60
    browser.start_tracing(
        page=page, categories=["disabled-by-default-devtools.timeline.invalidationTracking"]
    )
    ask(page, plays.searches, count=cards)
    next_frames(page)
    events = json.loads(browser.stop_tracing())["traceEvents"]
    restyled = [event for event in events if event["name"] == "StyleRecalcInvalidationTracking"]
    assert cards < len(restyled) < 20 * cards
    expect_at_end(page)
    live = shape(page)
    page.reload()
    assert shape(page) == live
    expect_at_end(page)
