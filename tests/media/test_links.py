"""Here 127.0.0.1 plays the public internet, and every other address is off limits."""

import asyncio
import socket
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from django_aiui.media import limits, links
from django_aiui.media.reading import StoredFile
from django_aiui.media.shapes import settled
from tests.media.samples import HTML_WITH_SCRIPT, PNG

NAMES = {"images.test": "127.0.0.1", "intranet.test": "127.0.0.2"}


class StubResolver(aiohttp.abc.AbstractResolver):
    def __init__(self, loop=None):
        pass

    async def resolve(self, host, port=0, family=socket.AF_INET):
        found = {"hostname": host, "host": NAMES[host], "port": port}
        return [{**found, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.fixture
async def servers(monkeypatch):
    asked = []

    async def answer(request):
        asked.append((request.transport.get_extra_info("sockname")[0], request.path))
        match request.path:
            case "/once.png" if len(asked) > 1:
                raise web.HTTPForbidden()
            case "/go.png":
                raise web.HTTPFound(request.query.get("to", "/go.png"))
            case "/page.png":
                return web.Response(body=HTML_WITH_SCRIPT, content_type="image/png")
            case "/endless.png" | "/slow.png":
                stream = web.StreamResponse()
                await stream.prepare(request)
                while True:
                    await stream.write(bytes(1 if "slow" in request.path else 65_536))
                    await asyncio.sleep(0.01)
        return web.Response(body=PNG)

    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True))
    await runner.setup()
    try:
        for address in NAMES.values():
            await web.TCPSite(runner, address, 0).start()
    except OSError:
        await runner.cleanup()
        pytest.skip("This system has no second loopback address.")
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", StubResolver)
    ports = dict(runner.addresses)
    public, private = (f"http://{name}:{ports[address]}" for name, address in NAMES.items())
    yield SimpleNamespace(public=public, private=private, asked=asked)
    await runner.cleanup()


@pytest.fixture
def internet(servers, monkeypatch):
    monkeypatch.setattr(links, "is_public", lambda address: address == "127.0.0.1")
    return servers


async def copied(intake, url):
    [element] = (await intake.take_result({"type": "image", "url": url, "alt": "A cat"})).elements
    assert element["pending"]
    return element, await intake.copy(element)


async def test_a_link_that_answers_once_is_kept_for_good(intake, internet):
    url = f"{internet.public}/once.png?signature=1"
    pending, stored = await copied(intake, url)
    assert (stored["id"], stored["alt"], stored["source_url"]) == (pending["id"], "A cat", url)
    assert (stored["name"], stored["width"], "pending" in stored) == ("once.png", 40, False)
    assert await StoredFile(stored).read() == PNG
    assert await intake.take_element(url) == [stored]
    assert await intake.copy(pending) == stored
    assert len(internet.asked) == 1


async def test_a_redirect_among_public_hosts_is_followed(intake, internet):
    _, stored = await copied(intake, f"{internet.public}/go.png?to=/a.png")
    assert await StoredFile(stored).read() == PNG


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize("host", ["intranet.test", "127.0.0.2"])
async def test_a_private_address_is_never_reached(intake, internet, host, redirected):
    url = f"{internet.private.replace('intranet.test', host)}/a.png"
    pending, kept = await copied(
        intake, f"{internet.public}/go.png?to={url}" if redirected else url
    )
    assert kept == settled(pending)
    assert internet.asked == ([("127.0.0.1", "/go.png")] if redirected else [])


@pytest.mark.parametrize("host", ["images.test", "127.0.0.1"])
async def test_by_default_loopback_is_not_reached(intake, servers, host):
    pending, kept = await copied(intake, f"{servers.public.replace('images.test', host)}/a.png")
    assert (kept, servers.asked) == (settled(pending), [])


@pytest.mark.parametrize("path", ["go.png", "page.png", "endless.png", "slow.png"])
async def test_a_link_that_cannot_be_copied_stays_a_link(
    intake, internet, folder, monkeypatch, path
):
    monkeypatch.setattr(limits, "LINK_BYTES", 200_000)
    monkeypatch.setattr(limits, "LINK_SECONDS", 0.3 if path == "slow.png" else 3600)
    pending, kept = await copied(intake, f"{internet.public}/{path}")
    assert (kept, folder()) == (settled(pending), [])


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1"),
        *("192.0.0.192", "192.168.1.1", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "::10.0.0.1", "::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1"),
        *("2001::1", "2002:a00:1::", "fc00::1", "fe80::1", "fec0::1", "ff02::1"),
    ],
)
def test_special_addresses_are_not_public(address):
    assert not links.is_public(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"])
def test_ordinary_addresses_are_public(address):
    assert links.is_public(address)
