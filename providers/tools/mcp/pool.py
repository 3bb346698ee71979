"""All of a process's MCP servers.

Callers come from many event loops, some short-lived, so connections live on a loop of their own.
"""

import asyncio
import atexit
import contextvars
import os
import threading
from collections import Counter
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.translation import gettext as _

from django_aiui.conf import config
from django_aiui.providers.tools.definition import Tool
from django_aiui.providers.tools.mcp.entries import mcp_setting_faults, read_settings
from django_aiui.providers.tools.mcp.server import Server

T = TypeVar("T")


async def mcp_tools() -> Mapping[str, Tool]:
    """Every server's tools. One that is away keeps those it had, whose calls then fail."""
    return await asyncio.wrap_future(pool.submit(pool.tools())) if (pool := _pool()) else {}


def mcp_tool_names() -> list[str]:
    return list(pool.submit(pool.tools()).result()) if (pool := _pool()) else []


def mcp_faults() -> list[str]:
    """Why the last listing may lack tools."""
    if not (pool := _pool()):
        return []
    clash = _("More than one MCP tool is named '%(name)s'. Give one server a prefix.")
    return [
        *mcp_setting_faults(),
        *(server.away() for server in pool.servers if server.failure),
        *(clash % {"name": name} for name in pool.clashes),
    ]


class Pool:
    def __init__(self) -> None:
        self.servers = [Server(name, entry, self) for name, entry in read_settings()[0].items()]
        self.clashes: list[str] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="aiui-mcp", daemon=True)
        self._thread.start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # In an empty context, or a connection would keep the run that opened it alive.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    def hold(self, connection: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(connection)
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def tools(self) -> dict[str, Tool]:
        await asyncio.gather(*(server.list_tools() for server in self.servers))
        tools = [tool for server in self.servers for tool in server.tools]
        # Neither of two namesakes wins, since they may differ in who may call them.
        self.clashes = [name for name, n in Counter(t.name for t in tools).items() if n > 1]
        return {tool.name: tool for tool in tools if tool.name not in self.clashes}

    def close(self) -> None:
        self.submit(self._hang_up()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _hang_up(self) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)


_pools: list[Pool] = []
_lock = threading.Lock()


def _pool() -> Pool | None:
    """A site with no servers gets no thread."""
    if not config().MCP_SERVERS:
        return None
    with _lock:
        if not _pools:
            _pools.append(Pool())
        return _pools[0]


@receiver(setting_changed)
def close_mcp_servers(**kwargs: Any) -> None:
    """Hang up, and wait until the servers' processes have ended."""
    if _pools:
        _pools.pop().close()


atexit.register(close_mcp_servers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)
