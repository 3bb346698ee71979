"""The buttons in a message."""

from playwright.sync_api import expect

from django_aiui import post_message
from django_aiui.chat.models import Agent
from tests.harness.plays import play
from tests.page import plays
from tests.page.chat import ask, button, ended, replies, send, session_of, type_and_enter


def clipboard(page):
    expect(page.locator("[data-copied]:not(template)").first).to_be_attached()
    return page.evaluate("navigator.clipboard.readText()")


def test_copy_gives_the_markdown(page):
    button(ask(page, plays.say, text="Some **bold**"), "Copy").click()
    assert clipboard(page) == "Some **bold**"


def test_copy_on_a_code_block_gives_its_code(page):
    ask(page, plays.say, text="```sh\nrm *.o\n\techo <$HOME>\n```").locator(
        "[data-action=copy-code]"
    ).click()
    assert clipboard(page).rstrip("\n") == "rm *.o\n\techo <$HOME>"


def test_regenerate_keeps_the_old_reply_as_a_version(page):
    reply = ask(page, plays.run_id)
    first = reply.locator(".aiui-text").text_content()
    button(reply, "Regenerate").click()
    expect(reply.locator(".aiui-versions")).to_have_text("2 / 2")
    expect(reply).not_to_contain_text(first)
    button(reply, "Previous version").click()
    expect(reply).to_contain_text(first)
    expect(button(reply, "Next version")).to_be_focused()


def test_an_edit_branches_and_every_tab_follows(page, open_page, alice):
    ask(page, plays.say, text="One")
    ask(page, plays.say, text="Two")
    other = open_page(alice, f"/c/{session_of(page)}")
    first = page.locator("article").first
    button(first, "Edit").click()
    field = page.get_by_label("Edit your message")
    expect(field).to_have_value(play(plays.say, text="One"))
    field.fill(play(plays.say, text="Uno"))
    field.press("Enter")
    for tab in (page, other):
        expect(tab.locator(".aiui-text")).to_have_text(["Uno"])
    ended(replies(page))
    button(first, "Previous version").click()
    for tab in (page, other):
        expect(tab.locator(".aiui-text")).to_have_text(["One", "Two"])


def test_a_thumb_and_its_comment_are_stored_and_can_be_taken_back(page, alice):
    def stored():
        reply = alice.history(session_of(page))[-1]
        return reply["rating"], reply["comment"]

    reply = ask(page, plays.say, text="One")
    button(reply, "Not helpful").click()
    reply.get_by_label("Comment").fill("Too short")
    page.keyboard.press("Enter")
    expect(reply.locator(".aiui-comment")).to_have_text("Too short")
    assert stored() == ("down", "Too short")
    page.reload()
    expect(button(reply, "Not helpful")).to_have_attribute("aria-pressed", "true")
    button(reply, "Not helpful").click()
    expect(button(reply, "Not helpful")).to_have_attribute("aria-pressed", "false")
    assert stored() == ("", "")


def test_a_question_survives_a_reload_and_is_answered_by_a_button(page, alice):
    reply = send(page, plays.ask, options=["Small", "Large"])
    expect(page.locator("[aria-live]")).to_have_text("Which size?")
    page.reload()
    button(reply, "Large").click()
    expect(ended(reply)).to_contain_text("You said Large.")
    expect(reply.locator(".aiui-answer")).to_contain_text(alice.user.username)
    expect(button(reply, "Small")).to_have_count(0)


def test_an_open_question_is_answered_in_words(page):
    reply = send(page, plays.ask)
    reply.get_by_label("Your answer").fill("Tiny")
    page.keyboard.press("Enter")
    expect(ended(reply)).to_contain_text("You said Tiny.")


def test_the_composer_answers_an_open_question(page):
    reply = send(page, plays.ask, options=["Small", "Large"])
    expect(button(reply, "Small")).to_be_visible()
    type_and_enter(page, "Medium")
    expect(ended(reply)).to_contain_text("You said Medium.")


def test_an_approval_shows_the_arguments_and_can_be_denied(page):
    reply = send(page, plays.refund)
    expect(reply.locator(".aiui-question")).to_contain_text('"amount": "19.90"')
    button(reply, "Deny").click()
    expect(ended(reply)).to_contain_text("Left alone.")
    expect(reply.locator(".aiui-answer")).to_contain_text("Denied")


def test_the_picker_chooses_the_agent_and_a_chat_keeps_it(page):
    expect(page.get_by_label("Agent")).to_be_hidden()
    Agent.objects.create(name="billing", description="Knows invoices", starters=["My bill"])
    page.reload()
    page.get_by_label("Agent").select_option("billing")
    expect(page.get_by_text("Knows invoices")).to_be_visible()
    expect(page.locator("[data-action=starter]:visible")).to_have_text(["My bill"])
    expect(ask(page, plays.whereabouts)).to_contain_text("agent=billing")
    page.reload()
    expect(page.get_by_label("Agent")).to_have_value("billing")


def test_a_posted_message_is_not_offered_regenerate(page, alice):
    post_message("Welcome", user=alice.user, session_id="news")
    page.goto(f"{alice.url}/c/news")
    reply = ask(page, plays.say, text="One")
    post_message("Your report is ready", user=alice.user, session_id="news")
    expect(replies(page)).to_have_count(3)
    expect(button(reply, "Regenerate")).to_have_count(1)
    expect(button(page, "Regenerate")).to_have_count(1)


def test_a_double_click_on_regenerate_makes_one_version(page):
    reply = ask(page, plays.run_id)
    button(reply, "Regenerate").dblclick()
    expect(reply.locator(".aiui-versions")).to_have_text("2 / 2")
    expect(page.locator(".aiui-problem")).to_be_hidden()


def test_a_silent_reply_says_that_it_is_still_working(open_page, alice, gates):
    page = open_page(alice)
    page.clock.install()
    reply = send(page, plays.count, gates=gates.folder, stops=[1, 2], end=2)
    expect(reply).to_contain_text("1")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 11)
    expect(reply.get_by_text("Still working.")).to_be_visible()
    gates.open(1)
    expect(reply.get_by_text("Still working.")).to_be_hidden()
    gates.open(2)


def test_a_users_arabic_that_begins_with_a_latin_word_runs_right_to_left(page):
    ask(page, "Django هو إطار عمل للويب")
    expect(page.locator(".aiui-thread .aiui-bubble")).to_have_css("direction", "rtl")
