"""Outgoing HTTP for models and bots: one pool for each event loop, closed when its loop ends."""

import asyncio
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from django_aiui.loops import PerLoop

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession


class _Pool:
    def __init__(self) -> None:
        import aiohttp

        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_use_proxy],
            # The run engine ends a run whose model has gone silent.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        )

    async def serve(self) -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await self.session.close()
            raise


_pool = PerLoop(_Pool)
_import_aiohttp = cache(partial(import_module, "aiohttp"))


async def session() -> "ClientSession":
    if not _import_aiohttp.cache_info().currsize:
        await asyncio.to_thread(_import_aiohttp)  # On the loop, it would stall every other chat.
    return _pool().session


async def _use_proxy(request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
    """aiohttp's `trust_env` would use a thread for each request, and send ~/.netrc's logins."""
    request.proxy = _proxy_for(request.url.origin())
    return await send(request)


@lru_cache(maxsize=32)
def _proxy_for(origin: URL) -> URL | None:
    if origin.host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(origin.authority):
        return None
    proxy = getproxies().get(origin.scheme)
    return URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
