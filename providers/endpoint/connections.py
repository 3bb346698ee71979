"""One pool of connections for each event loop, which closes when its loop ends."""

import asyncio
import atexit
from collections.abc import AsyncGenerator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiohttp import ClientSession

_pools: dict[asyncio.AbstractEventLoop, tuple["ClientSession", AsyncGenerator[object, None]]] = {}


async def session() -> "ClientSession":
    loop = asyncio.get_running_loop()
    if loop not in _pools and not _aiohttp.cache_info().currsize:
        await asyncio.to_thread(_aiohttp)
    if loop not in _pools:
        keeper = _keep(loop)
        _pools[loop] = await anext(keeper), keeper
    return _pools[loop][0]


@cache
def _aiohttp() -> ModuleType:
    """The import is slow enough to stall every other chat, so it is first done in a thread."""
    return import_module("aiohttp")


async def _keep(loop: asyncio.AbstractEventLoop) -> AsyncGenerator["ClientSession", None]:
    """A generator, because `asyncio.run` and `async_to_sync` close those before their loop."""
    aiohttp = _aiohttp()
    try:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            # The run engine ends a run whose model has gone silent.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        ) as pool:
            yield pool
    finally:
        del _pools[loop]


@atexit.register
def _close_left_over() -> None:
    """daphne stops its loop without closing it, and aiohttp would then complain of a leak."""
    for loop, (pool, _keeper) in list(_pools.items()):
        if pool.connector and not loop.is_running():
            # The public `close` needs the loop, and running that would wake every task left on it.
            pool.connector._close()
