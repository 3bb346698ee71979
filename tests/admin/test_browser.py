import asyncio
from pathlib import Path

import pytest
from playwright.sync_api import expect

from django_aiui.chat.models import Agent, ApiToken, Message, Run
from django_aiui.providers import RunEvent
from tests.admin.scenes import CHAT, GALLERY, call, long_session, picture, transcript_url
from tests.harness.plays import play
from tests.harness.processes import until
from tests.harness.site import make_user
from tests.page.plays import say

LOADED = "image => image.complete && image.naturalWidth > 0"


async def drawing():
    for event in call("draw", picture()):
        yield event
    yield RunEvent.usage("gpt-4o", 10, 10)
    raise KeyError("secret-dsn")


async def gated(gate):
    for event in [*call("look_up"), RunEvent.text("First words.")]:
        yield event
    while not Path(gate).exists():
        await asyncio.sleep(0.05)
    yield RunEvent.text(" Later words.")
    await asyncio.sleep(120)


@pytest.fixture
def boss(site):
    return site.client(make_user(is_staff=True, is_superuser=True))


def test_every_page_draws_under_the_strict_policy(alice, boss, open_page):
    reply = Message.objects.get(pk=alice.say(play(drawing))["message_id"])
    rows = [reply.session, reply, reply.run, reply.tool_calls.get(), reply.elements.get()]
    rows += [reply.files.get(), Agent.objects.create(name="a"), ApiToken.issue(alice.user)[0]]
    urls = [f"{CHAT}/{tail}/" for tail in ("usage", "agent/add", "apitoken/add")]
    for row in rows:
        base = f"/admin/{row._meta.app_label}/{row._meta.model_name}/"
        urls += [base, f"{base}{row.pk}/change/"]
    page = open_page(boss, "/admin/")
    for url in urls:
        assert page.goto(boss.url + url).status == 200
        assert page.problems == [], url
    page.set_viewport_size({"width": 390, "height": 800})
    for url in (transcript_url(reply.session), f"{CHAT}/usage/", GALLERY):
        page.goto(boss.url + url)
        assert page.evaluate("document.scrollingElement.scrollWidth") <= 390, url


@pytest.mark.parametrize(
    ("scheme", "text"), [("light", "rgb(31, 33, 35)"), ("dark", "rgb(232, 233, 231)")]
)
def test_a_thumbnail_leads_to_its_message(alice, boss, open_page, scheme, text):
    reply = alice.say(play(drawing))
    page = open_page(boss, GALLERY, color_scheme=scheme)
    until(lambda: page.locator(".aiui-thumb img").evaluate(LOADED))
    page.get_by_role("link", name="Open the message").click()
    turn = page.locator(".aiui-turn:target")
    assert turn.get_attribute("id") == f"m-{reply['message_id']}"
    until(lambda: turn.locator(".aiui-picture img").evaluate(LOADED))
    assert "secret-dsn" in turn.inner_text()
    assert turn.locator(".aiui").evaluate("node => getComputedStyle(node).color") == text


def test_a_search_lands_on_its_match_far_down_in_an_early_message(alice, boss, open_page):
    session = long_session(alice.user, 130)
    text = "Filler.\n\n" * 80 + "La réunion à Málaga." + "\n\nFiller." * 80
    parts = [{"id": 1, "type": "text", "agent_name": "", "text": text}]
    session.messages.filter(depth=7).update(content=text, parts=parts)
    page = open_page(boss, f"{CHAT}/session/?q=reunion+malaga")
    page.locator(".aiui-snippet").click()
    expect(page.get_by_text("La réunion à Málaga.")).to_be_in_viewport()
    marked = "[...(CSS.highlights.get('aiui-hit') ?? [])].map(String)"
    until(lambda: page.evaluate(marked) == ["réunion", "Málaga"])
    assert page.problems == []


def test_reloading_the_page_with_a_new_secret_makes_no_second_token(start_site, open_page):
    # The shared server caches content types, which the admin's log needs and each test makes anew.
    boss = start_site().client(make_user(is_staff=True, is_superuser=True))
    page = open_page(boss, f"{CHAT}/apitoken/add/")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#content")).to_contain_text("Copy it now")
    page.reload()
    page.get_by_text("has been made already").wait_for()
    assert ApiToken.objects.count() == 1


def test_a_typed_filter_keeps_the_others(site, alice, boss, open_page):
    alice.say(play(drawing))
    alice.say(play(say, text="Hello"), "fine")
    site.client().say(play(drawing))
    page = open_page(boss, f"{CHAT}/session/?status=failed")
    assert page.locator("#result_list tbody tr").count() == 2
    page.get_by_role("searchbox", name="User").fill(alice.user.username)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("#result_list tbody tr").count() == 1


def test_an_open_transcript_follows_a_new_run_and_stops_it(alice, boss, open_page, tmp_path):
    first = Message.objects.get(pk=alice.say(play(say, text="Hello"))["message_id"])
    page = open_page(boss, transcript_url(first.session))
    socket = alice.socket()
    socket.send("chat", content=play(gated, gate=str(tmp_path / "gate")), session_id="s")
    page.get_by_text("First words.").wait_for()
    page.locator(".aiui-tool summary").last.click()
    (tmp_path / "gate").touch()
    page.get_by_text("Later words.").wait_for()
    assert page.locator(".aiui-tool").last.evaluate("card => card.open")

    page.get_by_role("button", name="Stop the run").click()
    page.locator(".aiui-outcome[data-status=cancelled]").wait_for()
    assert socket.until_end()[-1]["type"] == "run_cancelled"
    assert not Run.objects.live().exists()
    assert page.get_by_role("button", name="Stop the run").count() == 0
    assert page.problems == []
