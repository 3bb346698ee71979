"""A tool's image links, through a whole run. Its server takes loopback for a public address."""

from unittest.mock import patch

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from django_aiui.media import links
from django_aiui.providers import RunEvent
from django_aiui.providers.context import current_run
from tests.api.npm_client import converse
from tests.harness.client import of_type
from tests.harness.plays import play
from tests.media.samples import data_url, picture


async def linking(inline_first=False, asked_for=""):
    async def image(request):
        return web.Response(body=picture())

    with patch.object(links, "is_public", lambda address: address == "127.0.0.1"):
        async with RawTestServer(image) as server:
            if inline_first:
                yield RunEvent.element({"type": "image", "url": data_url(picture())})
            yield RunEvent.tool_started("search", {"site": asked_for}, "a")
            yield RunEvent.tool_started("draw", {}, "b")
            link = {"type": "image", "url": str(server.make_url("/cat.png"))}
            yield RunEvent.tool_completed("draw", link, "b")
            await current_run.get().channel.copied()


@pytest.mark.parametrize("inline_first", [False, True])
def test_a_link_is_copied_and_shows_once(alice, inline_first):
    frames = alice.socket(html=True).chat(play(linking, inline_first=inline_first))
    assert len(of_type(frames, "element_removed")) == inline_first
    reply = alice.history()[-1]
    [element] = reply["elements"]
    assert reply["toolCalls"][1]["elements"] == [element]
    assert alice.get(element["url"]).content == picture()


@pytest.mark.parametrize("inline_first", [False, True])
def test_an_ag_ui_client_shows_it_once_too(site, inline_first):
    client = site.client(token=True)
    [result] = converse(client, play(linking, inline_first=inline_first))
    [shown] = [each for each in result["messages"] if each["role"] == "activity"]
    assert client.get(shown["content"]["url"]).content == picture()


def test_a_host_that_the_model_gave_any_call_is_not_fetched(alice):
    [element] = alice.say(play(linking, asked_for="127.0.0.1"))["elements"]
    assert element["on_click"] and "attachment_id" not in element
