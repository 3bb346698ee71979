"""A chat goes on with its own agent, and no other stands in for one that is gone."""

import pytest
from playwright.sync_api import expect

from django_aiui.chat.models import Agent
from tests.harness.plays import play
from tests.page import plays
from tests.page.chat import ask, button, composer, ended, open_chat, replies, type_and_enter


@pytest.fixture
def billing(alice):
    """An agent that has replied in the chat `bills`."""
    agent = Agent.objects.create(name="billing")
    alice.say(play(plays.whereabouts), "bills", agent="billing")
    alice.patch("sessions/bills", json={"title": "bills"}).raise_for_status()
    return agent


def picker(page):
    return page.get_by_label("Agent", exact=True)


@pytest.mark.parametrize("learns", ["on load", "on opening", "on sending"])
def test_a_chat_whose_agent_is_gone_says_so_and_waits_for_a_choice(
    open_page, alice, billing, learns
):
    if learns != "on sending":
        billing.delete()
    page = open_page(alice, "/" if learns == "on opening" else "/c/bills")
    if learns == "on opening":
        open_chat(page, "bills")
    if learns == "on sending":
        billing.delete()
    else:
        expect(page.get_by_role("alert")).to_contain_text("Choose another")
    type_and_enter(page, plays.whereabouts)
    expect(page.get_by_role("alert")).to_contain_text("agent")
    expect(picker(page)).to_have_value("")
    expect(composer(page)).to_have_value(play(plays.whereabouts))
    assert len(alice.history("bills")) == 2

    picker(page).select_option("default")
    button(replies(page), "Regenerate").click()
    expect(ended(replies(page))).to_contain_text("agent=default")


def test_a_renamed_agent_goes_on(open_page, alice, billing):
    billing.name = "invoices"
    billing.save()
    page = open_page(alice)
    open_chat(page, "bills")
    expect(picker(page)).to_have_value("invoices")
    expect(ask(page, plays.whereabouts)).to_contain_text("agent=invoices")


def test_a_message_sent_before_the_chat_has_loaded_goes_to_its_agent(open_page, alice, billing):
    page = open_page(alice)
    page.context.set_offline(True)
    open_chat(page, "bills")
    type_and_enter(page, plays.whereabouts)
    page.context.set_offline(False)
    expect(replies(page).nth(1)).to_contain_text("agent=billing")
