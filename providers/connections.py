"""Outgoing HTTP for models and bots: one pool for each event loop, closed when its loop ends."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.request import getproxies, proxy_bypass

from yarl import URL

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession

_pools: dict[asyncio.AbstractEventLoop, tuple["ClientSession", AsyncGenerator[object, None]]] = {}


async def session() -> "ClientSession":
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        # On the loop, this slow import would stall every other chat.
        aiohttp = await asyncio.to_thread(import_module, "aiohttp")
        if loop not in _pools:
            keeper = _keep(aiohttp, loop)
            _pools[loop] = await anext(keeper), keeper
    return _pools[loop][0]


async def _keep(
    aiohttp: Any, loop: asyncio.AbstractEventLoop
) -> AsyncGenerator["ClientSession", None]:
    """A generator, because `asyncio.run` and `async_to_sync` close those before their loop."""
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_use_proxy],
            # The run engine ends a run whose model has gone silent.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        ) as pool:
            yield pool
    finally:
        del _pools[loop]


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


@atexit.register
def _close_left_over() -> None:
    """daphne stops its loop without closing it, and aiohttp would then complain of a leak."""
    for loop, (pool, _keeper) in list(_pools.items()):
        if pool.connector and not loop.is_running():
            # The public `close` needs the loop, and running that would wake every task left on it.
            pool.connector._close()
