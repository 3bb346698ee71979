"""Typing, drafts and attachments."""

import base64

import pytest
from playwright.sync_api import expect

from django_aiui.chat.models import Agent
from django_aiui.media.models import Attachment
from tests.harness.processes import until
from tests.page import plays
from tests.page.chat import (
    ask,
    button,
    composer,
    ended,
    expect_loaded,
    replies,
    send,
    type_and_enter,
)

PNG = {"name": "boat.png", "mimeType": "image/png", "buffer": plays.picture()}
TRANSFER = """(field, {type, text, png}) => {
  const data = new DataTransfer();
  if (text) data.setData("text/plain", text);
  const bytes = Uint8Array.from(atob(png), (c) => c.charCodeAt(0));
  data.items.add(new File([bytes], "boat.png", {type: "image/png"}));
  const how = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
  return field.dispatchEvent(new (type === "paste" ? ClipboardEvent : DragEvent)(type, how));
}"""


def tray(page):
    return page.locator(".aiui-upload")


def pick(page, *files):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files(list(files))


def text_file(name, data):
    return {"name": name, "mimeType": "text/plain", "buffer": data}


@pytest.mark.parametrize("key", [{"isComposing": True}, {"keyCode": 229}, {"shiftKey": True}])
def test_enter_does_not_send_while_an_ime_composes_or_with_shift(page, key):
    composer(page).fill("にほん")
    composer(page).dispatch_event("keydown", {"key": "Enter", **key})
    expect(composer(page)).to_have_value("にほん")
    composer(page).press("Enter")
    expect(page.locator("article .aiui-bubble")).to_have_text(["にほん"])


def test_what_a_user_types_stays_text(page):
    said = "<img src=x onerror=alert(1)> **not bold**\n  indented"
    ask(page, said)
    assert page.locator("article .aiui-bubble").text_content() == said
    expect(page.locator(".aiui-sessions li")).to_contain_text("<img src=x")


def test_a_starter_is_sent_with_a_click(page):
    starter = page.locator("[data-action=starter]").first
    said = starter.text_content()
    starter.click()
    expect(page.locator("article .aiui-bubble")).to_have_text(said)
    expect(starter).to_be_hidden()


def test_each_session_keeps_its_draft(page):
    ask(page, plays.say, text="One")
    composer(page).fill("For the first")
    page.get_by_role("link", name="New chat").click()
    expect(composer(page)).to_have_value("")
    composer(page).fill("For a new one")
    page.reload()
    expect(composer(page)).to_have_value("For a new one")
    page.locator(".aiui-sessions li a").click()
    expect(composer(page)).to_have_value("For the first")


def test_a_message_that_is_too_long_is_refused_and_kept(page):
    type_and_enter(page, "long " * 20_001)
    expect(page.get_by_role("alert")).to_contain_text("at most 100,000 characters")
    assert composer(page).input_value() == "long " * 20_001


def test_a_message_that_the_server_refuses_comes_back_with_its_files(page):
    Agent.objects.create(name="gone")
    page.goto(page.url + "?agent=gone")
    Agent.objects.all().delete()
    pick(page, PNG)
    type_and_enter(page, "Look at this")
    expect(page.get_by_role("alert")).to_contain_text("no agent named")
    expect(composer(page)).to_have_value("Look at this")
    expect_loaded(tray(page).locator("img"))


def test_a_message_sent_during_a_reply_follows_it(page, gates):
    send(page, plays.count, gates=gates.folder, stops=[1], end=2)
    type_and_enter(page, plays.say, text="Next")
    expect(page.get_by_text("Waiting to be sent")).to_be_visible()
    gates.open(1)
    expect(replies(page).locator(".aiui-text")).to_have_text(["1 2", "Next"])


def test_picked_files_are_previewed_kept_over_a_reload_and_sent(page):
    pick(page, PNG, text_file("見積 📎.txt", b"word " * 30_000))
    expect_loaded(tray(page).first.locator("img"))
    expect(tray(page).last.locator("small")).not_to_be_empty()
    note = tray(page).last.locator("small").text_content()
    page.reload()
    expect(ask(page, plays.whereabouts)).to_contain_text("files=['boat.png', '見積 📎.txt']")
    expect(tray(page)).to_have_count(0)
    sent = page.locator("article[data-role=user]")
    expect_loaded(sent.locator("img"))
    expect(sent.locator(".aiui-note")).to_have_text(note)
    with page.expect_download() as download:
        sent.locator(".aiui-file").click()
    assert download.value.suggested_filename == "見積 📎.txt"


def test_enter_waits_for_an_upload_that_is_under_way(page):
    held = []
    page.route("**/api/chat/attachments", lambda route: held.append(route))
    pick(page, PNG)
    expect(tray(page).locator("progress")).to_be_visible()
    type_and_enter(page, plays.whereabouts)
    until(lambda: page.evaluate("1") and held)[0].continue_()
    expect(ended(replies(page))).to_contain_text("files=['boat.png']")


def test_a_removed_file_is_deleted(page):
    pick(page, PNG)
    expect_loaded(tray(page).locator("img"))
    button(page, "Remove").click()
    expect(tray(page)).to_have_count(0)
    until(lambda: not Attachment.objects.exists())


def test_a_refused_file_says_why_and_holds_the_message_back(page, tmp_path):
    with (tmp_path / "big.txt").open("wb") as big:
        big.truncate(51 * 2**20)
    pick(page, tmp_path / "big.txt")
    expect(tray(page)).to_contain_text("at most 50")
    pick(page, text_file("tool.exe", b"\x7fELF\x02\x01\x01" + bytes(200)))
    expect(page.locator(".aiui-upload[data-failed]")).to_have_count(2)
    type_and_enter(page, "Read these")
    expect(page.get_by_role("alert")).to_contain_text("could not be attached")
    expect(composer(page)).to_have_value("Read these")
    page.problems.clear()


@pytest.mark.parametrize(
    ("type", "text", "attached"),
    [("drop", "", 1), ("paste", "", 1), ("paste", "boat.png", 1), ("paste", "A1\tB1", 0)],
)
def test_a_dropped_or_pasted_image_is_attached_unless_it_pictures_text(page, type, text, attached):
    given = {"type": type, "text": text, "png": base64.b64encode(PNG["buffer"]).decode()}
    left_to_the_browser = composer(page).evaluate(TRANSFER, given)
    assert left_to_the_browser == (not attached)
    expect(tray(page).locator("img:visible")).to_have_count(attached)
