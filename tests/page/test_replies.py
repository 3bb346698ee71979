"""A reply as it streams, and as it is found again."""

import pytest
from playwright.sync_api import expect

from tests.page import plays
from tests.page.chat import (
    Line,
    ask,
    button,
    ended,
    expect_loaded,
    replies,
    send,
    session_of,
    shape,
    type_and_enter,
)


def numbers(end):
    return " ".join(map(str, range(1, end + 1)))


def test_a_reply_streams_survives_a_reload_stops_and_outlives_the_server(
    start_site, open_page, gates
):
    site = start_site()
    page = open_page(site.client())
    reply = send(page, plays.report, gates=gates.folder)
    expect(reply.locator("strong")).to_have_text("draw")
    card = reply.locator(".aiui-tool")
    expect(card).to_contain_text("Running")

    card.locator("summary").click()
    gates.open("tool")
    expect(card).to_contain_text("Done")
    expect(card.get_by_text('"title": "Sales"')).to_be_visible()
    expect_loaded(card.locator(".aiui-thumbnails img"))
    expect_loaded(reply.locator(".aiui-element img"))
    expect(reply).to_contain_text("First half.")

    page.reload()
    gates.open("text")
    texts = ["Let me draw that.", "First half. Second half."]
    expect(reply.locator(".aiui-text")).to_have_text(texts)
    button(page, "Stop").click()
    expect(ended(reply).locator(".aiui-outcome")).to_have_text("Stopped")
    expect(button(page, "Stop")).to_be_hidden()
    assert page.problems == []

    seen = shape(page)
    site.restart()
    page.reload()
    assert shape(page) == seen
    expect_loaded(reply.locator(".aiui-element img"))


def test_each_tab_shows_each_number_once(page, open_page, alice, gates):
    line = Line(page)
    page.reload()
    text = send(page, plays.count, gates=gates.folder, stops=[100, 200, 250]).locator(".aiui-text")
    expect(text).to_have_text(numbers(100))
    gates.open(100)
    page.reload()
    expect(text).to_have_text(numbers(200))
    line.cut()
    gates.open(200)
    other = open_page(alice, f"/c/{session_of(page)}")
    gates.open(250)
    for tab in (page, other):
        expect(ended(replies(tab)).locator(".aiui-text")).to_have_text(numbers(300))


@pytest.mark.parametrize("ending", [{}, {"final": "All **new**."}, {"fail": True}])
def test_the_live_dom_equals_the_one_that_a_page_load_gives(page, open_page, alice, ending):
    ask(page, plays.everything, **ending)
    stored = open_page(alice, f"/c/{session_of(page)}", java_script_enabled=False)
    assert shape(page) == shape(stored)


def test_every_kind_of_part_is_shown(page):
    reply = ask(page, plays.everything)
    expect(reply.get_by_text("First the stock.")).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(reply.get_by_text("First the stock.")).to_be_visible()
    expect(reply.locator(".aiui-tool .aiui-state")).to_have_text(
        ["Done", "Failed", "Done", "Stopped"]
    )
    expect(reply.locator(".aiui-tool-label").nth(1)).to_contain_text("<b>ink</b>")
    expect(reply.locator("math")).to_be_visible()
    expect(reply.locator(".aiui-member bdi")).to_have_text(["Researcher", "Writer"])
    expect(reply.locator("[data-signed][data-agent=Researcher]")).to_have_text("One two three.")
    expect(reply.get_by_text("Memory updated")).to_be_visible()
    reply.get_by_text("2 sources").click()
    expect(reply.locator(".aiui-references a")).to_have_text(["Price list"])
    expect(page.locator("[aria-live]")).to_contain_text("The reply has finished. Third quarter")


def test_a_failed_reply_says_so_plainly_and_can_be_retried(page):
    reply = ask(page, plays.everything, fail=True)
    expect(reply.locator(".aiui-outcome")).to_contain_text("Failed")
    assert "secret-dsn" not in page.content()
    button(reply, "Retry").click()
    expect(reply.locator(".aiui-versions")).to_have_text("2 / 2")


def test_a_reply_too_big_for_the_socket_is_shown_whole(page, gates):
    reply = send(page, plays.huge, gates=gates.folder)
    expect(reply).to_contain_text("Still going.")
    gates.open("end")
    expect(ended(reply)).to_contain_text("The end.")
    assert reply.locator("pre").evaluate("(pre) => pre.textContent.split('<').length") == 400_001


def test_a_reply_that_something_else_rewrites_still_ends_whole(page, gates):
    reply = send(page, plays.count, gates=gates.folder, stops=[2], end=4)
    expect(reply.locator(".aiui-text")).to_have_text("1 2")
    reply.locator(".aiui-text").evaluate("(text) => text.textContent = 'translated'")
    gates.open(2)
    expect(ended(reply).locator(".aiui-text")).to_have_text("1 2 3 4")


def test_a_message_sent_while_offline_waits_and_goes_out_once(page, alice):
    ask(page, plays.say, text="One")
    page.context.set_offline(True)
    expect(page.get_by_text("Offline. Reconnecting")).to_be_visible()
    type_and_enter(page, plays.say, text="Two")
    expect(page.get_by_text("Waiting to be sent")).to_be_visible()
    page.context.set_offline(False)
    expect(replies(page).locator(".aiui-text")).to_have_text(["One", "Two"])
    expect(page.get_by_text("Offline. Reconnecting")).to_be_hidden()
    assert len(alice.history(session_of(page))) == 4
    page.problems.clear()
