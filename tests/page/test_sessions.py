"""The sidebar."""

from datetime import timedelta

from django.utils import timezone
from playwright.sync_api import expect

from django_aiui.chat.models import Session
from tests.harness.browser import PHONE
from tests.page import plays
from tests.page.chat import ask, button, replies
from tests.page.stored import store_conversation


def rows(page):
    return page.locator(".aiui-sessions li")


def choose(page, title, option):
    button(page, f"Options: {title}").click()
    page.locator(".aiui-menu").get_by_text(option, exact=True).click()


def test_each_session_has_a_url_and_back_returns_to_the_last(page, alice):
    for key in ("pens", "ink"):
        store_conversation(alice.user, key)
    page.reload()
    for key in ("pens", "ink"):
        page.get_by_role("link", name=key).click()
        expect(page).to_have_url(f"{alice.url}/c/{key}")
        expect(page).to_have_title(f"{key} · Assistant")
    page.go_back()
    expect(replies(page)).to_contain_text("of pens")
    expect(page.locator("[aria-current]")).to_have_text("pens")
    page.go_back()
    expect(page.get_by_text("How can I help?")).to_be_visible()


def test_sessions_are_grouped_by_date_loaded_on_scroll_and_searched(page, alice):
    for number in range(60):
        updated_at = timezone.now() - timedelta(days=3 if number else 0, minutes=number)
        store_conversation(alice.user, f"chat{number}x", title=f"T{number}", updated_at=updated_at)
    page.reload()
    expect(rows(page)).to_have_count(50)
    rows(page).last.scroll_into_view_if_needed()
    expect(rows(page)).to_have_text([f"T{number}" for number in range(60)])
    expect(page.locator(".aiui-sessions h2")).to_have_text(["Today", "Previous 7 days"])
    page.get_by_label("Search chats").fill("CHAT42X")
    expect(rows(page).locator("bdi")).to_have_text(["T42"])
    page.get_by_label("Search chats").fill("nowhere")
    expect(page.get_by_text("No chat matches.")).to_be_visible()


def test_rename_and_delete_reach_the_other_tabs(page, alice):
    store_conversation(alice.user, "pens")
    other = page.context.new_page()
    for tab in (other, page):
        tab.goto(f"{alice.url}/c/pens")
    choose(page, "pens", "Rename")
    page.keyboard.type("<i>Quills</i>\n")
    for tab in (page, other):
        expect(tab.locator("h1")).to_have_text("<i>Quills</i>")
    choose(page, "<i>Quills</i>", "Delete")
    button(page.get_by_role("dialog"), "Delete").click()
    for tab in (page, other):
        expect(rows(tab)).to_have_count(0)
        expect(tab).to_have_url(f"{alice.url}/")
    assert not Session.objects.exists()


def test_the_open_chat_is_exported_from_its_menu(page):
    ask(page, plays.say, text="Some **bold**")
    button(page, "Options for this chat").click()
    with page.expect_download() as download:
        page.get_by_text("Export as Markdown").click()
    assert "Some **bold**" in download.value.path().read_text()


def test_on_a_phone_the_sidebar_is_a_drawer_and_nothing_overflows(open_page, alice):
    store_conversation(alice.user, "pens")
    page = open_page(alice, viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    expect(rows(page)).to_be_hidden()
    button(page, "Chats").click()
    page.get_by_role("link", name="pens").click()
    expect(rows(page)).to_be_hidden()
    expect(replies(page)).to_contain_text("of pens")
    ask(page, plays.everything)
    ask(page, plays.every_element)
    for box in ("html", ".aiui-scroller"):
        assert page.locator(box).evaluate("(box) => box.scrollWidth") <= 320


def test_history_reads_without_javascript(open_page, alice):
    store_conversation(alice.user, "pens", 60)
    page = open_page(alice, java_script_enabled=False)
    page.get_by_label("Search chats").fill("pens")
    page.keyboard.press("Enter")
    page.wait_for_url("**/?q=pens")
    page.get_by_role("link", name="pens").click()
    expect(replies(page).last).to_contain_text("Message 59")
    page.get_by_text("Earlier messages").click()
    expect(page.locator("article")).to_have_count(10)


def test_the_theme_is_remembered_and_logging_out_forgets_drafts(page):
    button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator(".aiui-app")).to_have_css("color-scheme", "dark")
    page.locator("#chat-input").fill("Private")
    button(page, "Log out").click()
    page.wait_for_url("**/accounts/login/")
    assert page.evaluate("localStorage.length") == 0


def test_renaming_far_down_the_list_keeps_the_list_and_the_focus(page, alice):
    for number in range(60):
        updated_at = timezone.now() - timedelta(days=number)
        store_conversation(alice.user, f"T{number}", updated_at=updated_at)
    page.reload()
    rows(page).last.scroll_into_view_if_needed()
    choose(page, "T57", "Rename")
    page.keyboard.type("   \n")
    expect(page.get_by_role("heading", name="Rename chat")).to_be_visible()
    page.keyboard.type("Quills\n")
    expect(button(page, "Options: Quills")).to_be_focused()
    expect(rows(page)).to_have_count(60)


def test_a_menu_stays_on_a_phones_screen_in_landscape(open_page, alice):
    for key in ("pens", "ink", "pads"):
        store_conversation(alice.user, key)
    page = open_page(alice, **PHONE | {"viewport": {"width": 700, "height": 320}})
    button(page, "Chats").click()
    for key in ("pens", "ink", "pads"):
        button(page, f"Options: {key}").click()
        expect(page.locator(".aiui-menu")).to_be_in_viewport(ratio=0.99)
        page.locator(".aiui-brand").tap()
