"""Clicks on the card of an approval."""

import pytest
from playwright.sync_api import expect

from tests.harness.browser import PHONE
from tests.page import plays
from tests.page.chat import button, ended, send


def centre_of(control):
    expect(control).to_be_enabled()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("touch", [False, True])
@pytest.mark.parametrize("gap_ms", [60, 300])
def test_a_double_click_approves_one_call(open_page, alice, touch, gap_ms):
    page = open_page(alice, **PHONE if touch else {})
    page.clock.install()
    reply = send(page, plays.refunds, orders=[1, 2])
    press = page.touchscreen.tap if touch else page.mouse.click
    first = centre_of(button(reply, "Approve"))
    # The page's clock stands still, so the gap is the same on a slow machine.
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    press(*first)
    second = button(reply.locator(".aiui-question").nth(1), "Approve")
    expect(second).to_be_in_viewport()
    page.clock.run_for(gap_ms)
    box = second.bounding_box()
    press(box["x"] + 10, box["y"] + 10)
    page.clock.resume()
    button(reply, "Deny").click()
    expect(ended(reply).locator(".aiui-answer > bdi")).to_have_text(["Approved", "Denied"])
    assert page.problems == []


def test_a_double_click_on_a_lone_approve_shows_no_error(page):
    reply = send(page, plays.refund)
    button(reply, "Approve").dblclick()
    expect(ended(reply)).to_contain_text("Refunded.")
    expect(page.locator(".aiui-problem")).to_be_hidden()
    expect(reply.locator("details[open]")).to_have_count(0)


def test_offline_the_card_shows_the_first_choice_and_locks(open_page, alice):
    page = open_page(alice)
    reply = send(page, plays.refund)
    expect(button(reply, "Deny")).to_be_enabled()
    page.context.set_offline(True)
    button(reply, "Deny").click()
    expect(button(reply, "Deny")).to_have_attribute("aria-pressed", "true")
    expect(button(reply, "Approve")).to_be_disabled()
    expect(reply.get_by_text("Sending…")).to_be_visible()
    page.context.set_offline(False)
    expect(ended(reply)).to_contain_text("Left alone.")


def test_a_denied_call_is_not_shown_as_a_failure(page):
    reply = send(page, plays.refund_with_a_tool)
    button(reply, "Deny").click()
    expect(ended(reply).locator(".aiui-state")).to_have_text("Not run")
    expect(reply.locator("[data-status=failed]")).to_have_count(0)


def test_the_thread_follows_the_reply_after_an_answer(page, gates):
    reply = send(page, plays.refund_then_count, gates=gates.folder)
    # The card shrinks, something measures the page, and more is drawn, all within one frame.
    reply.evaluate("""(reply) => new MutationObserver((changes, observer) => {
      if (!reply.querySelector(".aiui-answer")) return;
      observer.disconnect();
      reply.offsetHeight;
      reply.style.paddingBlockEnd = "300px";
    }).observe(reply, {subtree: true, childList: true})""")
    expect(button(reply, "Approve")).to_be_enabled()
    page.locator(".aiui-scroller").evaluate("(box) => box.scrollTop -= 20")
    expect(button(page, "Jump to the latest")).to_be_visible()
    button(reply, "Approve").click()
    expect(reply.get_by_text("More", exact=True)).to_have_count(20)
    gates.open("end")
    expect(reply.get_by_text("The end.")).to_be_in_viewport()
    expect(button(page, "Jump to the latest")).to_be_hidden()
